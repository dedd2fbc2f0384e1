#pragma once

#include <optional>
#include <span>

#include "weir/cls/bpf/assembler.h"

namespace weir::bpf {

inline constexpr size_t kMaxEbpfInstructions = 8192;

// Throws InputError unless every instruction is one that compile_ebpf knows, and control stays among them.
void check_ebpf(std::span<const Instruction> code);

// Where control can go from an instruction.
struct Successors {
  Successors(const Instruction& at, size_t pc);

  std::optional<size_t> next;
  std::optional<size_t> target;
};

}  // namespace weir::bpf
