#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "weir/modules/conntrack/clock.h"

namespace weir::conntrack {

// The tuples of recent first fragments, which later fragments borrow. Belongs to one worker: NICs spread
// fragments by their addresses, so those of one packet arrive on one queue.
class FirstFragments {
 public:
  // `hashed` is the keyed hash of `key`, a fragment_key.
  void remember(const Tuple& key, uint64_t hashed, const Tuple& tuple, Tick now) noexcept {
    const std::span<Place> set(&places_[first_place(hashed)], kWays);
    const auto same = std::ranges::find(set, key, &Place::key);
    *(same != set.end() ? same : std::ranges::min_element(set, {}, &Place::until)) = {key, tuple,
                                                                                      now + kLifetime};
  }
  const Tuple* recall(const Tuple& key, uint64_t hashed, Tick now) const noexcept {
    for (const Place& place : std::span(&places_[first_place(hashed)], kWays)) {
      if (now < place.until && place.key == key) return &place.tuple;
    }
    return nullptr;
  }

 private:
  static constexpr size_t kPlaces = 4096;
  static constexpr size_t kWays = 4;  // so that two packets in flight do not displace each other by chance
  static size_t first_place(uint64_t hashed) noexcept { return (hashed >> 32) % (kPlaces / kWays) * kWays; }
  static constexpr Tick kLifetime = 2 * kTicksInSecond;
  struct Place {
    Tuple key;
    Tuple tuple;
    Tick until = 0;
  };
  std::vector<Place> places_ = std::vector<Place>(kPlaces);
};

}  // namespace weir::conntrack
