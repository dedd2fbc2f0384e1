#include "weir/modules/detect/attack.h"

#include <fmt/core.h>

#include "weir/packet/burst.h"

namespace weir::detect {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostPastRules = 16;
// An attack goes on while its signatures match this much, so that one near the threshold does not flap.
constexpr double kLastingLoad = 0.25;

Rate rate_of(const Volume& volume, double seconds) {
  return {volume.packets / seconds, 8 * volume.bytes / seconds};
}
Rate higher(const Rate& one, const Rate& other) {
  return {std::max(one.pps, other.pps), std::max(one.bps, other.bps)};
}

double harm_of(std::vector<Signature> signatures, const Ordinary& ordinary) {
  std::erase_if(signatures, [](const Signature& signature) { return signature.challenges(); });
  return ordinary.share_of(signatures);
}

double packets_matching(std::span<const Signature> signatures, const Surge& surge) {
  double packets = 0;
  for (const HeaderSample* sample : surge.samples)
    packets += any_matches(signatures, sample->header) ? sample->weight : 0;
  return packets;
}

// Ever earlier times, from before which a baseline may be free of a flood that has crept up since.
std::vector<Time> earlier_times(Time oldest, Time latest) {
  const Time span = latest - oldest;
  std::vector<Time> times;
  for (const Time age : {Time(8s), Time(1min), Time(8min)}) {
    if (age < span / 3) times.push_back(latest - age);
  }
  for (const int part : {2, 5, 15, 50}) {
    if (span / part >= 3s) times.push_back(oldest + span / part);
  }
  return times;
}

}  // namespace

void Attack::Backoff::fail(Time now, Time longest) {
  pause = std::clamp<Time>(2 * pause, 10ms, longest);
  next = now + pause;
}

Attack::Attack(Opening opening, Baseline& baseline, Time now)
    : baseline_(baseline),
      parts_(std::move(opening.parts)),
      watched_since_(opening.watched_since),
      hold_(opening.hold),
      by_subnet_(opening.by_subnet),
      calm_until_(opening.start - 1s),
      was_calm_(calm_until_ > watched_since_),
      record_{.id = opening.id,
              .detector = std::string(opening.detector),
              .target = common_prefix(parts_),
              .start = opening.start},
      last_alive_(now) {
  baseline_.forget(record_.target, calm_until_);
}

Knowledge Attack::knowledge_of(const Ordinary& ordinary, Time before, Time now) const {
  constexpr size_t kLeastSubnetSamples = 10;
  const bool has_waited = now - watched_since_ >= kLongestLearning;
  const bool has_seen =
      ordinary.subnet_samples >= kLeastSubnetSamples && ordinary.all_samples >= kLeastLearnedSamples;
  // Of a target that was never calm, only the traffic of this attack can have been seen.
  if (has_seen && (has_waited || (was_calm_ && before - baseline_.oldest() >= kShortestLearning)) &&
      (was_calm_ || ordinary.pps > 0))
    return Knowledge::Enough;
  return has_waited && was_calm_ ? Knowledge::Little : Knowledge::None;
}

void Attack::recall(Time now) {
  const Time before = was_calm_ ? calm_until_ : now;
  ordinary_ = baseline_.recall(record_.target, before);
  knowledge_ = knowledge_of(ordinary_, before, now);
  record_.is_learning = knowledge_ == Knowledge::None;
  const Time learned_at = watched_since_ + kLongestLearning;
  recall_at_ = record_.is_learning && now < learned_at ? learned_at : was_calm_ ? Time::max() : now + 1min;
  present_ = past_ = {};
}

