#include "weir/modules/sampling/sampler.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/keyed_hash.h"
#include "weir/modules/sampling/sample.h"

namespace weir {
namespace {

Sample::Rule names_of(const Snapshot& snapshot, RuleHit hit) {
  if (hit.rule == kNoRule) return {};
  return {snapshot.routing->layout.stages[hit.stage].name,
          snapshot.steps[hit.stage].table->name_of(hit.rule)};
}

std::string_view verdict_word(Treatment::Kind kind) {
  constexpr std::string_view kWords[] = {"drop", "pass", "tx", "forward", "next", "goto"};
  return kWords[static_cast<unsigned>(kind)];
}

Sample sample_from(const SampleRecord& record, std::span<const uint8_t> frame) {
  const Snapshot& snapshot = *record.snapshot;
  Sample sample{.frame = frame,
                .wire_length = record.wire_length,
                .received_length = record.received_length,
                .unix_nanoseconds = record.nanoseconds,
                .weight = record.weight,
                .in_port = record.in_port,
                .out_port = record.out_port,
                .verdict = record.verdict,
                .cause = record.decider.cause,
                .malformed = record.malformed,
                .decider = names_of(snapshot, record.decider),
                .via = names_of(snapshot, record.via)};
  if (record.via.rule != kNoRule && snapshot.steps[record.via.stage].monitor) {
    const Outcome& outcome = *(*snapshot.steps[record.via.stage].outcomes)[record.via.rule];
    sample.would_cause = record.via.cause;
    const std::optional<Verdict> instead =
        record.via.cause != DropCause::None ? Verdict::Drop : record.via.decided;
    sample.would =
        instead ? kVerdictNames[static_cast<unsigned>(*instead)] : verdict_word(outcome.treatment.verdict);
  }
  return sample;
}

// The caller holds the tap's mutex. The sample is made only if there is room for it.
template <class Make>
void deliver_sample(Tap& tap, uint32_t weight, Make make) noexcept {
  bool taken = !tap.closed && tap.sink->has_room();
  try {
    if (taken) tap.sink->take(make());
  } catch (const std::bad_alloc&) {
    taken = false;
  }
  tap.taken += taken ? 1 : 0;
  tap.lost.samples += taken ? 0 : 1;
  tap.lost.packets += taken ? 0 : weight;
}

// The caller holds the tap's mutex. True if its rate has changed.
bool keep_to_budget(Tap& tap) {
  constexpr uint64_t kFewestToJudge = 1000;
  const auto now = std::chrono::steady_clock::now();
  const double seconds = std::chrono::duration<double>(now - tap.paced_at).count();
  const uint64_t samples = tap.taken + tap.all_losses().samples;
  const uint64_t recent = samples - tap.paced_samples;
  if (tap.spec.budget == 0 || seconds < (recent < kFewestToJudge ? 0.1 : 0.002)) return false;
  tap.paced_at = now;
  tap.paced_samples = samples;
  const double load = static_cast<double>(recent) / seconds / tap.spec.budget;
  if (load > 0.25 && load < 2) return false;
  const auto next = static_cast<uint32_t>(std::clamp<double>(tap.one_in * load, 1, kMaxSampleRate));
  return std::exchange(tap.one_in, next) != next;
}

// 0 if the tap wants none of them. The caller holds its mutex.
uint32_t rate_wanted(const Tap& tap, Verdict verdict, uint32_t own_rate) {
  if (tap.closed || !tap.spec.takes(verdict)) return 0;
  return tap.spec.sampled ? own_rate : tap.one_in;
}

bool asks_for(const TapSpec& spec, std::string_view stage, std::string_view rule) {
  return (spec.stage.empty() || spec.stage == stage) && (spec.rule.empty() || spec.rule == rule);
}

RuleId rule_asked_for(const TapSpec& spec, const StageSpec& stage, const RuleTable& table) {
  if (!spec.stage.empty() && spec.stage != stage.name) return kNoRule;
  if (spec.rule.empty()) return TapPlan::kAnyRule;
  const RuleRecord* const record = table.find(spec.rule, NameIndex::hash(spec.rule));
  return record != nullptr ? record->id : kNoRule;
}

}  // namespace

Sampler::Sampler(Policy& policy) : policy_(policy), random_(make_secret<uint64_t>()) {}

std::unique_ptr<TapHandle> Sampler::open_tap(const TapSpec& spec, std::shared_ptr<SampleSink> sink) {
  auto tap = std::make_shared<Tap>(spec, policy_.workers(), std::move(sink));
  auto handle = std::make_unique<TapHandle>(tap);
  while (workers_.size() < policy_.workers())
    workers_.push_back(std::make_unique<WorkerSampler>(workers_.size()));

  needs_plan();
  if (taps_.size() == kMaxTaps)
    throw Error(
        fmt::format("{} captures or talkers are running, which is the most; end one first", kMaxTaps));
  {
    const std::lock_guard lock(mutex_);
    taps_.push_back(std::move(tap));
    stale_ = true;
    ++generation_;
  }
  if (policy_.offload() != nullptr) policy_.offload()->tap_will_open();
  policy_.republish();
  return handle;
}

std::chrono::milliseconds Sampler::maintain() noexcept {
  using namespace std::chrono_literals;
  drain();
  if (!needs_plan()) return has_taps() ? 2ms : 1min;
  try {
    if (!policy_.congested()) policy_.republish();
  } catch (const std::exception&) {
    // Out of memory. The workers keep the old plan until the next try.
  }
  return 2ms;
}

void Sampler::plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) {
  if (taps_.empty()) return;
  const Layout& layout = next.routing->layout;
  const uint32_t sample_rate = policy_.outcomes().highest_sample_rate();
  auto made = std::make_shared<TapPlan>();
  made->workers = workers_;
  for (const std::shared_ptr<Tap>& tap : taps_) {
    TapPlan::Entry& entry = made->entries.emplace_back(TapPlan::Entry{tap, tap->one_in});
    for (size_t stage = 0; tap->spec.names_rules() && stage < tables.size(); ++stage)
      entry.rule_by_stage.push_back(rule_asked_for(tap->spec, layout.stages[stage], *tables[stage]));
    // With no stages there is no rule to match, and an empty list would stand for any packet.
    if (tap->spec.names_rules() && tables.empty()) entry.rule_by_stage.push_back(kNoRule);
    const uint32_t rate = tap->spec.sampled ? sample_rate : entry.one_in;
    if (rate != 0) made->one_in = std::min(made->one_in, rate);
  }
  next.hooks.push_back(std::move(made));
}

