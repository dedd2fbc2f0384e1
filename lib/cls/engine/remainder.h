#pragma once

#include <map>

#include "weir/cls/engine/vectors.h"

namespace weir::engine {

// A member as the scan reads it.
struct ScanRow {
  struct Test {
    uint32_t word;
    uint32_t value;
    uint32_t mask;
  };
  std::vector<Test> tests;
  bool has_range;  // on the ports, beyond what the tests say
  uint32_t low;
  uint32_t high;
  Answer answer;
};

// Some bit vectors, and which of their members are still there.
struct LiveVectors {
  explicit LiveVectors(VectorsPtr built);

  VectorsPtr vectors;
  std::vector<BitRow> live;  // by block
  size_t size = 0;
};

// The rules of an index that are in no hash table. Up to a few plain ones lie loose, and are scanned. The
// others are in bit vectors, which cannot take a rule once built: a deletion clears its bit, and additions
// get small vectors of their own, which are merged as they grow.
//
// The writer changes a copy, and workers read it only once it is settled and published.
class Remainder {
 public:
  static constexpr size_t kMostScanned = 16;
  using Loose = std::multimap<Order, MemberPtr>;

  void add(MemberPtr member);
  void erase(RuleId rule, Order order);  // all its members, if it has any

  // Makes what was added fit for lookups. Returns the bytes of the vectors that it has let go of.
  size_t settle();
  bool is_settled() const { return is_settled_; }

  // In place of a long settle: another thread builds what was loose, and the vectors come back later.
  Loose lend_loose();
  void adopt(const std::vector<VectorsPtr>& built);

  size_t size() const { return size_; }
  const std::vector<ScanRow>& scan_rows() const { return scan_rows_; }  // the winner last
  const std::vector<LiveVectors>& vectors() const { return vectors_; }
  std::vector<const Member*> in_vectors() const;

 private:
  Loose loose_;
  std::vector<ScanRow> scan_rows_;
  std::vector<LiveVectors> vectors_;
  size_t size_ = 0;
  bool is_settled_ = true;
  bool has_lent_ = false;
  std::vector<std::pair<RuleId, Order>> erased_since_lending_;
};

std::vector<MemberPtr> in_order(const Remainder::Loose& loose);

}  // namespace weir::engine
