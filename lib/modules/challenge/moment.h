#pragma once

#include "weir/base/token_bucket.h"

namespace weir::challenge {

// One time in the units that the module's parts need.
struct Moment {
  explicit Moment(uint64_t nanoseconds) noexcept
      : ticks(nanoseconds * kTicksPerNanosecond),
        tenths(static_cast<uint32_t>(nanoseconds / 100'000'000)),
        seconds(tenths / 10) {}

  Ticks ticks;
  uint32_t tenths;
  uint32_t seconds;
};

}  // namespace weir::challenge
