#include "weir/modules/detect/detector.h"

namespace weir::detect {
namespace {

constexpr Time kWindow{500};
// A crowd's first moments are all SYNs, and a short burst is no attack.
constexpr Time kConfirmation{900};
constexpr Time kNeighbourConfirmation{400};  // in a subnet that is under attack already
constexpr Time kHold{10'000};
constexpr Time kHoldOnReturn{30'000};  // for a flood that comes in waves
constexpr Time kReturnWithin{300'000};

constexpr size_t kMostSliceSamples = 8192;
constexpr size_t kLeastHotSamples = 8;
constexpr size_t kMostSuspicions = 8192;
constexpr size_t kMostAddressAttacks = 3;  // in a subnet; beyond that, the subnet is the target
constexpr size_t kMostEarlierLists = 8;
constexpr unsigned kSearchesPerTick = 2;

}  // namespace

Detector::Detector(DetectorSpec spec, Time now, uint64_t& last_id)
    : spec_(std::move(spec)),
      last_id_(last_id),
      made_at_(now),
      watched_since_(now),
      now_(now),
      baseline_(now),
      open_{now} {}

void Detector::configure(DetectorSpec spec, Time now, std::vector<AttackEvent>& events) {
  if (spec.protect != spec_.protect) {
    if (now - watched_since_ >= kLongestLearning) earlier_.clear();  // it needs none to have waited
    earlier_.emplace_front(spec_.protect, std::exchange(watched_since_, now));
    if (earlier_.size() > kMostEarlierLists) earlier_.pop_back();
    window_.clear();
    open_.samples.clear();
  }
  spec_ = std::move(spec);
  for (auto each = attacks_.begin(); each != attacks_.end();) {
    const bool stays = spec_.protect.within(each->first) == each->second.parts();
    if (!stays) events.push_back({AttackEvent::Type::End, each->second.end()});
    each = stays ? std::next(each) : attacks_.erase(each);
  }
}

SavedDetector Detector::save(size_t most_samples) const {
  SavedDetector saved{spec_.name, spec_.protect.all(), now_ - watched_since_, never_calm_,
                      baseline_.save(most_samples, now_)};
  for (const auto& [target, attack] : attacks_) {
    if (attack.may_be_ordinary() && saved.never_calm.size() < kMostAttacks)
      saved.never_calm.push_back(target);
  }
  return saved;
}

// The time that weir was down does not count, so a flood that is there at the start is held against the calm
// before it.
void Detector::restore(const SavedDetector& saved) {
  baseline_ = Baseline(saved.baseline, now_);
  never_calm_ = saved.never_calm;
  if (PrefixList protect(saved.protect); protect == spec_.protect) {
    watched_since_ = now_ - saved.watched_for;
  } else {
    earlier_.emplace_front(std::move(protect), now_ - saved.watched_for);
  }
}

bool Detector::is_learning() const {
  // An attack is held against what came a second or two before it was noticed.
  const bool has_seen = now_ - baseline_.oldest() >= kShortestLearning + 3 * kWindow &&
                        baseline_.size() >= kLeastLearnedSamples;
  return !has_seen && now_ - watched_since_ < kLongestLearning;
}

void Detector::take(const HeaderSample& sample) {
  std::vector<HeaderSample>& samples = open_.samples;
  if (samples.size() == kMostSliceSamples) {
    std::erase_if(samples, [this](const HeaderSample& /*each*/) { return !random_.thin(1, 2); });
    for (HeaderSample& each : samples) each.weight *= 2;
    one_in_ *= 2;
  }
  if (!random_.thin(1, one_in_)) return;
  HeaderSample& kept = samples.emplace_back(sample);
  kept.weight *= static_cast<float>(one_in_);
  kept.order = taken_++;
}

void Detector::tick(Time now, std::vector<AttackEvent>& events) {
  const Time elapsed = std::min(now - now_, 4 * kTick);
  now_ = now;
  slide_window(now);
  if (now - made_at_ >= kHold) never_calm_.clear();  // they have been calm now
  untracked_ = 0;
  Targets targets = sort_window(elapsed);
  for (auto each = suspicions_.begin(); each != suspicions_.end();) {
    Suspicion& suspicion = each->second;
    if (!std::exchange(suspicion.is_hot, false)) suspicion.heat -= elapsed / 2;
    each = suspicion.heat > Time(0) ? std::next(each) : suspicions_.erase(each);
  }
  follow_attacks(targets, events);
}

// What leaves the window without having been suspect is ordinary.
void Detector::slide_window(Time now) {
  first_fresh_ = open_.samples.empty() ? taken_ : open_.samples.front().order;
  window_.push_back(std::move(open_));
  open_ = {now};
  one_in_ = 1;
  while (window_.size() > 1 && now - window_.front().begin > kWindow + kTick / 2) {
    for (const HeaderSample& sample : window_.front().samples) {
      // Dropped junk would hide how much of the real traffic a rule takes. Without a stage, no rule takes
      // any.
      if (!sample.suspect && (!sample.dropped || spec_.mitigate.empty()))
        baseline_.learn(sample, window_.front().begin);
    }
    window_.pop_front();
    baseline_.advance(window_.front().begin);
  }
  seconds_ = in_seconds(std::max(now - window_.front().begin, kWindow));
}

bool Detector::is_hot(const Volume& volume) const {
  return volume.samples >= kLeastHotSamples && spec_.above.load(volume, seconds_) >= 1;
}

Detector::Targets Detector::sort_window(Time elapsed) {
  Targets targets;
  Volume all;
  for (const Slice& slice : window_) {
    for (const HeaderSample& sample : slice.samples) all += sample.volume();
  }
  if (attacks_.empty() && !is_hot(all)) return targets;

  std::vector<HeaderSample*> sorted;
  sorted.reserve(all.samples);
  for (Slice& slice : window_) {
    for (HeaderSample& sample : slice.samples) sorted.push_back(&sample);
  }
  std::stable_sort(sorted.begin(), sorted.end(), [](const HeaderSample* one, const HeaderSample* other) {
    return one->destination < other->destination;
  });

  std::vector<AddressRun> runs;
  for (size_t at = 0; at < sorted.size();) {
    const Address last = Prefix::subnet_of(sorted[at]->destination).last();
    runs.clear();
    while (at < sorted.size() && sorted[at]->destination <= last) {
      const size_t first = at;
      Volume volume;
      for (; at < sorted.size() && sorted[at]->destination == sorted[first]->destination; ++at)
        volume += sorted[at]->volume();
      runs.push_back({std::span(sorted).subspan(first, at - first), volume});
    }
    judge_subnet(runs, elapsed, targets);
  }
  return targets;
}

// An attack on an address takes that address's samples, and one on the subnet takes the rest.
void Detector::judge_subnet(std::span<const AddressRun> runs, Time elapsed, Targets& targets) {
  const Prefix subnet = Prefix::subnet_of(runs.front().address());
  const auto attacked =
      static_cast<size_t>(std::distance(attacks_.lower_bound(subnet), attacks_.upper_bound({subnet.last()})));
  Volume all;
  Volume free;
  std::vector<AddressRun> free_runs;
  for (const AddressRun& run : runs) all += run.volume;
  if (attacked == 0 && !is_hot(all)) return;
  for (const AddressRun& run : attacks_.contains(subnet) ? std::span<const AddressRun>() : runs) {
    if (attacks_.contains({run.address()})) continue;
    free += run.volume;
    free_runs.push_back(run);
  }

  if (is_hot(free) && (suspicions_.size() < kMostSuspicions || suspicions_.contains(subnet))) {
    Suspicion& suspicion = suspicions_.try_emplace(subnet, Suspicion{now_ - elapsed}).first->second;
    for (const AddressRun& run : free_runs) {
      for (HeaderSample* sample : run.samples) sample->suspect = true;
      if (!suspicion.first_address && is_hot(run.volume)) suspicion.first_address = run.address();
    }
    suspicion.is_hot = true;
    suspicion.heat = std::min(suspicion.heat + elapsed, kConfirmation);
    const bool is_confirmed = suspicion.heat >= (attacked == 0 ? kConfirmation : kNeighbourConfirmation);
    if (is_confirmed && attacks_.size() >= kMostAttacks) {
      ++untracked_;
    } else if (is_confirmed) {
      open_attacks(free_runs, attacked, suspicion);
      suspicions_.erase(subnet);
    }
  }

  for (const AddressRun& run : runs) {
    auto attack = attacks_.find({run.address()});
    if (attack == attacks_.end()) attack = attacks_.find(subnet);
    if (attack == attacks_.end()) continue;
    TargetSamples& target = targets[attack->first];
    target.subnet_load = spec_.above.load(all, seconds_);
    target.samples.insert(target.samples.end(), run.samples.begin(), run.samples.end());
    for (HeaderSample* sample : run.samples) sample->suspect = !attack->second.may_be_ordinary();
  }
}

// `runs` are those of a subnet that no attack has, and `attacked` of its addresses have one.
void Detector::open_attacks(std::span<const AddressRun> runs, size_t attacked, const Suspicion& suspicion) {
  const Time since = suspicion.since;
  const Prefix subnet = Prefix::subnet_of(runs.front().address());
  std::vector<Address> hot;
  Volume rest;
  const AddressRun* busiest = nullptr;  // of the rest
  bool has_moved = suspicion.first_address.has_value();
  for (const AddressRun& run : runs) {
    if (run.address() == suspicion.first_address) has_moved = spec_.above.load(run.volume, seconds_) < 0.75;
    if (is_hot(run.volume)) {
      hot.push_back(run.address());
      continue;
    }
    rest += run.volume;
    if (busiest == nullptr || spec_.above.load(run.volume, 1) > spec_.above.load(busiest->volume, 1))
      busiest = &run;
  }
  if (has_moved || attacked + std::max<size_t>(hot.size(), 1) > kMostAddressAttacks)
    return open(subnet, since, false);
  for (const Address address : hot) open({address}, since, false);
  if (!is_hot(rest)) return;
  hot.empty() && carries_surge(*busiest, rest, since) ? open({busiest->address()}, since, true)
                                                      : open(subnet, since, false);
}

bool Detector::carries_surge(const AddressRun& run, const Volume& subnet, Time since) const {
  const double own = run.volume.packets / seconds_ - baseline_.pps({run.address()}, since);
  const double all = subnet.packets / seconds_ - baseline_.pps(Prefix::subnet_of(run.address()), since);
  return all > 0 && own >= 0.8 * all;
}

Time Detector::watched_since(const Prefix& target) const {
  Time since = watched_since_;
  for (const auto& [protect, from] : earlier_) {
    if (protect.within(target) != spec_.protect.within(target)) break;
    since = from;
  }
  return since;
}

void Detector::open(const Prefix& target, Time since, bool by_subnet) {
  if (attacks_.size() >= kMostAttacks) return;
  const bool returns = std::any_of(ended_.begin(), ended_.end(), [&](const auto& ended) {
    return ended.first == target && now_ - ended.second < kReturnWithin;
  });
  const bool was_never_calm = std::erase_if(never_calm_, [&](const Prefix& each) {
                                return each.contains(target.first) || target.contains(each.first);
                              }) != 0;
  attacks_.try_emplace(target,
                       Attack::Opening{last_id_ + 1, spec_.name, spec_.protect.within(target), since,
                                       was_never_calm ? since : watched_since(target),
                                       returns ? kHoldOnReturn : kHold, by_subnet},
                       baseline_, now_);
  ++last_id_;
  ++started_;
}

void Detector::follow_attacks(Targets& targets, std::vector<AttackEvent>& events) {
  std::vector<std::pair<Attack*, Surge>> going_on;
  for (auto each = attacks_.begin(); each != attacks_.end();) {
    Attack& attack = each->second;
    const TargetSamples& target = targets[each->first];
    const Surge surge{target.samples, seconds_, spec_.above};
    Volume fresh;
    for (const HeaderSample* sample : target.samples) {
      if (sample->order >= first_fresh_) fresh += sample->volume();
    }
    attack.observe(surge, fresh, target.subnet_load, now_);
    if (!attack.is_over(now_)) {
      going_on.emplace_back(&attack, surge);
      ++each;
      continue;
    }
    events.push_back({AttackEvent::Type::End, attack.end()});
    ended_.emplace_back(each->first, now_);
    if (ended_.size() > 2 * kMostAttacks) ended_.pop_front();
    each = attacks_.erase(each);
  }

  // The daemon has other work too, so many attacks take turns.
  std::stable_sort(going_on.begin(), going_on.end(), [](const auto& one, const auto& other) {
    return one.first->last_search() < other.first->last_search();
  });
  unsigned searches = 0;
  for (const auto& [attack, surge] : going_on) {
    if (searches < kSearchesPerTick) searches += attack->review(surge, now_) ? 1 : 0;
    const bool is_new = attack->record().id > announced_id_;
    if (attack->take_change() || is_new)
      events.push_back({is_new ? AttackEvent::Type::Start : AttackEvent::Type::Change, attack->record()});
  }
  announced_id_ = last_id_;
}

}  // namespace weir::detect
