#include "weir/packet/columns.h"

#include <gtest/gtest.h>

#include <numeric>

namespace weir::test {
namespace {

TEST(Columns, SumsAreExactWhateverTheirSize) {
  for (const uint32_t first : {64U, UINT32_MAX / kMaxBurst - kMaxBurst, UINT32_MAX / kMaxBurst, 1U << 31}) {
    uint32_t column[kMaxBurst];
    std::iota(std::begin(column), std::end(column), first);
    for (unsigned size = 0; size <= kMaxBurst; ++size)
      EXPECT_EQ(sum_of(column, size), std::accumulate(column, column + size, uint64_t{0}));
  }
}

}  // namespace
}  // namespace weir::test
