#pragma once

#include "weir/cls/bpf/native_code.h"

namespace weir::bpf {

// A program in pieces, each of which takes a Machine and returns a Step.
struct CompiledEbpf {
  std::vector<NativeCode> pieces;
  std::vector<uint16_t> piece_of;  // each instruction
};

// Takes a checked program. Throws InputError if rte_bpf cannot compile it.
CompiledEbpf compile_ebpf(std::span<const Instruction> code);

}  // namespace weir::bpf
