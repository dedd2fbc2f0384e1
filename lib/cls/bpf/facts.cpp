#include "weir/cls/bpf/facts.h"

namespace weir::bpf {

KnownBits Facts::bits(Place place, unsigned size) const {
  KnownBits known;
  for (const Byte& byte : bytes_) {
    const uint32_t index = byte.place.offset - place.offset;
    if (index >= size || byte.place.anchor != place.anchor) continue;
    known.value |= uint32_t{byte.value} << 8 * (size - 1 - index);
    known.mask |= uint32_t{byte.mask} << 8 * (size - 1 - index);
  }
  return known;
}

void Facts::learn_bits(Place place, unsigned size, KnownBits bits) {
  for (unsigned index = 0; index < size; ++index) {
    const unsigned shift = 8 * (size - 1 - index);
    const Byte learnt{place + index, static_cast<uint8_t>((bits.value & bits.mask) >> shift),
                      static_cast<uint8_t>(bits.mask >> shift)};
    if (learnt.mask == 0) continue;
    Byte* const known = std::find_if(bytes_.begin(), bytes_.end(),
                                     [&](const Byte& byte) { return byte.place == learnt.place; });
    if (known == bytes_.end()) {
      bytes_.add(learnt);
    } else {
      known->value |= learnt.value;
      known->mask |= learnt.mask;
    }
  }
}

Interval Facts::interval(Place place, unsigned size) const {
  const KnownBits known = bits(place, size);
  const Interval by_bits{known.value, known.value | (~known.mask & UINT32_MAX >> (32 - 8 * size))};
  for (const Range& range : ranges_) {
    if (range.place == place && range.size == size)
      return {std::max(by_bits.low, range.interval.low), std::min(by_bits.high, range.interval.high)};
  }
  return by_bits;
}

void Facts::learn_interval(Place place, unsigned size, Interval interval) {
  for (Range& range : ranges_) {
    if (range.place != place || range.size != size) continue;
    range.interval = {std::max(interval.low, range.interval.low),
                      std::min(interval.high, range.interval.high)};
    return;
  }
  ranges_.add({place, size, interval});
}

bool Facts::reaches(Place end) const {
  // An anchor only adds to an offset, so a frame that reaches N bytes behind one has at least N bytes.
  return std::any_of(ends_.begin(), ends_.end(), [&](const Place& known) {
    return known.offset >= end.offset && (known.anchor == end.anchor || end.anchor == Anchor{});
  });
}

void Facts::learn_reach(Place end) {
  for (Place& known : ends_) {
    if (known.anchor != end.anchor) continue;
    known.offset = std::max(known.offset, end.offset);
    return;
  }
  ends_.add(end);
}

bool Facts::implies(const Facts& other) const {
  const auto has_byte = [&](const Byte& byte) {
    const KnownBits known = bits(byte.place, 1);
    return (known.mask & byte.mask) == byte.mask && (known.value & byte.mask) == byte.value;
  };
  const auto has_range = [&](const Range& range) {
    const Interval known = interval(range.place, range.size);
    return known.low >= range.interval.low && known.high <= range.interval.high;
  };
  return std::all_of(other.ends_.begin(), other.ends_.end(), [&](Place end) { return reaches(end); }) &&
         std::all_of(other.ranges_.begin(), other.ranges_.end(), has_range) &&
         std::all_of(other.bytes_.begin(), other.bytes_.end(), has_byte);
}

}  // namespace weir::bpf
