#pragma once

#include <string_view>

#include "weir/base/prefetch.h"
#include "weir/base/zeroed_block.h"
#include "weir/cls/stage.h"

namespace weir {

// From the hash of a rule's name to its id. It is made for updates: eight bytes a slot, the slot can be
// prefetched, and undoing a change never allocates. Writer thread only.
class NameIndex {
 public:
  NameIndex() { resize(kFewestSlots); }

  static uint32_t hash(std::string_view name);

  void prefetch(uint32_t hash) const { weir::prefetch(&slots()[hash & mask_]); }

  // The first id under `hash` for which `is_wanted(id)`, or kNoRule.
  template <class IsWanted>
  RuleId find(uint32_t hash, IsWanted is_wanted) const {
    for (uint32_t at = hash & mask_; slots()[at].id_plus_one != 0; at = (at + 1) & mask_) {
      if (slots()[at].hash == hash && is_wanted(slots()[at].id_plus_one - 1))
        return slots()[at].id_plus_one - 1;
    }
    return kNoRule;
  }

  void reserve(size_t names) {
    if (names * 3 > size_t{mask_} * 2) resize(std::bit_ceil(names * 2));
  }
  void insert(uint32_t hash, RuleId id) noexcept;  // after reserve
  void erase(uint32_t hash, RuleId id) noexcept;

 private:
  static constexpr size_t kFewestSlots = 16;
  struct Slot {
    uint32_t hash;
    uint32_t id_plus_one;
  };

  Slot* slots() const { return reinterpret_cast<Slot*>(memory_.data()); }
  void resize(size_t slot_count);

  ZeroedBlock memory_;
  uint32_t mask_ = 0;
};

}  // namespace weir
