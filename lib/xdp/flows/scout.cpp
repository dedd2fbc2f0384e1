#include "weir/xdp/flows/scout.h"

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

// Each visit costs an entry some memory for its counters.
constexpr size_t kMostVisits = 64;

KeyMask bits_read_by(const RuleTable& table) { return table.classifier->key_use().value_or(KeyUse()).bits; }

// Whether it gives all the packets of a key the same headers, and does nothing else.
bool is_repeatable(const ActionSpec& action, bool tracking) {
  constexpr std::string_view kRepeatable[] = {"ct_commit", "dec_ttl",   "mark",
                                              "pop_vlan",  "push_vlan", "swap_mac"};
  const std::string_view name = action.type->name();
  if (name != "set") return std::ranges::count(kRepeatable, name) != 0;
  TermReader reader(action.argument);
  for (Term term; reader.next(term);) {
    const FieldInfo& info = field_info(term.field);
    if (!info.has(trait::kSetInXdp) || (tracking && info.has(trait::kInTuple))) return false;
  }
  return true;
}

bool is_repeatable(const Treatment& treatment, const Policy& policy) {
  const bool copies = treatment.verdict == Treatment::Kind::Forward &&
                      treatment.target.find(kPortSeparator) != std::string::npos;
  return !copies && std::ranges::all_of(treatment.actions, [&](const ActionSpec& action) {
    return is_repeatable(action, policy.part<conntrack::Tracking>().connections() != nullptr);
  });
}

}  // namespace

Scout::Scout(Policy& policy, const FlowMaps& maps)
    : policy_(policy),
      maps_(maps),
      worker_(Worker::uncounted(policy, *this)),
      burst_(std::make_unique<Burst>()),
      buffer_(kOfflineHeadroom + UINT16_MAX) {
  journey_.visits.reserve(kMostVisits);
  burst_->size = 1;
  burst_->buffer[0] = buffer_.data();
  burst_->find_headroom = headroom_from_buffer;
}

uint64_t Scout::parts_read() const {
  uint64_t parts = 0;
  const std::vector<StageSpec>& stages = policy_.layout().stages;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (tier::is_readable(stages[stage])) parts |= key_parts_for(bits_read_by(policy_.table(stage)));
  }
  return parts;
}

const Journey& Scout::follow(const FlowKey& key) {
  journey_.obstacle = FlowObstacle::None;
  journey_.visits.clear();
  journey_.unmatched = false;
  journey_.cause = DropCause::None;
  journey_.connection.reset();
  // Asked first, since a worker may establish it at any moment.
  const bool established = is_established(key);
  uint8_t* const frame = buffer_.data() + kOfflineHeadroom;
  write_headers(key, frame);
  burst_->in_port = key.port;
  burst_->queue = key.queue;
  burst_->set_frame(0, frame, key.length, key.length);
  worker_.process(*burst_);
  journey_.verdict = burst_->verdict[0];

  for (const Journey::Visit& visit : journey_.visits) {
    if (journey_.obstacle == FlowObstacle::None) journey_.obstacle = obstacle_at(visit);
  }
  if (journey_.obstacle == FlowObstacle::None) journey_.obstacle = decide(key);
  if (journey_.obstacle == FlowObstacle::None && depends_on_connection()) {
    // Dropped packets must not keep it alive.
    if (!established || journey_.verdict == Verdict::Drop) journey_.obstacle = FlowObstacle::Connection;
    journey_.connection = tuple_of(key);
  }
  return journey_;
}

bool Scout::is_established(const FlowKey& key) const {
  const bool is_invalid = (key.kind & (WEIR_FLOW_TCP | WEIR_FLOW_ACK)) == WEIR_FLOW_TCP;
  const conntrack::Connections* const connections = policy_.part<conntrack::Tracking>().connections();
  return connections != nullptr && !is_invalid && connections->is_established_and_untranslated(tuple_of(key));
}

// The tracker sees every packet but those that are dropped before its first stage.
bool Scout::depends_on_connection() const {
  return policy_.part<conntrack::Tracking>().connections() != nullptr &&
         !policy_.part<conntrack::Tracking>().connections()->trial_tracker().tracked_packets().empty();
}

FlowObstacle Scout::obstacle_at(Journey::Visit visit) const {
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

FlowObstacle Scout::decide(const FlowKey& key) {
  const Layout& layout = policy_.layout();
  if (journey_.unmatched && !is_repeatable(layout.unmatched, policy_)) return FlowObstacle::Action;
  const Verdict verdict = journey_.verdict;
  FlowDecision& decision = journey_.decision;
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

void Scout::malformed(unsigned /*packet*/, Malformed /*cause*/) noexcept {
  journey_.obstacle = FlowObstacle::Action;
}

void Scout::looked(unsigned /*packet*/, size_t stage, RuleId rule) noexcept {
  if (journey_.visits.size() == kMostVisits) {
    journey_.obstacle = FlowObstacle::Stage;
  } else {
    journey_.visits.push_back({stage, rule});
  }
}

void Scout::refused(unsigned /*packet*/, size_t /*stage*/, DropCause cause) noexcept {
  journey_.cause = cause;
}

void Scout::unmatched(unsigned /*packet*/) noexcept { journey_.unmatched = true; }

}  // namespace weir::flows
