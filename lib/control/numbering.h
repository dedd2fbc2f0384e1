#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weir::control {

struct Numbering {
  std::vector<uint64_t> sequences;  // rising, from 1 to below kFirstRuntimeSequence
  std::vector<bool> moved;          // had a number, but is not among the most rules that are still in order
};

// Numbers a file's rules so that as many as possible keep the number they have, since a new number costs the
// engine an update. `current` has one entry a rule, in the new order: its number, or 0. A new number is never
// one of `taken`, which is sorted, so no two rules share one even halfway through the transaction.
Numbering number_rules(std::span<const uint64_t> current, std::span<const uint64_t> taken);

}  // namespace weir::control
