#include "weir/packet/columns.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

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

TEST(Columns, ComparisonsAndSumsAgreeWithALoop) {
  std::mt19937_64 random(1);
  for (unsigned round = 0; round < 500; ++round) {
    uint32_t column[kMaxBurst];
    for (uint32_t& entry : column) entry = (random() % 4) << round % 24;
    const uint32_t number = column[random() % kMaxBurst];
    const PacketMask packets = round < kMaxBurst ? PacketMask{1} << round : random();
    PacketMask same = 0;
    PacketMask above = 0;
    uint32_t sum = 0;
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      same |= PacketMask{column[i] == number} << i;
      above |= PacketMask{column[i] > number} << i;
      sum += (packets >> i & 1) != 0 ? column[i] : 0;
    }
    ASSERT_EQ(packets_with(column, number), same);
    ASSERT_EQ(packets_above(column, number), above);
    ASSERT_EQ(sum_of_entries(column, packets), sum);
  }
}

TEST(Columns, AFillTouchesTheChosenEntriesAlone) {
  std::mt19937_64 random(1);
  for (unsigned round = 0; round < 200; ++round) {
    const PacketMask packets = round < kMaxBurst ? PacketMask{1} << round : random();
    uint8_t column[kMaxBurst];
    std::iota(std::begin(column), std::end(column), 0);
    fill_entries(column, packets, uint8_t{200});
    for (unsigned i = 0; i < kMaxBurst; ++i) ASSERT_EQ(column[i], (packets >> i & 1) != 0 ? 200 : i);
  }
}

}  // namespace
}  // namespace weir::test
