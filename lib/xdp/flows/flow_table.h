// The flow table: has the XDP program repeat the workers' decision for busy flows, and never one that would
// change a verdict, a frame or a counter.
//
// XDP samples the packets that it sends to the sockets. Between commits the writer counts the samples, traces
// each flow that is busy, and installs its decision. Workers take no part. A commit voids all
// entries with one store, before workers see it, and flows that are still busy get new ones.
#pragma once

#include <chrono>
#include <future>
#include <list>

#include "weir/xdp/flows/flow_counters.h"
#include "weir/xdp/flows/heavy_flows.h"
#include "weir/xdp/tier/tier.h"

namespace weir::flows {

struct FlowOptions {
  // A flow is busy if it has `samples` within a second, where one packet in `one_in` or fewer is sampled.
  uint32_t one_in = 64;
  uint32_t samples = 8;
  size_t samples_per_round = 256;  // beyond which sampling thins out
  std::chrono::milliseconds round{10};
  std::chrono::milliseconds check{100};  // between two looks at an entry and at its connection
  // An entry goes if it has fewer than `packets_to_stay` in such a period.
  std::chrono::milliseconds term{2000};
  uint64_t packets_to_stay = 64;
  // Entries lapse when the writer has not been heard of for this long.
  std::chrono::milliseconds lease{1000};
};

// It takes the place of `tier` as the policy's offload, and passes everything on to it. Belongs to the
// policy's writer, and must go before the things that it is given.
class FlowTable final : public Offload {
 public:
  FlowTable(Policy& policy, FlowMaps& maps, tier::Tier& tier, const FlowOptions& options = {});
  ~FlowTable() override;
  FlowTable(const FlowTable&) = delete;
  FlowTable& operator=(const FlowTable&) = delete;

  void layout_will_change() noexcept override;
  void rules_will_change(const RuleTable& table, const StageUpdate& update) noexcept override;
  void sets_will_change(const sets::Catalog& before, const sets::Catalog& after) noexcept override;
  void tap_will_open() noexcept override;
  // No flow has resets.
  void leave_resets(bool to_workers) noexcept override { tier_.leave_resets(to_workers); }
  void connections_flushed() noexcept override;
  void rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept override;
  void stage_left(const RuleTable& table) noexcept override;
  void committed() noexcept override { tier_.committed(); }
  std::chrono::milliseconds maintain() noexcept override;

  Traffic rule_traffic(const RuleTable& table, RuleId id) const override;
  Traffic stage_traffic(const RuleTable& table) const override;
  void add_totals(PolicyTotals& totals) const override;
  Placement placement(size_t stage, RuleId id) const override { return tier_.placement(stage, id); }
  void forecast(const PlacementVisitor& visit) const override { tier_.forecast(visit); }
  bool is_settled() const override { return tier_.is_settled(); }
  std::optional<FlowReport> flow_report() const override;

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    Entry(const FlowMaps& maps, FlowSlot slot) : contribution(maps, slot) {}

    FlowCounters::Contribution contribution;
    std::optional<conntrack::Tuple> connection;
    Clock::time_point due;  // for its next check
    Clock::time_point term_ends;
    uint64_t packets_at_check = 0;
    uint64_t packets_before_term = 0;
  };

  // What becomes of a slot's packets, for the sample stream.
  struct Fate {
    std::string stage;
    std::string rule;
    Verdict verdict = Verdict::Drop;
    DropCause cause = DropCause::None;
    PortIndex out_port = 0;
  };

  Fate fate_of(const FlowTrace& trace, const FlowKey& key) const;
  bool describe(FlowSlot slot, StreamSample& sample) const noexcept;
  bool is_active() const;
  void void_entries() noexcept;
  bool run_round(Clock::time_point now);
  bool take_samples(Clock::time_point now);
  void admit(const FlowKey& key, uint64_t hash, Clock::time_point now);
  void review(Clock::time_point now);
  bool may_stay(Entry& entry, Clock::time_point now);
  void release_withdrawn();

  Policy& policy_;
  FlowMaps& maps_;
  tier::Tier& tier_;
  const FlowOptions options_;
  FlowTracer tracer_;
  FlowCounters counters_;
  HeavyFlows heavy_flows_;
  FlowReport report_;
  std::unordered_map<FlowSlot, Fate> fates_;  // each lasts until its slot is used again

  // An entry goes through these in turn.
  std::list<Entry> installed_;  // by `due`, so those that are void come first
  std::list<Entry> withdrawn_;
  std::list<Entry> draining_;  // packets may use them until `drained_` has come
  std::future<void> drained_;

  bool changed_ = false;  // since the last round
  uint32_t one_in_;
  Clock::time_point next_round_;
  Clock::time_point window_ends_;
};

}  // namespace weir::flows