void Attack::observe(const Surge& surge, const Volume& fresh, double subnet_load, Time now) {
  Volume all;
  Volume dropped;
  Volume uncovered;
  std::vector<Volume> matched(held_.size());
  for (const HeaderSample* sample : surge.samples) {
    const Volume volume = sample->volume();
    all += volume;
    if (sample->dropped) dropped += volume;
    // The newest first, so that one which a broader one has replaced falls idle.
    size_t place = held_.size();
    while (place > 0 && !held_[place - 1].signature.matches(sample->header)) --place;
    (place > 0 ? matched[place - 1] : uncovered) += volume;
  }
  const auto load = [&](const Volume& volume) { return surge.above.load(volume, surge.seconds); };
  record_.rate = rate_of(all, surge.seconds);
  record_.peak = higher(record_.peak, record_.rate);
  record_.dropped = rate_of(dropped, surge.seconds);
  uncovered_load_ = load(uncovered);
  record_.has_remainder = uncovered_load_ >= 1;

  double busy_load = 0;
  for (size_t place = held_.size(); place-- > 0;) {
    Held& held = held_[place];
    AttackRule& rule = record_.rules[place];
    const Volume& volume = matched[place];
    const double usual = rule.ordinary_share * std::max(uncovered.packets, ordinary_.pps * surge.seconds);
    held.is_busy =
        volume.samples >= 4 && load(volume) >= 0.01 && volume.packets >= (rule.challenges ? 1.4 : 3) * usual;
    if (held.is_busy) {
      held.last_busy = now;
      busy_load += load(volume) * (1 - usual / volume.packets);
    } else if (now - held.last_busy >= hold_) {
      release(place);
    }
  }
  if (load(all) >= 1 || busy_load >= kLastingLoad || (by_subnet_ && subnet_load >= 1)) {
    // At first, the window stands in for the time that it took to be sure.
    const double windows = in_seconds(now - record_.start) / surge.seconds;
    record_.total += last_alive_ == now ? Volume{all.packets * windows, all.bytes * windows} : fresh;
    last_alive_ = now;
  }
}

std::vector<Signature> Attack::busy_signatures() const {
  std::vector<Signature> busy;
  for (const Held& held : held_) {
    if (held.is_busy) busy.push_back(held.signature);
  }
  return busy;
}

unsigned Attack::broad_kinds() const {
  unsigned kinds = 0;
  for (unsigned kind = 0; kind < kKinds; ++kind) kinds |= found_by_kind_[kind] >= 2 ? 1U << kind : 0;
  return kinds;
}

bool Attack::review(const Surge& surge, Time now) {
  if (last_alive_ != now) return false;
  bool worked = now >= recall_at_;
  if (worked) recall(now);
  const uint64_t before = adoptions_;
  worked |= search_present(surge, now);
  if (adoptions_ == before) worked |= search_past(surge, now);
  if (adoptions_ == before && !worked) worked = simplify(surge, now);
  if (worked) last_search_ = now;
  return worked;
}

bool Attack::search_present(const Surge& surge, Time now) {
  if (now < present_.next && uncovered_load_ < 1.2 * load_at_failure_ + 0.1) return false;
  const std::vector<Signature> busy = busy_signatures();
  Findings findings = find_signatures(surge, {ordinary_, knowledge_, busy, broad_kinds()});
  if (findings.signatures.empty() && findings.searched) {
    present_.fail(now, 1600ms);
    load_at_failure_ = uncovered_load_;
  } else {
    present_ = {};
  }
  adopt(std::move(findings.signatures), now);
  return findings.searched;
}

// A flood that stayed under the threshold for a while has got into the baseline, where it shields itself. So
// a surge that nothing explains is also held against older traffic, as if it had come all at once.
bool Attack::search_past(const Surge& surge, Time now) {
  if (now < past_.next || knowledge_ == Knowledge::None) return false;
  const std::vector<Signature> busy = busy_signatures();
  if (!busy.empty() && uncovered_load_ < 0.9 &&
      (uncovered_load_ < kLastingLoad || harm_of(busy, ordinary_) < kMostHarm / 4))
    return false;
  past_.pause = std::max<Time>(past_.pause, 200ms);
  past_.fail(now, 6400ms);

  for (const Time before : earlier_times(baseline_.oldest(), was_calm_ ? calm_until_ : now)) {
    const Ordinary earlier = baseline_.recall(record_.target, before);
    Knowledge knowledge = knowledge_of(earlier, before, now);
    // What has been there for so long is more likely a new service.
    if (calm_until_ - before > 10min) knowledge = std::min(knowledge, Knowledge::Little);
    Findings findings = find_signatures(surge, {earlier, knowledge, busy, broad_kinds(), true});
    if (findings.signatures.empty()) continue;
    std::vector<Signature> all = busy;
    all.insert(all.end(), findings.signatures.begin(), findings.signatures.end());
    baseline_.forget(record_.target, before, all);
    recall(now);
    knowledge_ = std::min(knowledge_, knowledge);
    adopt(std::move(findings.signatures), now);
    break;
  }
  return true;
}

