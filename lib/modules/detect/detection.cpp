#include "weir/modules/detect/detection.h"

#include <fmt/core.h>

#include "weir/base/text.h"

namespace weir::detect {
namespace {

constexpr size_t kMostEndedAttacks = 256;
// From a target at its threshold.
constexpr uint64_t kWantedSamplesPerSecond = 128;

}  // namespace

void Detection::take(const StreamSample& sample) {
  const std::optional<Address> destination = destination_of(sample);
  if (!destination) return;
  std::optional<HeaderSample> read;
  for (Detector& detector : detectors_) {
    if (!detector.spec().protect.contains(*destination)) continue;
    if (!read) read = read_sample(sample);
    detector.take(*read);
  }
}

std::optional<Time> Detection::advance() {
  if (detectors_.empty() && !layout_may_have_changed_) return std::nullopt;
  const auto now = std::chrono::duration_cast<Time>(stream_.now());
  if (now < next_tick_ && !layout_may_have_changed_) return next_tick_ - now;
  // A commit would wait for the stalled worker.
  if (policy_.congested()) return kTick;
  if (layout_may_have_changed_) follow_settings(now);
  if (now < next_tick_) return next_tick_ - now;

  next_tick_ = now + kTick;
  if (!capture_start_ && !detectors_.empty()) stream_.catch_up();
  std::vector<std::vector<AttackEvent>> events;
  for (Detector& detector : detectors_) detector.tick(now, events.emplace_back());
  enforce();
  auto own = events.begin();
  for (const Detector& detector : detectors_) announce(detector, *own++);
  return kTick;
}

void Detection::follow_settings(Time now) {
  const std::vector<DetectorSpec>& specs = settings().detectors;
  for (auto detector = detectors_.begin(); detector != detectors_.end();) {
    const auto spec = std::ranges::find(specs, detector->spec().name, &DetectorSpec::name);
    // One that goes protects nothing, which ends its attacks.
    DetectorSpec next = spec != specs.end() ? *spec : detector->spec();
    if (spec == specs.end()) next.protect = {};
    std::vector<AttackEvent> events;
    detector->configure(std::move(next), now, events);
    announce(*detector, events);
    detector = spec != specs.end() ? std::next(detector) : detectors_.erase(detector);
  }
  if (detectors_.empty()) next_tick_ = now + kTick;
  for (const DetectorSpec& spec : specs) {
    if (std::ranges::any_of(detectors_, [&](const Detector& each) { return each.spec().name == spec.name; }))
      continue;
    Detector& made = detectors_.emplace_back(spec, now, last_id_);
    const auto saved = std::ranges::find(restored_, spec.name, &SavedDetector::name);
    if (saved != restored_.end()) made.restore(*saved);
  }
  restored_ = {};
  subscribe();
  enforce();
  layout_may_have_changed_ = detectors_.empty() && !failure_.empty();
}

std::vector<SavedDetector> Detection::save() const {
  constexpr size_t kMostSamples = 131'072;
  std::vector<SavedDetector> saved;
  for (const Detector& detector : detectors_)
    saved.push_back(detector.save(kMostSamples / std::max<size_t>(detectors_.size(), 2)));
  return saved;
}

void Detection::subscribe() {
  constexpr uint64_t kBitsOfFullFrame = uint64_t{1514} * 8;
  uint64_t lowest = UINT32_MAX;
  for (const Detector& detector : detectors_) {
    const Threshold& above = detector.spec().above;
    if (above.pps != 0) lowest = std::min(lowest, above.pps);
    if (above.bps != 0) lowest = std::min(lowest, above.bps / kBitsOfFullFrame);
  }
  subscription_ = detectors_.empty()
                      ? nullptr
                      : stream_.subscribe(*this, static_cast<uint32_t>(lowest / kWantedSamplesPerSecond));
}

void Detection::enforce() {
  std::vector<Mitigation::Wanted> wanted;
  for (const Detector& detector : detectors_) {
    if (detector.spec().mitigate.empty()) continue;
    for (const auto& [target, attack] : detector.attacks()) {
      for (const AttackRule& rule : attack.record().rules)
        wanted.push_back({detector.spec().mitigate, &rule});
    }
  }
  try {
    mitigation_.enforce(wanted);
    failure_.clear();
  } catch (const std::exception& error) {
    if (std::exchange(failure_, error.what()) != error.what() && on_failure) on_failure(failure_);
  }
}

void Detection::set_mode(AttackRecord& attack, const DetectorSpec& spec) const {
  using Mode = AttackRecord::Mode;
  const std::optional<size_t> stage = policy_.find_stage(spec.mitigate);
  attack.stage = spec.mitigate;
  attack.mode = !stage || !failure_.empty()               ? Mode::Alert
                : policy_.layout().stages[*stage].monitor ? Mode::Monitor
                                                          : Mode::Enforce;
}

void Detection::announce(const Detector& detector, std::span<AttackEvent> events) {
  for (AttackEvent& event : events) {
    set_mode(event.attack, detector.spec());
    if (event.type == AttackEvent::Type::End) history_.push_front(event.attack);
    if (history_.size() > kMostEndedAttacks) history_.pop_back();
    if (on_event) on_event(event, detector.spec().notify);
  }
}

void Detection::announce_ends() {
  for (const Detector& detector : detectors_) {
    for (const auto& [target, attack] : detector.attacks()) {
      AttackEvent event{AttackEvent::Type::End, attack.record()};
      event.attack.end = std::chrono::duration_cast<Time>(stream_.now());
      announce(detector, {&event, 1});
    }
  }
}

std::vector<AttackRecord> Detection::attacks(bool active_only) const {
  std::vector<AttackRecord> all;
  for (const Detector& detector : detectors_) {
    for (const auto& [target, attack] : detector.attacks())
      set_mode(all.emplace_back(attack.record()), detector.spec());
  }
  std::stable_sort(all.begin(), all.end(), [](const AttackRecord& one, const AttackRecord& other) {
    return one.rate.pps > other.rate.pps;
  });
  if (!active_only) all.insert(all.end(), history_.begin(), history_.end());
  return all;
}

ClockZero Detection::clock_zero() const {
  if (capture_start_) return *capture_start_;
  return std::chrono::round<Time>(std::chrono::system_clock::now() - stream_.now());
}

void Detection::add_report(Report& out, bool active_only) const {
  Report& list = out.list("attacks");
  const ClockZero zero = clock_zero();
  for (const AttackRecord& attack : attacks(active_only)) add_attack(list.object(), attack, zero);
  Report& detectors = out.list("detectors");
  for (const Detector& detector : detectors_) {
    Report& item = detectors.object().label("detector", detector.spec().name);
    item.add("name", detector.spec().name);
    item.add("learning", detector.is_learning(),
             Metric::gauge("detect_learning", "1 until the detector knows its ordinary traffic."));
    item.add("active", detector.attacks().size(), Metric::gauge("attacks_active", "Attacks that go on."));
    item.add("started", detector.started(), Metric::counter("attacks_total", "Attacks that have started."));
    item.add(
        "untracked", detector.untracked(),
        Metric::gauge("attacks_untracked", "Subnets over the threshold for which the detector has no room."));
  }
}

std::string Detection::text(size_t most_attacks) const {
  std::string out;
  for (const Detector& detector : detectors_) {
    const std::string name = yaml_scalar(detector.spec().name);
    if (detector.is_learning()) out += fmt::format("{} is still learning its ordinary traffic\n", name);
    if (detector.untracked() != 0)
      out += fmt::format("{} has no room for {} more subnets that are over the threshold\n", name,
                         detector.untracked());
  }
  const std::vector<AttackRecord> all = attacks(false);
  const ClockZero zero = clock_zero();
  for (const AttackRecord& attack : std::span(all).first(std::min(all.size(), most_attacks)))
    out += attack_text(attack, zero);
  if (all.size() > most_attacks)
    out += fmt::format("({} more attacks; --json lists them)\n", all.size() - most_attacks);
  return all.empty() ? out + "no attacks\n" : out;
}

void Detection::add_counters(Report& stats, bool brief) {
  if (is_in_use()) add_report(stats, brief);
}

std::string Detection::counters_text(size_t most_rows) { return is_in_use() ? '\n' + text(most_rows) : ""; }

std::chrono::seconds Detection::longest_memory() const {
  return std::chrono::hours(settings().detectors.empty() ? 0 : 1);
}

}  // namespace weir::detect
