// A stage's eBPF rules. Their programs may write to maps, so each must run just once for a packet, and only
// if no earlier rule takes it. The engine promises neither, so they stay out of it: they run after its
// lookup, in order, on the packets whose winner comes behind them.
#pragma once

#include <vector>

#include "weir/base/segmented_array.h"
#include "weir/cls/stage.h"

namespace weir::bpf {

class ObjectProgram;

// One version of the list. Any number of workers may use it at once.
class ObjectList {
 public:
  struct Rule {
    Order order;
    RuleId id;
    const ObjectProgram* program;
  };

  // The next version, given the eBPF rules among those that `update` adds. Writer thread only.
  ObjectList after(const StageUpdate& update, std::vector<Rule> added) const;
  // Writer thread only.
  void forget(RuleId id) const noexcept;

  bool empty() const noexcept { return rules_.empty(); }
  std::vector<RuleId> ids() const {
    std::vector<RuleId> all;
    for (const Rule& rule : rules_) all.push_back(rule.id);
    return all;
  }

  // `found` holds the engine's winners.
  void overrule(const Burst& burst, PacketMask packets, Matches& found) const noexcept;

 private:
  // By id, the order of every rule plus one. Versions share a table for as long as no rule moves, since a new
  // rule's id means nothing to the earlier ones.
  using OrderTable = SegmentedArray<Order>;

  std::vector<Rule> rules_;
  std::shared_ptr<OrderTable> orders_;
};

}  // namespace weir::bpf
