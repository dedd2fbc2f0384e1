// The set lookup against a linear search of what was put in.
#include <gtest/gtest.h>

#include <random>

#include "weir/cls/sets/address_set.h"
#include "weir/packet/burst.h"

namespace weir::test {
namespace {

// Later changes win.
struct SlowSet {
  std::vector<std::pair<sets::AnyRange, bool>> changes;

  bool holds(FieldValue address, bool ipv6) const {
    for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
      const sets::AnyRange& range = change->first;
      if (range.ipv6 == ipv6 && range.first <= address && address <= range.last) return change->second;
    }
    return false;
  }
};

// `spread` is how many low bits vary, so that ranges crowd or scatter.
sets::AnyRange random_range(std::mt19937_64& random, FieldValue base, unsigned spread) {
  sets::AnyRange range{.ipv6 = random() % 2 == 0};
  const FieldValue all = low_bits(range.bits());
  const unsigned open = range.ipv6 ? spread * 4 : spread;
  const auto draw = [&](unsigned bits) { return (FieldValue{random()} << 64 | random()) & low_bits(bits); };
  range.first = base % 3 == 0 && random() % 200 == 0 ? all * (random() % 2) : (base ^ draw(open)) & all;
  range.last = range.first + std::min(draw(random() % (open * 2 / 3)), all - range.first);
  // Networks fill whole cells of the bitmap, which has a path of its own.
  if (base % 2 == 0) {
    const FieldValue host_bits = low_bits(open * 2 / 3 + random() % 3);
    range = {range.first & ~host_bits, range.first | host_bits, range.ipv6};
    range.last -= base % 4 == 0 && random() % 4 == 0 ? 1 : 0;
  }
  return range;
}

void expect_agreement(const sets::AddressSet& set, const SlowSet& slow, std::mt19937_64& random) {
  KeyColumns keys{};
  const auto side = random() % 2 == 0 ? sets::Side::Source : sets::Side::Destination;
  auto* const words = &keys.word[side == sets::Side::Source ? kWordSrc0 : kWordDst0];
  PacketMask families[2] = {};
  PacketMask expected = 0;
  for (unsigned i = 0; i < kMaxBurst; ++i) {
    const sets::AnyRange& near = slow.changes[random() % slow.changes.size()].first;
    FieldValue address =
        ((random() % 2 == 0 ? near.first : near.last) + random() % 3 - 1) & low_bits(near.bits());
    if (random() % 8 == 0) address ^= FieldValue{1} << random() % near.bits();
    for (unsigned word = 0; word < near.bits() / 32; ++word)
      words[2 * word][i] = static_cast<uint32_t>(address >> (near.bits() - 32 - 32 * word));
    if (random() % 8 == 0) continue;
    families[near.ipv6 ? 1 : 0] |= PacketMask{1} << i;
    expected |= PacketMask{slow.holds(address, near.ipv6)} << i;
  }
  ASSERT_EQ(set.members(keys, side, families[0], families[1]), expected);
}

TEST(AddressSet, AgreesWithALinearSearchThroughEdits) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const FieldValue base = FieldValue{random()} << 64 | random();
    const auto next_range = [&] {
      return random_range(random, base, seed % 3 == 0 || (seed % 3 == 1 && random() % 9 == 0) ? 32 : 18);
    };
    SlowSet slow;
    std::vector<sets::AnyRange> ranges(size_t{1} << seed % 12);
    for (sets::AnyRange& range : ranges) slow.changes.emplace_back(range = next_range(), true);
    sets::AddressSet set(sets::Addresses::of(ranges));
    for (unsigned edit = 0; edit < 30; ++edit) {
      ASSERT_NO_FATAL_FAILURE(expect_agreement(set, slow, random));
      const auto [range, in] = slow.changes.emplace_back(
          edit % 3 == 0 ? ranges[random() % ranges.size()] : next_range(), random() % 2 == 0);
      const sets::Addresses region = sets::Addresses::of({&range, 1});
      const sets::AddressSet next = set.with(region, in ? region.view() : sets::AddressView());
      const sets::AddressSet::Difference difference = set.difference_to(next);
      ASSERT_TRUE(sets::subtract(sets::unite(set.contents(), difference.added), difference.removed) ==
                  next.contents());
      set = next;
    }
  }
}

}  // namespace
}  // namespace weir::test
