// The kernel counts packets by entry. This knows which of the policy's counters each entry adds to.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "weir/xdp/flows/flow_tracer.h"

namespace weir::flows {

// Writer thread only.
class FlowCounters {
  struct Sum {
    Traffic of_ended;                              // by entries that have gone
    std::unordered_multiset<FlowSlot> live_slots;  // a slot is here twice if its packets come by twice
  };
  using SumPointer = std::shared_ptr<Sum>;

 public:
  // Adds a slot's packets to some sums while it lives, and its final count when it ends. It keeps the
  // sum of a rule that has left, so that the next rule with that id gets none of its packets.
  class Contribution {
   public:
    Contribution(const FlowMaps& maps, FlowSlot slot) : maps_(maps), slot_(slot) {}
    ~Contribution();
    Contribution(const Contribution&) = delete;
    Contribution& operator=(const Contribution&) = delete;

    FlowSlot slot() const { return slot_; }

   private:
    friend class FlowCounters;
    void add_to(SumPointer& counted);

    const FlowMaps& maps_;
    FlowSlot slot_;
    std::vector<SumPointer> sums_;
  };

  explicit FlowCounters(const FlowMaps& maps) : maps_(maps) {}

  void attribute(Contribution& contribution, const FlowTrace& trace, const Policy& policy);
  void rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept;
  void stage_left(const RuleTable& table) noexcept { stages_.erase(&table); }

  Traffic rule_traffic(const RuleTable& table, RuleId id) const;
  Traffic stage_traffic(const RuleTable& table) const;
  Traffic verdict_traffic(unsigned verdict) const { return read(verdicts_[verdict]); }
  void add_totals(PolicyTotals& totals) const;

 private:
  struct StageSums {
    SumPointer entered;
    std::unordered_map<RuleId, SumPointer> by_rule;
  };
  Traffic read(const SumPointer& counted) const;

  const FlowMaps& maps_;
  // A sum is null until an entry adds to it.
  std::unordered_map<const RuleTable*, StageSums> stages_;
  std::array<SumPointer, kVerdictCount> verdicts_;
  std::array<SumPointer, kDropCauses> drops_;
  SumPointer unmatched_;
};

}  // namespace weir::flows
