#pragma once

#include <map>
#include <memory>
#include <span>

#include "weir/modules/balancer/spec.h"

namespace weir::balance {

struct Share {
  Address address;
  uint32_t weight = 1;  // not zero
  auto operator<=>(const Share&) const = default;
};

// Maglev's lookup table (Eisenbud et al., NSDI 2016), with weights. It depends only on its size and the
// shares, and must stay the same from release to release, or a fleet could not be upgraded machine by
// machine. It never changes, so any thread may use it.
class Maglev {
 public:
  // `shares` is sorted and not empty, and `size` is a prime.
  Maglev(std::span<const Share> shares, uint32_t size);

  // Places in `shares`.
  uint16_t pick(uint64_t hash) const noexcept { return slots_[(hash >> 32) * slots_.size() >> 32]; }
  std::span<const uint16_t> slots() const { return slots_; }

  uint32_t slots_of(size_t share) const { return quotas_[share]; }
  uint64_t fingerprint() const { return fingerprint_; }

 private:
  std::vector<uint16_t> slots_;
  std::vector<uint32_t> quotas_;
  uint64_t fingerprint_ = 0;
};

// Lets services with the same backends share a table. Writer thread only.
class MaglevCache {
 public:
  std::shared_ptr<const Maglev> get(const std::vector<Share>& shares, uint32_t size);

 private:
  std::map<std::pair<uint32_t, std::vector<Share>>, std::weak_ptr<const Maglev>> tables_;
};

}  // namespace weir::balance
