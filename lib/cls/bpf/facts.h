// What is known of a frame at some point in a classic program.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace weir::bpf {

// What an offset counts from: the start of the data, plus up to two lengths that the frame gives itself.
struct Anchor {
  static constexpr uint16_t kUnused = 0xffff;

  uint16_t ip_length_at = kUnused;   // adds four times the low half of the byte here
  uint16_t tcp_length_at = kUnused;  // and four times the high half of the byte this far behind that

  bool operator==(const Anchor&) const = default;
};

struct Place {
  Anchor anchor;
  uint32_t offset = 0;

  Place operator+(uint32_t bytes) const { return {anchor, offset + bytes}; }
  bool operator==(const Place&) const = default;
};

struct KnownBits {
  uint32_t value = 0;  // zero outside the mask
  uint32_t mask = 0;
};

struct Interval {
  uint32_t low = 0;
  uint32_t high = UINT32_MAX;
};

// A list that drops what it has no room for.
template <class T, size_t Capacity>
class ShortList {
 public:
  const T* begin() const { return items_.data(); }
  const T* end() const { return items_.data() + size_; }
  T* begin() { return items_.data(); }
  T* end() { return items_.data() + size_; }
  void add(const T& item) {
    if (size_ < Capacity) items_[size_++] = item;
  }

 private:
  std::array<T, Capacity> items_;
  size_t size_ = 0;
};

// All of the facts hold at once. Forgetting one is always safe, since the rest then describe more frames.
// Numbers are big-endian, of 1, 2 or 4 bytes.
class Facts {
 public:
  struct Byte {
    Place place;
    uint8_t value;
    uint8_t mask;
  };

  KnownBits bits(Place place, unsigned size) const;
  // They must agree with those that are known.
  void learn_bits(Place place, unsigned size, KnownBits bits);

  Interval interval(Place place, unsigned size) const;
  void learn_interval(Place place, unsigned size, Interval interval);

  // Whether the frame is known to have every byte before `end`.
  bool reaches(Place end) const;
  void learn_reach(Place end);

  // False when in doubt.
  bool implies(const Facts& other) const;

  const auto& bytes() const { return bytes_; }

 private:
  struct Range {
    Place place;
    unsigned size;
    Interval interval;
  };

  ShortList<Byte, 64> bytes_;
  ShortList<Range, 4> ranges_;
  ShortList<Place, 4> ends_;
};

}  // namespace weir::bpf
