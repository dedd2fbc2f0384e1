// Keeps rte_bpf's x86 JIT from miscompiling jumps. It has two ways to:
//
//   - It sizes jumps in passes, and stops when the total stays the same, even if one jump has grown by what
//     another has shrunk. A forward jump then misses its target. Backward ones are not affected.
//   - A jump back by 127 or 128 bytes gets a one-byte distance, which overflows, so that it goes forward.
#pragma once

#include <optional>
#include <span>

#include "weir/cls/bpf/assembler.h"

namespace weir::bpf {

// Reorders a program that only jumps forward, so that every jump but the first goes back, to one exit.
// Empty if a jump gets too long.
std::vector<Instruction> with_backward_jumps(std::span<const Instruction> code);

// The places in `code` of the jumps that go the wrong way in `machine_code`. Nothing if the two do not
// correspond.
std::optional<std::vector<size_t>> find_overflowed_jumps(std::span<const Instruction> code,
                                                         std::span<const uint8_t> machine_code);

// With an instruction that does nothing before each of `places`, which rise. Empty if a jump gets too long.
std::vector<Instruction> with_padding(std::span<const Instruction> code, std::span<const size_t> places);

}  // namespace weir::bpf
