#pragma once

#include <array>
#include <vector>

#include "weir/base/prefetch.h"
#include "weir/base/zeroed_block.h"
#include "weir/pipeline/rule_record.h"

namespace weir {

// Memory for one stage's records. Against malloc it saves a header on each, and puts them in huge pages. A
// freed record's memory waits for another of its size. Writer thread only.
class RecordPool {
 public:
  RuleRecord* make(const RuleSpec& spec, uint64_t sequence);
  void release(RuleRecord* record) noexcept;  // takes null too

 private:
  static constexpr size_t kStep = 16;
  static constexpr size_t kLargestPooled = 512;
  struct FreeBlock {
    FreeBlock* next;
  };

  void* allocate(size_t size);

  std::array<FreeBlock*, kLargestPooled / kStep + 1> free_{};
  std::vector<ZeroedBlock> slabs_;
  size_t slab_used_ = 0;
};

}  // namespace weir
