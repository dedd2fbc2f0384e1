// A token bucket for each source, in fixed memory.
//
// A source has a place among eight, chosen by a hash with a secret key. A newcomer takes the place of whoever
// owes least, which forgives that source little or nothing, and never that of one which is being limited. So
// a flood of new sources only displaces itself. If all eight are being limited, newcomers share a ninth
// bucket.
#pragma once

#include "weir/base/keyed_hash.h"
#include "weir/base/token_bucket.h"
#include "weir/base/zeroed_block.h"

namespace weir {

// Any number of threads may use it at once. Two that place sources at the same moment may forgive a packet.
class SourceBuckets {
 public:
  explicit SourceBuckets(size_t sources);

  // Also starts to fetch what take() will need.
  uint64_t locate(uint64_t high, uint64_t low, bool ipv6) const noexcept;

  bool take(uint64_t located, Ticks now, Ticks cost, Ticks depth) const noexcept;

 private:
  struct Group;
  Group& group_of(uint64_t located) const noexcept;

  size_t groups_;
  ZeroedBlock memory_;
  KeyedHash hash_;
};

}  // namespace weir
