// Tells a crowd of real clients from a flood, where a signature alone would not.
#pragma once

#include "weir/modules/detect/flow_facts.h"

namespace weir::detect {

// The part of a surge that no signature in force covers. It refers to its maker's values.
struct Uncovered {
  std::span<const HeaderSample* const> samples;
  std::span<const FlowFacts> flows;  // by sample
  std::span<const Ordinary::Packet>
      ordinary;         // without what is covered, so the shares may add up to less than 1
  double expected = 0;  // how many packets all of ordinary traffic would have brought
};

// Whether `signature`, which is among `found`, has only picked out a part of what real clients send.
bool is_part_of_crowd(const Signature& signature, std::span<const Signature> found, const Uncovered& surge);

// Whether more SYNs come than the packets behind them account for. `found` cover packets that are a flood's.
bool is_syn_flood(std::span<const Signature> found, const Uncovered& surge);

}  // namespace weir::detect
