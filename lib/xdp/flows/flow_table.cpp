// An entry's life: sampled, admitted, reviewed, withdrawn and released.
#include "weir/xdp/flows/flow_table.h"

#include <algorithm>
#include <utility>

#include "weir/modules/conntrack/connections.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/modules/sampling/sampler.h"
#include "weir/pipeline/rule_table.h"

namespace weir::flows {
namespace {

using namespace std::chrono_literals;

constexpr auto kCountingWindow = 1s;
constexpr unsigned kIdleRounds = 4;
constexpr uint32_t kSparsestSampling = 1 << 20;
// So that no commit waits long behind a round.
constexpr size_t kEntriesPerRound = 512;

}  // namespace

FlowTable::FlowTable(Policy& policy, FlowMaps& maps, tier::Tier& tier, const FlowOptions& options)
    : policy_(policy),
      maps_(maps),
      tier_(tier),
      options_(options),
      tracer_(policy, maps),
      counters_(maps),
      one_in_(options.one_in) {
  tier_.describe_flow = [this](FlowSlot slot, StreamSample& sample) { return describe(slot, sample); };
  policy_.offload_to(this);
}

// The program may outlive the daemon.
FlowTable::~FlowTable() {
  maps_.void_all();
  maps_.sample(0);
  tier_.describe_flow = nullptr;
  policy_.offload_to(&tier_);
}

FlowTable::Fate FlowTable::fate_of(const FlowTrace& trace, const FlowKey& key) const {
  Fate fate{.verdict = trace.verdict,
            .cause = trace.cause,
            .out_port = trace.verdict == Verdict::Forward ? trace.decision.exit : key.port};
  if (trace.unmatched || trace.visits.empty() || trace.visits.back().rule == kNoRule) return fate;
  const FlowTrace::Visit last = trace.visits.back();
  fate.stage = policy_.layout().stages[last.stage].name;
  fate.rule = policy_.table(last.stage).name_of(last.rule);
  return fate;
}

bool FlowTable::describe(FlowSlot slot, StreamSample& sample) const noexcept {
  const auto found = fates_.find(slot);
  if (found == fates_.end()) return false;
  const Fate& fate = found->second;
  sample.stage = fate.stage;
  sample.rule = fate.rule;
  sample.verdict = fate.verdict;
  sample.cause = fate.cause;
  sample.out_port = fate.out_port;
  return true;
}

bool FlowTable::is_active() const {
  return policy_.layout().flow_offload != FlowOffload::Off && !policy_.part<Sampler>().has_taps();
}

void FlowTable::void_entries() noexcept {
  maps_.void_all();
  report_.voided += std::exchange(report_.entries, 0);
  changed_ = true;
}

std::chrono::milliseconds FlowTable::maintain() noexcept {
  const std::chrono::milliseconds pause = tier_.maintain();
  const Clock::time_point now = Clock::now();
  if (now >= next_round_) {
    next_round_ = now + options_.round;
    try {
      if (!run_round(now)) next_round_ = now + kIdleRounds * options_.round;
    } catch (const std::exception&) {
      return pause;  // out of memory or threads; what is in force is still right
    }
  }
  return std::min(pause, std::chrono::ceil<std::chrono::milliseconds>(next_round_ - now));
}

// False if it found nothing to do.
bool FlowTable::run_round(Clock::time_point now) {
  maps_.renew(options_.lease);
  if (const uint64_t parts = tracer_.parts_read(); parts != maps_.key_parts()) {
    void_entries();
    maps_.key_on(parts);
  }
  review(now);
  const bool sampled = take_samples(now);
  if (report_.entries == 0) maps_.void_all();  // so that packets do not search an empty table
  release_withdrawn();
  return sampled || report_.entries != 0 || !draining_.empty();
}

bool FlowTable::take_samples(Clock::time_point now) {
  const std::span<const FlowKey> samples = maps_.take_samples();
  if (samples.size() > options_.samples_per_round) {
    one_in_ = std::min(2 * one_in_, kSparsestSampling);
  } else if (samples.size() < options_.samples_per_round / 4) {
    one_in_ = std::max(one_in_ / 2, options_.one_in);
  }
  const bool active = is_active();
  maps_.sample(active ? one_in_ : 0);
  // In a stream of commits no entry would last, and making them would take the commits' time.
  if (std::exchange(changed_, false) || !active || samples.empty()) return !samples.empty();

  if (now >= window_ends_) {
    heavy_flows_.clear();
    window_ends_ = now + kCountingWindow;
  }
  for (const FlowKey& key : samples) {
    const uint64_t hash = maps_.hash(key);
    if (heavy_flows_.count(hash, options_.samples) && !maps_.holds(hash)) admit(key, hash, now);
  }
  return true;
}

// A newcomer never takes another's place.
void FlowTable::admit(const FlowKey& key, uint64_t hash, Clock::time_point now) {
  const auto decline = [this](FlowObstacle obstacle) { ++report_.declined[static_cast<size_t>(obstacle)]; };
  const std::optional<FlowSlot> slot = maps_.free_slot(hash);
  if (!slot) return decline(FlowObstacle::Full);
  const FlowTrace& trace = tracer_.trace(key);
  if (trace.obstacle != FlowObstacle::None) return decline(trace.obstacle);

  std::list<Entry> made;
  Entry& entry = made.emplace_back(maps_, *slot);
  entry.connection = trace.connection;
  entry.due = now + options_.check;
  entry.term_ends = now + options_.term;
  counters_.attribute(entry.contribution, trace, policy_);
  fates_[*slot] = fate_of(trace, key);
  if (entry.connection) policy_.part<conntrack::Tracking>().connections()->hand_over(*entry.connection);
  maps_.install(*slot, key, trace.decision);
  installed_.splice(installed_.end(), made);
  ++report_.installed;
  ++report_.entries;
}

void FlowTable::review(Clock::time_point now) {
  for (size_t left = std::min(installed_.size(), kEntriesPerRound); left > 0; --left) {
    Entry& entry = installed_.front();
    const FlowSlot slot = entry.contribution.slot();
    if (maps_.is_in_force(slot)) {
      if (now < entry.due) return;
      if (may_stay(entry, now)) {
        entry.due = now + options_.check;
        installed_.splice(installed_.end(), installed_, installed_.begin());
        continue;
      }
      --report_.entries;
      ++report_.aged;
    }
    maps_.withdraw(slot);
    withdrawn_.splice(withdrawn_.end(), installed_, installed_.begin());
  }
}

bool FlowTable::may_stay(Entry& entry, Clock::time_point now) {
  const uint64_t packets = maps_.traffic(entry.contribution.slot()).packets;
  const bool was_used = std::exchange(entry.packets_at_check, packets) != packets;
  if (entry.connection) {
    // Had tracking ended, the entry would be void.
    conntrack::Connections& connections = *policy_.part<conntrack::Tracking>().connections();
    const bool holds =
        was_used ? connections.keep_alive(*entry.connection, policy_.part<conntrack::Tracking>().settings())
                 : connections.is_established_and_untranslated(*entry.connection);
    if (!holds) return false;
  }
  if (now < entry.term_ends) return true;
  entry.term_ends = now + options_.term;
  return packets - std::exchange(entry.packets_before_term, packets) >= options_.packets_to_stay;
}

void FlowTable::release_withdrawn() {
  if (drained_.valid()) {
    if (drained_.wait_for(0s) != std::future_status::ready) return;
    try {
      drained_.get();
    } catch (const std::exception&) {
      withdrawn_.splice(withdrawn_.end(), draining_);  // to wait again
    }
  }
  for (size_t left = std::min(draining_.size(), kEntriesPerRound); left > 0; --left) {
    const FlowSlot slot = draining_.front().contribution.slot();
    draining_.pop_front();
    maps_.release(slot);
  }
  if (!draining_.empty() || withdrawn_.empty()) return;
  drained_ = std::async(std::launch::async, [this] { maps_.wait_for_packets(); });
  draining_.swap(withdrawn_);
}

}  // namespace weir::flows
