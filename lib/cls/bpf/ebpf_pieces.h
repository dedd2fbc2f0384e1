#pragma once

#include <span>
#include <vector>

#include "weir/cls/bpf/assembler.h"

namespace weir::bpf {

// A checked program cut into runs of instructions, each with so few paths that rte_bpf's validator is quick.
struct PiecePlan {
  enum class Role : uint8_t {
    Dead,   // never reached, or the second half of a wide instruction
    Inner,  // reached only from earlier in its piece
    Entry
  };

  explicit PiecePlan(std::span<const Instruction> code);

  std::vector<Role> roles;     // of each instruction
  std::vector<size_t> starts;  // of each piece, and then the program's size
};

}  // namespace weir::bpf
