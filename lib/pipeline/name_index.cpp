#include "weir/pipeline/name_index.h"

#include <utility>

#include "weir/base/keyed_hash.h"

namespace weir {

uint32_t NameIndex::hash(std::string_view name) {
  // Names are often made from an attacker's addresses.
  static const KeyedHash keyed;
  return static_cast<uint32_t>(keyed(name));
}

void NameIndex::insert(uint32_t hash, RuleId id) noexcept {
  uint32_t at = hash & mask_;
  while (slots()[at].id_plus_one != 0) at = (at + 1) & mask_;
  slots()[at] = {hash, id + 1};
}

void NameIndex::erase(uint32_t hash, RuleId id) noexcept {
  Slot* const slot = slots();
  uint32_t hole = hash & mask_;
  while (slot[hole].id_plus_one != id + 1) hole = (hole + 1) & mask_;
  // Pull back each later slot that the hole would cut off from its home.
  for (uint32_t at = (hole + 1) & mask_; slot[at].id_plus_one != 0; at = (at + 1) & mask_) {
    if (((at - slot[at].hash) & mask_) < ((at - hole) & mask_)) continue;
    slot[hole] = slot[at];
    hole = at;
  }
  slot[hole] = {};
}

void NameIndex::resize(size_t slot_count) {
  const ZeroedBlock old = std::exchange(memory_, ZeroedBlock(slot_count * sizeof(Slot)));
  const size_t old_count = old.data() == nullptr ? 0 : size_t{mask_} + 1;
  mask_ = static_cast<uint32_t>(slot_count - 1);
  for (const Slot& slot : std::span(reinterpret_cast<const Slot*>(old.data()), old_count)) {
    if (slot.id_plus_one != 0) insert(slot.hash, slot.id_plus_one - 1);
  }
}

}  // namespace weir
