#include "weir/xdp/flows/flow_tracer.h"

#include <linux/bpf.h>

#include <algorithm>

#include "weir/modules/conntrack/connections.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/pipeline/outputs.h"
#include "weir/pipeline/rule_table.h"
#include "weir/xdp/flows/flow_frame.h"
#include "weir/xdp/flows/key_parts.h"
#include "weir/xdp/tier/policy_copy.h"

namespace weir::flows {
namespace {

// An entry needs memory for the counters of each stage that its flow visits.
constexpr size_t kMostVisits = 64;

KeyMask bits_read_by(const RuleTable& table) { return table.classifier->key_use().value_or(KeyUse()).bits; }

bool is_repeatable(const Treatment& treatment, const Policy& policy) {
  const bool copies = treatment.verdict == Treatment::Kind::Forward &&
                      treatment.target.find(kPortSeparator) != std::string::npos;
  return !copies && std::ranges::all_of(treatment.actions, [&](const ActionSpec& action) {
    const ActionType::Offloadable offloadable = action.type->offloadable(action.argument);
    return offloadable == ActionType::Offloadable::Yes ||
           (offloadable == ActionType::Offloadable::UnlessTracked &&
            policy.part<conntrack::Tracking>().connections() == nullptr);
  });
}

}  // namespace

FlowTracer::FlowTracer(Policy& policy, const FlowMaps& maps)
    : policy_(policy),
      maps_(maps),
      worker_(Worker::uncounted(policy, *this)),
      burst_(std::make_unique<Burst>()),
      buffer_(kOfflineHeadroom + UINT16_MAX) {
  trace_.visits.reserve(kMostVisits);
  burst_->size = 1;
  burst_->buffer[0] = buffer_.data();
  burst_->find_headroom = headroom_from_buffer;
}

uint64_t FlowTracer::parts_read() const {
  uint64_t parts = 0;
  const std::vector<StageSpec>& stages = policy_.layout().stages;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (tier::is_readable(stages[stage])) parts |= key_parts_for(bits_read_by(policy_.table(stage)));
  }
  return parts;
}

const FlowTrace& FlowTracer::trace(const FlowKey& key) {
  trace_.obstacle = FlowObstacle::None;
  trace_.visits.clear();
  trace_.unmatched = false;
  trace_.cause = DropCause::None;
  trace_.connection.reset();
  // Asked first, since a worker may establish it at any moment.
  const bool established = is_established(key);
  uint8_t* const frame = buffer_.data() + kOfflineHeadroom;
  write_headers(key, frame);
  burst_->in_port = key.port;
  burst_->queue = key.queue;
  burst_->set_frame(0, frame, key.length, key.length);
  worker_.process(*burst_);
  trace_.verdict = burst_->verdict[0];

  for (const FlowTrace::Visit& visit : trace_.visits) {
    if (trace_.obstacle == FlowObstacle::None) trace_.obstacle = obstacle_at(visit);
  }
  if (trace_.obstacle == FlowObstacle::None) trace_.obstacle = decide(key);
  if (trace_.obstacle == FlowObstacle::None && depends_on_connection()) {
    // Dropped packets must not keep the connection alive.
    if (!established || trace_.verdict == Verdict::Drop) trace_.obstacle = FlowObstacle::Connection;
    trace_.connection = tuple_of(key);
  }
  return trace_;
}

bool FlowTracer::is_established(const FlowKey& key) const {
  const bool is_invalid = (key.kind & (WEIR_FLOW_TCP | WEIR_FLOW_ACK)) == WEIR_FLOW_TCP;
  const conntrack::Connections* const connections = policy_.part<conntrack::Tracking>().connections();
  return connections != nullptr && !is_invalid && connections->is_established_and_untranslated(tuple_of(key));
}

// The tracker sees every packet but those that are dropped before its first stage. A monitor may have glanced
// at those.
bool FlowTracer::depends_on_connection() const {
  const auto& tracking = policy_.part<conntrack::Tracking>();
  if (tracking.connections() == nullptr) return false;
  const conntrack::TrackedStages stages = tracking.stages();
  return !tracking.connections()->trial_tracker().tracked_packets().empty() ||
         std::ranges::any_of(trace_.visits,
                             [&](FlowTrace::Visit visit) { return stages.glancing[visit.stage]; });
}

FlowObstacle FlowTracer::obstacle_at(FlowTrace::Visit visit) const {
  const StageSpec& stage = policy_.layout().stages[visit.stage];
  const RuleTable& table = policy_.table(visit.stage);
  if (!tier::is_readable(stage))
    return table.size() == 0 && stage.type->plugin_file().empty() ? FlowObstacle::None : FlowObstacle::Stage;
  if (goes_beyond_flow_key(bits_read_by(table))) return FlowObstacle::Stage;
  if (visit.rule == kNoRule) return FlowObstacle::None;
  if (stage.monitor) return FlowObstacle::Stage;
  return is_repeatable(table.outcomes()[visit.rule]->treatment, policy_) ? FlowObstacle::None
                                                                         : FlowObstacle::Action;
}

FlowObstacle FlowTracer::decide(const FlowKey& key) {
  const Layout& layout = policy_.layout();
  if (trace_.unmatched && !is_repeatable(layout.unmatched, policy_)) return FlowObstacle::Action;
  const Verdict verdict = trace_.verdict;
  FlowDecision& decision = trace_.decision;
  decision = {.action = XDP_DROP};
  if (verdict == Verdict::Drop) return layout.early_drop ? FlowObstacle::None : FlowObstacle::Verdict;
  const bool sends = verdict == Verdict::Tx || verdict == Verdict::Forward;
  if (sends ? layout.flow_offload != FlowOffload::All : verdict != Verdict::Pass)
    return FlowObstacle::Verdict;

  read_rewrite(key, burst_->data[0], decision);
  decision.exit = burst_->out_port[0];
  decision.action = !sends ? XDP_PASS : decision.exit == key.port ? XDP_TX : XDP_REDIRECT;
  // In generic mode the kernel has made notes on the frame's checksums and segments, which would not follow.
  if ((sends || decision.rewrites != 0) && !maps_.is_native(key.port)) return FlowObstacle::Port;
  return sends && !maps_.can_send(key.port, decision.exit) ? FlowObstacle::Port : FlowObstacle::None;
}

void FlowTracer::malformed(unsigned /*packet*/, Malformed /*cause*/) noexcept {
  trace_.obstacle = FlowObstacle::Action;
}

void FlowTracer::looked(unsigned /*packet*/, size_t stage, RuleId rule) noexcept {
  if (trace_.visits.size() == kMostVisits) {
    trace_.obstacle = FlowObstacle::Stage;
  } else {
    trace_.visits.push_back({stage, rule});
  }
}

void FlowTracer::refused(unsigned /*packet*/, size_t /*stage*/, DropCause cause) noexcept {
  trace_.cause = cause;
}

void FlowTracer::unmatched(unsigned /*packet*/) noexcept { trace_.unmatched = true; }

}  // namespace weir::flows
