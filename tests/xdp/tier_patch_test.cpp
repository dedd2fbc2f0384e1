// Changes of sets, which are patched into the plan in force.
#include <random>
#include <thread>

#include "tests/xdp/tier_rig.h"
#include "weir/packet/address_text.h"

namespace weir::test {
namespace {

using TierPatch = TierTest;

void edit_set(TierRig& rig, const std::string& name, const std::vector<sets::AnyRange>& ranges, bool in) {
  const sets::Addresses region = sets::Addresses::of(ranges);
  sets::Catalog catalog = rig.policy.sets();
  catalog[name] = std::make_shared<sets::AddressSet>(
      catalog[name]->with(region, in ? region.view() : sets::AddressView()));
  rig.commit({.sets = &catalog});
}

Bytes datagram_of(FieldValue source, bool ipv6, uint16_t port = 9) {
  return datagram_from(ipv6 ? print_ipv6(source) : print_ipv4(static_cast<uint32_t>(source)), 1024, port);
}

TEST_F(TierPatch, ABanAndItsEndAreInXdpAtOnceWithoutANewPlan) {
  TierRig rig;
  rig.load("sets: {bad: {}}\nstages: [{name: edge, rules: [{match: {src_ip: {set: bad}}, verdict: drop}]}]");
  for (uint32_t ban = 1; ban <= 150; ++ban) {
    const bool ipv6 = ban % 2 == 0;
    const FieldValue address = FieldValue{ban * 2654435761U & ~0xffU} << (ipv6 ? 96 : 0);
    const sets::AnyRange range{address, address | low_bits(ban % 3 != 0 ? 0 : ipv6 ? 64 : 8), ipv6};
    edit_set(rig, "bad", {range}, true);
    ASSERT_EQ(rig.send(datagram_of(range.last, ipv6)), "early") << ban;
    ASSERT_TRUE(rig.passes_early(datagram_of(range.last + 1, ipv6))) << ban;
    if (ban % 5 == 0) edit_set(rig, "bad", {range}, false);
    ASSERT_EQ(rig.is_held_open(datagram_of(range.first, ipv6)), ban % 5 == 0) << ban;
    ASSERT_TRUE(rig.policy.offload()->is_settled()) << ban;
  }
}

// The rig holds each verdict against the workers'. The room for patches runs out several times.
TEST_F(TierPatch, RandomEditsOfSetsThatShareAGroupAgreeWithTheWorkers) {
  TierRig rig;
  rig.load(R"(sets: {a: {}, b: {addresses: [0.0.0.7, 0.0.0.9, 1.0.0.0/30, "::7"]}}
stages:
  - name: edge
    rules:
      - {match: {src_ip: {set: a}, dst_port: 1}, verdict: drop}
      - {match: {src_ip: [0.0.0.4-0.0.0.8, 0.255.255.255, "::5"]}, verdict: pass}
      - {match: {src_ip: {set: a}}, verdict: pass}
      - {match: {src_ip: [{set: b}, 255.255.255.250, 1.0.0.8/29]}, verdict: drop})");
  std::mt19937 random(1);
  // Near both ends, and near an edge of the index.
  const auto any_address = [&](bool ipv6) {
    const unsigned bits = ipv6 ? 128 : 32;
    return ((FieldValue{random() % 2} << (bits - 8)) + random() % 40 - 20) & low_bits(bits);
  };
  size_t patched = 0;
  for (int step = 0; step < 1500 && !HasFailure(); ++step) {
    std::vector<sets::AnyRange> ranges;
    for (size_t count = 1 + random() % 3; count > 0; --count) {
      const bool ipv6 = random() % 2 == 0;
      const FieldValue one = any_address(ipv6);
      const FieldValue other = random() % 3 == 0 ? any_address(ipv6) : one;
      const FieldValue low = std::min(one, other);
      const FieldValue high = std::max(one, other);
      ranges.push_back({low, high - low < 40 || random() % 20 == 0 ? high : low, ipv6});
    }
    edit_set(rig, random() % 2 == 0 ? "a" : "b", ranges, random() % 2 == 0);
    const bool is_patched = rig.policy.offload()->is_settled();
    patched += is_patched ? 1 : 0;
    for (int probe = 0; probe < 12; ++probe) {
      const bool ipv6 = probe % 2 == 0;
      const std::string verdict = rig.send(datagram_of(any_address(ipv6), ipv6, 1 + random() % 2));
      EXPECT_TRUE(!is_patched || verdict != "drop") << step;
    }
    random() % 4 == 0 ? rig.settle() : static_cast<void>(rig.policy.maintain());
  }
  rig.expect_equal_counters();
  EXPECT_GT(patched, 1000);
  EXPECT_LT(patched, 1500);
}

TEST_F(TierPatch, BansDuringTheMakingOfAPlanAreInItAndNeedNoOther) {
  TierRig rig;
  rig.load("sets: {bad: {}}\nstages: [{name: edge, rules: [{match: {src_ip: {set: bad}}, verdict: drop}]}]");
  rig.put("edge", "{name: other, match: {dst_port: 1}, verdict: drop}");
  rig.policy.maintain();  // copies the sets
  edit_set(rig, "bad", {{7, 7}}, true);
  while (rig.where("edge", "other") != "XDP") rig.policy.maintain();
  EXPECT_EQ(rig.send(datagram_of(7, false)), "early");
}

// In the set or out of it, the packet passes. Only a mix of the two versions would drop it.
TEST_F(TierPatch, NoPacketSeesHalfOfAPatch) {
  TierRig rig;
  rig.load(R"(sets: {known: {}}
stages:
  - name: edge
    rules: [{match: {src_ip: {set: known}, dst_port: 9}, verdict: pass}, {match: {src_ip: {set: known}}, verdict: drop}])");
  // So many that a patch takes a while.
  std::vector<sets::AnyRange> ranges;
  for (uint32_t address = 1; address < 200; address += 2) ranges.push_back({address, address});
  {
    const std::jthread flood([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) rig.flood(datagram_of(7, false), 20'000);
    });
    for (int edit = 0; edit < 3000; ++edit) edit_set(rig, "known", ranges, edit % 2 == 0);
  }
  EXPECT_EQ(rig.policy.totals().early.packets, 0);
}

}  // namespace
}  // namespace weir::test
