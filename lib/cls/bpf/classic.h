// Classic BPF programs, and their text.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/cls/bpf/opcodes.h"

namespace weir::bpf {

// The same in memory as libpcap's.
struct ClassicInstruction {
  uint16_t code = 0;
  uint8_t if_true = 0;
  uint8_t if_false = 0;
  uint32_t k = 0;

  bool is_jump() const { return op::class_of(code) == op::kJmp; }
  bool is_goto() const { return code == (op::kJmp | op::kJa); }
  bool is_return() const { return op::class_of(code) == op::kRet; }
  // libpcap compiles `protochain` to a loop.
  bool goes_back() const { return is_goto() && static_cast<int32_t>(k) < 0; }

  // Where the program goes on from `pc`. The two differ only after a conditional jump.
  uint32_t next_if_true(uint32_t pc) const { return pc + 1 + (is_goto() ? k : is_jump() ? if_true : 0); }
  uint32_t next_if_false(uint32_t pc) const { return pc + 1 + (is_goto() ? k : is_jump() ? if_false : 0); }
};

using ClassicProgram = std::vector<ClassicInstruction>;
using ClassicView = std::span<const ClassicInstruction>;

inline constexpr size_t kMaxClassicInstructions = 16384;
inline constexpr unsigned kScratchWords = 16;

// Throws InputError unless the program is safe to run. All else in this folder takes only such programs.
void check_classic(ClassicView program);

// Reads the number of instructions and then four numbers for each, between commas or white space. Throws
// InputError.
ClassicProgram parse_bytecode(std::string_view text);
std::string print_bytecode(ClassicView program);

}  // namespace weir::bpf
