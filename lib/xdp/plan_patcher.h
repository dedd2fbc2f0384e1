// Changes the ranks of some addresses in a plan that packets are reading, so that a ban needs no new plan.
#pragma once

#include <map>

#include "weir/xdp/plan_image.h"

namespace weir {

// Where user space has a plan's pages.
struct PlanPages {
  weir_page& first;
  char* further;

  // `offset` counts bytes from the plan's start.
  template <class Item>
  Item& at(size_t offset) const {
    return *reinterpret_cast<Item*>(offset < WEIR_PAGE_BYTES ? reinterpret_cast<char*>(first.bytes) + offset
                                                             : further + (offset - WEIR_PAGE_BYTES));
  }
};

// A single address takes a cell of the hash table. For anything else, the steps that an index entry leads to
// are copied, with the change, to spare ones. Neither is ever freed, so no reader can meet one half written.
// Belongs to one thread.
class PlanPatcher {
 public:
  PlanPatcher(PlanPages pages, std::span<GroupSpare> spare) : pages_(pages), spare_(spare) {}

  // Writes only what no packet reads yet. Returns false if there is no room, or it would take too long; the
  // plan must then get no more patches.
  bool prepare(const RankPatch& patch);

  // Each address changes in one store.
  void publish() const noexcept;

 private:
  template <class Format>
  class Table;

  const PlanPages pages_;
  const std::span<GroupSpare> spare_;
  size_t work_left_ = size_t{1} << 18;
  // The stores to make.
  std::map<uint32_t*, uint32_t> ranks_;
  std::map<weir_index*, weir_index> entries_;
};

}  // namespace weir
