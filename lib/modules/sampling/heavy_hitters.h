#pragma once

#include <map>
#include <memory_resource>
#include <vector>

#include "weir/base/counter.h"
#include "weir/packet/match.h"

namespace weir::control {

// The heaviest keys of a stream, in fixed memory. When the table is full its lighter half is forgotten, and
// newcomers start from the weight at which that cut was made. So a count is never too high, and too low by at
// most error(), which stays under 1/1,024 of the whole. Belongs to one thread.
class HeavyHitters {
 public:
  static constexpr size_t kCapacity = 2048;

  struct Key {
    FieldValue value = 0;
    uint32_t kind = 0;  // such as an address's family, or a port's protocol
    auto operator<=>(const Key&) const = default;
  };
  using Weight = uint64_t Traffic::*;

  explicit HeavyHitters(Weight weight) : weight_(weight) {}

  void add(const Key& key, Traffic traffic);

  std::vector<std::pair<Key, Traffic>> heaviest(size_t most) const;
  uint64_t error() const { return cut_; }
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    Traffic seen;
    uint64_t head_start;
  };

  void forget_lighter_half();

  const Weight weight_;
  uint64_t cut_ = 0;
  std::pmr::unsynchronized_pool_resource memory_;
  std::pmr::map<Key, Entry> entries_{&memory_};  // a tree, since the sender chooses the keys
};

}  // namespace weir::control
