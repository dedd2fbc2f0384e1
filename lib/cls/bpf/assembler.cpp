#include "weir/cls/bpf/assembler.h"

#include "weir/cls/bpf/native_code.h"

namespace weir::bpf {
namespace {

bool fits_constant(uint64_t value) { return static_cast<int64_t>(value) == static_cast<int32_t>(value); }

}  // namespace

Assembler::Label Assembler::new_label() {
  labels_.emplace_back();
  return static_cast<Label>(labels_.size() - 1);
}

void Assembler::bind(Label label) { labels_[label].at = code_.size(); }

void Assembler::emit(unsigned code, Register dst, Register src, size_t offset, int32_t constant) {
  code_.push_back({static_cast<uint8_t>(code), dst, src, static_cast<int16_t>(offset), constant});
}

void Assembler::set(Register dst, uint64_t value) {
  if (!fits_constant(value)) return set_wide(dst, value);
  with_constant(op::kAlu64 | op::kMov, dst, static_cast<int32_t>(value));
}

void Assembler::set_wide(Register dst, uint64_t value) {
  emit(op::kLoadWide, dst, R0, 0, static_cast<int32_t>(value));
  emit(0, R0, R0, 0, static_cast<int32_t>(value >> 32));
}

// The validator follows no pointer that was loaded from memory, and no offset whose range it has lost. A mask
// gives it a range, and address 0 is where the variable that spans all memory starts.
void Assembler::trust(Register pointer, Register address) {
  set_wide(pointer, kAddressMask);
  with_register(op::kAlu64 | op::kAnd, address, pointer);
  set_wide(pointer, 0);
  with_register(op::kAlu64 | op::kAdd, pointer, address);
}

void Assembler::jump_if(unsigned test, Register left, uint64_t right, Register spare, Label to) {
  // For a bit test with a small constant the JIT emits an instruction that is three bytes short.
  if (test != op::kJset && fits_constant(right))
    return branch(test, left, R0, static_cast<int32_t>(right), to);
  set(spare, right);
  jump_if(test, left, spare, to);
}

void Assembler::branch(unsigned test, Register left, Register right, int32_t constant, Label to) {
  labels_[to].used = true;
  jumps_.emplace_back(code_.size(), to);
  emit(op::kJmp | test, left, right, 0, constant);
}

std::vector<Instruction> Assembler::finish() {
  for (const auto& [at, label] : jumps_) {
    const size_t distance = labels_[label].at - at - 1;
    if (distance > INT16_MAX) return {};
    code_[at].offset = static_cast<int16_t>(distance);
  }
  return std::move(code_);
}

}  // namespace weir::bpf
