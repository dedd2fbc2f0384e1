#pragma once

#include <vector>

#include "weir/modules/conntrack/clock.h"

namespace weir::conntrack {

// The tuples of recent first fragments, which later fragments borrow. Belongs to one worker: NICs spread
// fragments by their addresses, so those of one packet arrive on one queue.
class FirstFragments {
 public:
  // `hashed` is the keyed hash of `key`, a fragment_key.
  void remember(const Tuple& key, uint64_t hashed, const Tuple& tuple, Tick now) noexcept {
    places_[(hashed >> 32) % kPlaces] = {key, tuple, now + kLifetime};
  }
  const Tuple* recall(const Tuple& key, uint64_t hashed, Tick now) const noexcept {
    const Place& place = places_[(hashed >> 32) % kPlaces];
    return now < place.until && place.key == key ? &place.tuple : nullptr;
  }

 private:
  static constexpr size_t kPlaces = 4096;
  static constexpr Tick kLifetime = 2 * kTicksInSecond;
  struct Place {
    Tuple key;
    Tuple tuple;
    Tick until = 0;
  };
  std::vector<Place> places_ = std::vector<Place>(kPlaces);
};

}  // namespace weir::conntrack
