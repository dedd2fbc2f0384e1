#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "weir/modules/conntrack/tuple.h"
#include "weir/pipeline/worker.h"
#include "weir/xdp/flow_maps.h"

namespace weir::flows {

// What the workers do with every packet of a flow, and where they count it.
struct FlowTrace {
  struct Visit {
    size_t stage;
    RuleId rule;  // or kNoRule
  };

  FlowObstacle obstacle = FlowObstacle::None;  // if there is one, the rest may be incomplete
  std::vector<Visit> visits;
  bool unmatched = false;
  DropCause cause = DropCause::None;
  Verdict verdict = Verdict::Drop;
  FlowDecision decision{};
  std::optional<conntrack::Tuple> connection;  // if set, all this holds only while it is established
};

// Traces a flow by sending a packet of it through the workers' own code. Writer thread only.
class FlowTracer final : private Observer {
 public:
  FlowTracer(Policy& policy, const FlowMaps& maps);

  // The parts of a key that may vary within a flow and that rules read, for FlowMaps::key_on.
  uint64_t parts_read() const;

  // The result lasts until the next call.
  const FlowTrace& trace(const FlowKey& key);

 private:
  void malformed(unsigned packet, Malformed cause) noexcept override;
  void looked(unsigned packet, size_t stage, RuleId rule) noexcept override;
  void refused(unsigned packet, size_t stage, DropCause cause) noexcept override;
  void unmatched(unsigned packet) noexcept override;

  FlowObstacle obstacle_at(FlowTrace::Visit visit) const;
  bool is_established(const FlowKey& key) const;
  bool depends_on_connection() const;
  FlowObstacle decide(const FlowKey& key);

  Policy& policy_;
  const FlowMaps& maps_;
  Worker worker_;
  std::unique_ptr<Burst> burst_;
  std::vector<uint8_t> buffer_;
  FlowTrace trace_;
};

}  // namespace weir::flows
