#include "weir/modules/police/source_buckets.h"

#include "weir/base/prefetch.h"

namespace weir {
namespace {

constexpr unsigned kPlaces = 8;
constexpr uint32_t kLimitedBit = 1;
// How long a limited source keeps its place once its bucket is full again.
constexpr Ticks kProbation = kTicksPerSecond / 10;

}  // namespace

struct alignas(64) SourceBuckets::Group {
  TokenBucket buckets[kPlaces];
  uint32_t owners[kPlaces];  // 31 bits of the hash, and kLimitedBit
  TokenBucket shared;

  uint32_t owner(unsigned place) const { return __atomic_load_n(&owners[place], __ATOMIC_RELAXED); }
  void set_owner(unsigned place, uint32_t value) {
    __atomic_store_n(&owners[place], value, __ATOMIC_RELAXED);
  }

  bool is_limited(unsigned place, Ticks now) const {
    return (owner(place) & kLimitedBit) != 0 && buckets[place].full_at() + kProbation > now;
  }

  // kPlaces if all are being limited.
  unsigned least_owing(Ticks now) const {
    // With the place in the low bits, the search is a minimum and needs no branch.
    Ticks least = UINT64_MAX;
    for (unsigned place = 0; place < kPlaces; ++place) {
      const Ticks rank = (buckets[place].full_at() & ~Ticks{15}) | place;
      least = std::min(least, is_limited(place, now) ? UINT64_MAX : rank);
    }
    return std::min<unsigned>(least & 15, kPlaces);
  }
};

SourceBuckets::SourceBuckets(size_t sources)
    : groups_((sources + kPlaces - 1) / kPlaces), memory_(groups_ * sizeof(Group)) {
  static_assert(sizeof(Group) == size_t{16} * kPlaces);
}

SourceBuckets::Group& SourceBuckets::group_of(uint64_t located) const noexcept {
  return reinterpret_cast<Group*>(memory_.data())[(located >> 32) * groups_ >> 32];
}

uint64_t SourceBuckets::locate(uint64_t high, uint64_t low, bool ipv6) const noexcept {
  const uint64_t located = hash_(high, low, ipv6 ? 1 : 0);
  const Group& group = group_of(located);
  prefetch(group.buckets);
  prefetch(group.owners);
  return located;
}

bool SourceBuckets::take(uint64_t located, Ticks now, Ticks cost, Ticks depth) const noexcept {
  Group& group = group_of(located);
  const uint32_t source = static_cast<uint32_t>(located) & ~kLimitedBit;
  for (unsigned place = 0; place < kPlaces; ++place) {
    const uint32_t owner = group.owner(place);
    if ((owner & ~kLimitedBit) != source) continue;
    const bool was_limited = group.is_limited(place, now);
    const bool paid = group.buckets[place].take(now, cost, depth);
    const uint32_t marked = source | (was_limited || !paid ? kLimitedBit : 0);
    if (marked != owner) group.set_owner(place, marked);
    return paid;
  }
  const unsigned place = group.least_owing(now);
  if (place == kPlaces) return group.shared.take(now, cost, depth);
  group.buckets[place].reset(now + cost);
  group.set_owner(place, source);
  return true;
}

}  // namespace weir
