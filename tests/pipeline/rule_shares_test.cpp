#include "weir/pipeline/rule_shares.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "weir/pipeline/rule_hits.h"

namespace weir::test {
namespace {

TEST(RuleShares, WithTheScatteredPacketsTheyCountEachMatchOnce) {
  std::mt19937_64 random(1);
  constexpr RuleId kRules = 3 * RuleCounters::kFirstSegment;
  RuleCounters counters;
  counters.cover(kRules);
  std::map<RuleId, Traffic> expected;
  unsigned mixed = 0;
  for (unsigned round = 0; round < 5000; ++round) {
    const unsigned common = 1 + random() % 12;
    const unsigned rare_in_64 = round % 3 == 0 ? 0 : random() % 65;
    const RuleId rare_limit = round % 2 == 0 ? kRules : RuleCounters::kFirstSegment + round % 4 / 2;
    RuleId rules[kMaxBurst];
    uint32_t lengths[kMaxBurst];
    const PacketMask packets = round % 5 < 3 ? ~PacketMask{0} : random() | 1;
    PacketMask matched = 0;
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      rules[i] = random() % 64 < rare_in_64 ? rare_limit - 1 - random() % 500 : random() % common;
      if (rules[i] == 1) rules[i] = kNoRule;
      lengths[i] = 60 + random() % 1400;
      if (rules[i] == kNoRule || (packets & just_packet(i)) == 0) continue;
      matched |= just_packet(i);
      expected[rules[i]] += {1, lengths[i]};
    }

    const RuleShares shares(rules, packets, round % 7 != 0);
    ASSERT_EQ(shares.matched(), matched);
    for (const auto& [rule, share] : shares.shares())
      counters[rule].add(std::popcount(share), sum_of_entries(lengths, share));
    RuleHits hits;
    hits.find(counters, rules, shares.scattered());
    hits.count(shares.scattered(), lengths);
    if (matched == 0) continue;
    const RuleId first = rules[*Bits(matched)];
    ASSERT_EQ(shares.only_rule(), (matched & ~packets_with(rules, first)) == 0 ? first : kNoRule);
    mixed += !shares.shares().empty() && shares.scattered() != 0 ? 1 : 0;
  }
  EXPECT_GT(mixed, 500);
  for (RuleId rule = 0; rule < kRules; ++rule) ASSERT_EQ(counters[rule].get(), expected[rule]) << rule;
}

}  // namespace
}  // namespace weir::test
