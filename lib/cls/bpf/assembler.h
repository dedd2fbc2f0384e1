#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "weir/cls/bpf/opcodes.h"

namespace weir::bpf {

// An eBPF instruction, as object files and rte_bpf have it.
struct Instruction {
  uint8_t code = 0;
  uint8_t dst : 4 = 0;
  uint8_t src : 4 = 0;
  int16_t offset = 0;
  int32_t constant = 0;
};
static_assert(sizeof(Instruction) == 8);

enum Register : uint8_t { R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10 };

// Writes eBPF for rte_bpf. It has no way to say a bit test against a constant, which that JIT gets wrong.
class Assembler {
 public:
  using Label = uint32_t;

  Label new_label();
  void bind(Label label);
  bool is_used(Label label) const { return labels_[label].used; }

  // `code` is a class with an operation.
  void with_constant(unsigned code, Register dst, int32_t constant) { emit(code, dst, R0, 0, constant); }
  void with_register(unsigned code, Register dst, Register src) {
    emit(code | op::kFromRegister, dst, src, 0, 0);
  }
  void move(Register dst, Register src) { with_register(op::kAlu64 | op::kMov, dst, src); }
  void set(Register dst, uint64_t value);

  void load(unsigned size, Register dst, Register from, size_t offset) {
    emit(op::kLdx | op::kMem | size, dst, from, offset, 0);
  }
  void store(unsigned size, Register to, size_t offset, Register src, unsigned mode = op::kMem) {
    emit(op::kStx | mode | size, to, src, offset, 0);
  }
  // Makes `pointer` a copy of `address` that the validator lets the program follow. The caller checks bounds.
  void trust(Register pointer, Register address);

  void jump(Label to) { branch(op::kJa, R0, R0, 0, to); }
  void jump_if(unsigned test, Register left, Register right, Label to) {
    branch(test | op::kFromRegister, left, right, 0, to);
  }
  // May overwrite `spare`.
  void jump_if(unsigned test, Register left, uint64_t right, Register spare, Label to);
  void exit() { emit(op::kJmp | op::kExit, R0, R0, 0, 0); }

  // Empty if a jump is too long.
  std::vector<Instruction> finish();

 private:
  struct Target {
    size_t at = 0;
    bool used = false;
  };

  void emit(unsigned code, Register dst, Register src, size_t offset, int32_t constant);
  void set_wide(Register dst, uint64_t value);
  void branch(unsigned test, Register left, Register right, int32_t constant, Label to);

  std::vector<Instruction> code_;
  std::vector<Target> labels_;
  std::vector<std::pair<size_t, Label>> jumps_;
};

}  // namespace weir::bpf
