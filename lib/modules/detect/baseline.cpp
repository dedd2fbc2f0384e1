#include "weir/modules/detect/baseline.h"

#include <numeric>

namespace weir::detect {
namespace {

constexpr Time kShortestEpoch{2000};
constexpr unsigned kTopEpochLevel = 8;
constexpr size_t kEpochsPerLevel = 3;
constexpr size_t kEpochSamples = 8192;
constexpr size_t kRecalledSamples = 4096;
// With this many samples of its own, a target needs nobody else's.
constexpr double kEnoughOwnSamples = 500;

// Appends at most `most` of `from`, evenly picked, with shares that add up to `total`.
void append_scaled(std::vector<Ordinary::Packet>& to, std::span<const Ordinary::Packet> from, size_t most,
                   double total) {
  const size_t start = to.size();
  const size_t count = total > 0 ? std::min(from.size(), most) : 0;
  double sum = 0;
  for (size_t i = 0; i < count; ++i) sum += to.emplace_back(from[i * from.size() / count]).share;
  for (Ordinary::Packet& packet : std::span(to).subspan(start))
    packet.share = static_cast<float>(packet.share * total / sum);
}

}  // namespace

double Ordinary::share_of(std::span<const Signature> signatures) const {
  double sum = 0;
  for (const Packet& packet : packets) sum += any_matches(signatures, packet.header) ? packet.share : 0;
  return sum;
}

double Baseline::Epoch::seconds() const { return in_seconds(std::max(end - begin, kShortestEpoch)); }

std::span<const Baseline::Kept> Baseline::Epoch::before(Time time) const {
  return {kept.begin(), std::partition_point(kept.begin(), kept.end(), [&](const Kept& each) {
            return begin + Time(each.time) < time;
          })};
}

Baseline::Baseline(std::span<const Saved> saved, Time now)
    : Baseline(saved.empty() ? now : now - saved.front().age) {
  const auto advance_to = [this](Time time) {
    while (time - epochs_.back().begin >= kShortestEpoch) advance(epochs_.back().begin + kShortestEpoch);
  };
  for (const Saved& each : saved) {
    advance_to(now - each.age);
    learn({.destination = each.destination, .header = each.header, .weight = each.packets}, now - each.age);
  }
  advance_to(now);
}

std::vector<Baseline::Saved> Baseline::save(size_t most, Time now) const {
  const size_t stride = 1 + size() / most;
  std::vector<Saved> saved;
  size_t seen = 0;
  for (const Epoch& epoch : epochs_) {
    for (const Kept& kept : epoch.kept) {
      if (seen++ % stride != 0) continue;
      saved.push_back({kept.destination, kept.header, kept.packets * static_cast<float>(stride),
                       now - epoch.begin - Time(kept.time)});
    }
  }
  return saved;
}

void Baseline::learn(const HeaderSample& sample, Time time) {
  Epoch& epoch = epochs_.back();
  const auto offset =
      static_cast<uint32_t>(std::clamp<Time::rep>((time - epoch.begin).count(), 0, INT32_MAX / 2));
  epoch.kept.push_back({sample.destination, sample.header, sample.weight, offset});
}

void Baseline::advance(Time now) {
  Epoch& open = epochs_.back();
  open.end = now;
  if (now - open.begin < kShortestEpoch && open.kept.size() < 16 * kEpochSamples) return;
  thin(open);
  epochs_.push_back({now, now});
  merge_old_epochs();
}

// Half of the room goes to the addresses by their traffic and half in equal parts, so that a quiet one is
// still known beside busy ones, and a busy one among many quiet ones.
void Baseline::thin(Epoch& epoch) {
  constexpr unsigned kBucketBits = 12;
  if (epoch.kept.size() <= kEpochSamples) return epoch.kept.shrink_to_fit();
  const uint64_t factor = random_.bits() | 1;
  const auto bucket = [&](const Kept& kept) {
    return (static_cast<uint64_t>(kept.destination) +
            static_cast<uint64_t>(kept.destination >> 64) * factor) *
               factor >>
           (64 - kBucketBits);
  };
  std::vector<uint32_t> counts(size_t{1} << kBucketBits);
  for (const Kept& kept : epoch.kept) ++counts[bucket(kept)];

  std::vector<uint32_t> rising = counts;
  std::sort(rising.begin(), rising.end());
  size_t room = kEpochSamples / 2;
  size_t buckets = rising.size();
  for (auto count = rising.begin(); *count * buckets <= room; ++count, --buckets) room -= *count;
  const size_t equal_part = room / buckets;

  std::vector<Kept> left;
  left.reserve(kEpochSamples + kEpochSamples / 16);
  for (Kept& kept : epoch.kept) {
    const uint32_t count = counts[bucket(kept)];
    const auto quota = static_cast<uint32_t>(equal_part + count * (kEpochSamples / 2) / epoch.kept.size());
    if (!random_.thin(quota, count)) continue;
    kept.packets *= std::max(1.0F, static_cast<float>(count) / static_cast<float>(quota));
    left.push_back(kept);
  }
  epoch.kept = std::move(left);
}

void Baseline::merge_old_epochs() {
  constexpr Time kLongestSpan = std::chrono::hours(24);
  for (unsigned level = 0; level <= kTopEpochLevel; ++level) {
    const auto is_level = [&](const Epoch& epoch) { return epoch.level == level; };
    if (static_cast<size_t>(std::count_if(epochs_.begin(), epochs_.end() - 1, is_level)) <=
        kEpochsPerLevel + (level == kTopEpochLevel ? 1 : 0))
      return;
    const auto older = std::find_if(epochs_.begin(), epochs_.end(), is_level);
    const auto newer = older + 1;
    if (level == kTopEpochLevel || newer->end - older->begin > kLongestSpan) {
      epochs_.erase(older);
      return;
    }
    for (Kept kept : newer->kept) {
      kept.time += static_cast<uint32_t>((newer->begin - older->begin).count());
      older->kept.push_back(kept);
    }
    older->end = newer->end;
    ++older->level;
    thin(*older);
    epochs_.erase(newer);
  }
}

void Baseline::forget(const Prefix& target, Time from, std::span<const Signature> only) {
  for (Epoch& epoch : epochs_) {
    if (epoch.end < from) continue;
    std::erase_if(epoch.kept, [&](const Kept& kept) {
      return epoch.begin + Time(kept.time) >= from && target.contains(kept.destination) &&
             (only.empty() || any_matches(only, kept.header));
    });
  }
}

// Every epoch counts alike, and so the last minutes count as much as the hour before them. Those without the
// target are left out: it may have been under attack.
double Baseline::pps(const Prefix& target, Time before) const {
  const Address last = target.last();
  double rates = 0;
  double epochs = 0;
  for (const Epoch& epoch : epochs_) {
    double packets = 0;
    for (const Kept& kept : epoch.before(before))
      packets += kept.destination >= target.first && kept.destination <= last ? kept.packets : 0;
    if (packets == 0) continue;
    rates += packets / epoch.seconds();
    epochs += in_seconds(std::min(before, epoch.end) - epoch.begin) / epoch.seconds();
  }
  return epochs > 0 ? rates / epochs : 0;
}

Ordinary Baseline::recall(const Prefix& target, Time before) const {
  const Prefix subnet = Prefix::subnet_of(target.first);
  const Address last = target.last();
  const Address subnet_last = subnet.last();
  Ordinary ordinary{.pps = pps(target, before)};
  std::vector<Ordinary::Packet> own;
  std::vector<Ordinary::Packet> others[2];  // of the other family, and of the same
  for (const Epoch& epoch : epochs_) {
    const auto seconds = static_cast<float>(epoch.seconds());
    for (const Kept& kept : epoch.before(before)) {
      ++ordinary.all_samples;
      ordinary.subnet_samples += kept.destination >= subnet.first && kept.destination <= subnet_last ? 1 : 0;
      const bool is_own = kept.destination >= target.first && kept.destination <= last;
      (is_own ? own : others[is_ipv4(kept.destination) == is_ipv4(target.first) ? 1 : 0])
          .push_back({kept.header, kept.packets / seconds});
    }
  }
  std::vector<Header> headers;
  for (const Ordinary::Packet& packet : own) headers.push_back(packet.header);
  ordinary.services = find_services(headers);

  const std::vector<Ordinary::Packet>& neighbours =
      others[others[1].size() >= std::min<size_t>(others[0].size(), 200) ? 1 : 0];
  const double lack = std::max(0.0, 1 - static_cast<double>(own.size()) / kEnoughOwnSamples);
  const double borrowed = neighbours.empty() ? 0 : lack * lack;
  append_scaled(ordinary.packets, own, kRecalledSamples, 1 - borrowed);
  append_scaled(ordinary.packets, neighbours, kRecalledSamples - ordinary.packets.size(), borrowed);
  for (const Ordinary::Packet& packet : ordinary.packets) ordinary.grain += packet.share * packet.share;
  return ordinary;
}

size_t Baseline::size() const {
  return std::accumulate(epochs_.begin(), epochs_.end(), size_t{0},
                         [](size_t sum, const Epoch& epoch) { return sum + epoch.kept.size(); });
}

}  // namespace weir::detect
