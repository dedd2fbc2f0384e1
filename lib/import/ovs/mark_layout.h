#pragma once

#include "weir/import/ovs/bridge.h"

namespace weir::ovs {

// Packs a bridge's registers into weir's one mark. A bit takes room only if some flow sets it and some flow
// matches on it, and it keeps its position if that is free.
class MarkLayout {
 public:
  // Throws InputError if they need more than the mark's 32 bits.
  explicit MarkLayout(const Bridge& bridge);

  // Nothing if it asks for a bit that no flow sets.
  std::optional<Masked> to_match(Slot slot, Masked bits) const;
  Masked to_write(Slot slot, Masked bits) const;

  // For people: a line for each register that has bits in the mark.
  std::vector<std::string> describe() const;

 private:
  void give_room(Slot slot, Masked read, Position at);

  std::map<Slot, FieldValue> ever_set_;
  std::map<std::pair<Slot, unsigned>, unsigned> places_;
  uint32_t taken_ = 0;
};

// Whether the match takes frames without a VLAN tag, but not all with one.
bool needs_lack_of_tag(const Values& match);

}  // namespace weir::ovs
