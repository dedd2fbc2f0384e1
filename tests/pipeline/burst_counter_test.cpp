#include "weir/pipeline/burst_counter.h"

#include <gtest/gtest.h>

#include <random>

namespace weir::test {
namespace {

// A capture may claim lengths whose sum needs more than 32 bits.
TEST(BurstCounter, CountsAnyChoiceOfPacketsExactly) {
  std::mt19937_64 random(1);
  const auto burst = std::make_unique<Burst>();
  for (unsigned round = 0; round < 2000; ++round) {
    burst->size = round % 2 == 0 ? kMaxBurst : 1 + random() % kMaxBurst;
    const unsigned shift = random() % 32;
    for (uint32_t& length : burst->key.word[kWordLength]) length = static_cast<uint32_t>(random()) >> shift;
    const PacketMask packets = burst->all() & (round % 5 == 0 ? ~PacketMask{0} : random());
    uint64_t bytes = 0;
    for (const unsigned i : Bits(packets)) bytes += burst->wire_length(i);

    BurstCounter tally;
    TrafficCounter counter;
    tally.begin(*burst);
    tally.count(counter, packets);
    ASSERT_EQ(counter.get().packets, std::popcount(packets));
    ASSERT_EQ(counter.get().bytes, bytes);
  }
}

}  // namespace
}  // namespace weir::test