// Signatures that were found one by one may do as fewer.
bool Attack::simplify(const Surge& surge, Time now) {
  const std::vector<Signature> busy = busy_signatures();
  if (now < simpler_.next || busy.empty() || (busy.size() == 1 && knowledge_ == Knowledge::Enough))
    return false;
  simpler_.fail(now, 30s);
  Findings findings = find_signatures(surge, {ordinary_, knowledge_, {}, broad_kinds()});
  const size_t count = findings.signatures.size();
  const double covered = packets_matching(findings.signatures, surge) / packets_matching(busy, surge);
  if (count == 0 || count > busy.size() || covered < (count < busy.size() ? 0.998 : 1.003)) return true;
  for (size_t place = held_.size(); place-- > 0;) {
    if (held_[place].is_busy && std::ranges::count(findings.signatures, held_[place].signature) == 0)
      release(place);
  }
  const auto found_by_kind = found_by_kind_;
  adopt(std::move(findings.signatures), now);
  found_by_kind_ = found_by_kind;
  return true;
}

void Attack::adopt(std::vector<Signature> found, Time now) {
  if (found.empty()) return;
  ++adoptions_;
  // By then, the window has nothing from before the change.
  simpler_ = {now + 1s, 1s};
  unsigned kinds = 0;
  for (Signature& signature : found) {
    const auto known = std::find_if(held_.begin(), held_.end(),
                                    [&](const Held& held) { return held.signature == signature; });
    if (known != held_.end()) {
      *known = {std::move(signature), now};
      continue;
    }
    kinds |= 1U << static_cast<unsigned>(signature.kind);
    AttackRule rule{.match = signature.match(parts_),
                    .challenges = signature.challenges(),
                    .ordinary_share = ordinary_.share_of({&signature, 1})};
    // After its content, so that a rule of this name from an applied listing is the same rule.
    rule.name = fmt::format("{}-{}-{:08x}", record_.detector, record_.target.text(),
                            static_cast<uint32_t>(std::hash<Bytes>()(rule.match)));
    held_.reserve(held_.size() + 1);
    record_.rules.push_back(std::move(rule));
    held_.push_back({std::move(signature), now});
    has_changed_ = true;
  }
  for (const unsigned kind : Bits(kinds)) ++found_by_kind_[kind];

  // Idle ones make room, the longest idle first.
  for (;;) {
    std::vector<Signature> all;
    for (const Held& held : held_) all.push_back(held.signature);
    const auto idlest = std::min_element(held_.begin(), held_.end(), [](const Held& one, const Held& other) {
      return one.last_busy < other.last_busy;
    });
    if (idlest->is_busy || (all.size() <= kMostSignatures && harm_of(all, ordinary_) <= kMostHarm)) return;
    release(idlest - held_.begin());
  }
}

void Attack::release(size_t place) {
  const auto rule = record_.rules.begin() + static_cast<ptrdiff_t>(place);
  std::erase_if(past_rules_, [&](const AttackRule& past) { return past.name == rule->name; });
  past_rules_.push_back(*rule);
  if (past_rules_.size() > kMostPastRules) past_rules_.erase(past_rules_.begin());
  record_.rules.erase(rule);
  held_.erase(held_.begin() + static_cast<ptrdiff_t>(place));
  has_changed_ = true;
}

AttackRecord Attack::end() {
  // It has ended, so it was not what the target always gets.
  if (!was_calm_) baseline_.forget(record_.target, record_.start);
  while (!held_.empty()) release(0);
  AttackRecord last = record_;
  last.rules = past_rules_;
  last.end = last_alive_;
  last.rate = last.dropped = {};
  last.has_remainder = false;
  return last;
}

}  // namespace weir::detect