void Sampler::drain() noexcept {
  for (const std::shared_ptr<Tap>& tap : taps_) {
    const std::lock_guard lock(tap->mutex);
    for (SampleRing& ring : tap->rings) {
      ring.drain([&](const SampleRecord& record, std::span<const uint8_t> frame) {
        deliver_sample(*tap, record.weight, [&] { return sample_from(record, frame); });
      });
    }
  }
}

bool Sampler::needs_plan() noexcept {
  if (taps_.empty()) return stale_;
  const std::lock_guard lock(mutex_);
  bool changed = false;
  std::erase_if(taps_, [&](const std::shared_ptr<Tap>& tap) {
    const std::lock_guard tap_lock(tap->mutex);
    changed = tap->closed || keep_to_budget(*tap) || changed;
    return tap->closed;
  });
  if (changed) ++generation_;
  return stale_ = stale_ || changed;
}

uint32_t Sampler::one_in(std::string_view stage, std::string_view rule, Verdict verdict,
                         uint32_t own_rate) const {
  const std::lock_guard lock(mutex_);
  uint32_t highest = 0;
  for (const std::shared_ptr<Tap>& tap : taps_) {
    if (!stage.empty() && !asks_for(tap->spec, stage, rule)) continue;
    const std::lock_guard tap_lock(tap->mutex);
    const uint32_t rate = rate_wanted(*tap, verdict, own_rate);
    if (rate != 0 && (highest == 0 || rate < highest)) highest = rate;
  }
  return highest;
}

bool Sampler::singles_out(std::string_view stage, std::string_view rule, uint32_t own_rate) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(taps_, [&](const std::shared_ptr<Tap>& tap) {
    const TapSpec& spec = tap->spec;
    return (spec.sampled ? own_rate != 0 : spec.names_rules()) &&
           (stage.empty() || asks_for(spec, stage, rule));
  });
}

bool Sampler::is_listening() const {
  const std::lock_guard lock(mutex_);
  return !taps_.empty();
}

void Sampler::offer(const EarlySample& early) {
  const std::lock_guard lock(mutex_);
  const auto length = static_cast<uint32_t>(early.frame.size());
  for (const std::shared_ptr<Tap>& tap : taps_) {
    const std::lock_guard tap_lock(tap->mutex);
    const uint32_t rate = rate_wanted(*tap, early.verdict, early.own_rate);
    if (rate == 0 || !asks_for(tap->spec, early.stage, early.rule) || !random_.thin(early.weight, rate))
      continue;
    if (!tap->passes_filter(early.frame.data(), length, early.wire_length)) continue;
    const uint32_t weight = std::max(rate, early.weight);
    deliver_sample(*tap, weight, [&] {
      const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
      return Sample{
          .frame = early.frame.first(std::min({length, tap->spec.snap_length, kMaxSnapLength})),
          .wire_length = early.wire_length,
          .received_length = early.wire_length,
          .unix_nanoseconds = static_cast<uint64_t>(now.count()),
          .weight = weight,
          .in_port = early.in_port,
          .out_port = early.in_port,
          .verdict = early.verdict,
          .in_kernel = true,
          .decider = {early.stage, early.rule},
          .via = {early.monitor.stage, early.monitor.rule},
          .would = early.monitor.treatment != nullptr ? verdict_word(early.monitor.treatment->verdict) : ""};
    });
  }
}

// Nobody knows whose they were, so each tap that could have wanted them counts them.
void Sampler::lose(uint64_t samples) {
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Tap>& tap : taps_) {
    if (!tap->spec.takes(Verdict::Drop) && !tap->spec.takes(Verdict::Pass)) continue;
    const std::lock_guard tap_lock(tap->mutex);
    tap->lost.samples += samples;
    if (!tap->spec.names_rules() && !tap->filter) tap->lost.packets += samples * tap->one_in;
  }
}

}  // namespace weir
