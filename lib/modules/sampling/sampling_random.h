#pragma once

#include <cmath>
#include <cstdint>

namespace weir {

// Random choices for sampling, which counting would bias whenever traffic has a period. Belongs to one
// thread.
class SamplingRandom {
 public:
  explicit SamplingRandom(uint64_t seed) : state_(seed) {}

  // Of packets picked as one in `picked`, keeps so many that they are one in `wanted`.
  bool thin(uint32_t picked, uint32_t wanted) noexcept {
    return wanted <= picked || uint64_t{next()} * wanted < uint64_t{picked} << 32;
  }

  // How many packets go by before the next that is picked as one in `one_in`, which is above 1.
  uint64_t gap(uint32_t one_in) noexcept {
    if (one_in != gap_one_in_) {
      gap_one_in_ = one_in;
      gap_scale_ = 1 / std::log1p(-1.0 / one_in);
    }
    return static_cast<uint64_t>(std::log((next() + 0.5) * 0x1p-32) * gap_scale_);
  }

  uint64_t bits() noexcept {
    state_ += 0x9e3779b97f4a7c15;
    uint64_t mixed = (state_ ^ state_ >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

 private:
  uint32_t next() noexcept { return static_cast<uint32_t>(bits() >> 32); }

  uint64_t state_;
  uint32_t gap_one_in_ = 0;
  double gap_scale_ = 0;
};

}  // namespace weir
