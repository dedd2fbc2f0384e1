#include <fmt/core.h>

#include "tests/modules/rig/rig.h"
#include "tests/support/flower_model.h"
#include "weir/config/rule_text.h"
#include "weir/config/yaml.h"
#include "weir/packet/match_text.h"
#include "weir/pipeline/cache_governor.h"
#include "weir/pipeline/rule_table.h"
#include "weir/replay/counters.h"

namespace weir::test {
namespace {

void change_rule(Policy& policy, Change::Kind kind, const std::string& stage, const std::string& text) {
  RuleReader reader;
  const YamlDocument rule(text);
  const Change change{kind, stage,
                      reader.read(rule.root(), *policy.layout().stages[*policy.find_stage(stage)].type,
                                  {.ports = policy.ports()}, kRuntimePriority)};
  ASSERT_TRUE(policy.commit({.changes = {&change, 1}}).empty()) << text;
}

// Each frame starts with its headroom.
std::unique_ptr<Burst> burst_with_headroom(std::span<ModelPacket> packets) {
  std::unique_ptr<Burst> burst = burst_of(packets);
  burst->find_headroom = headroom_from_buffer;
  for (unsigned i = 0; i < burst->size; ++i) {
    burst->buffer[i] = burst->data[i];
    burst->grow_front(i, -static_cast<int>(kOfflineHeadroom));
  }
  return burst;
}

TEST(FlowCache, TellsATaggedFlowFromAnUntaggedOneAndObeysEachCommit) {
  const Bytes bare = ethernet(ipv4(udp(1, 2)));
  const Bytes tagged = ethernet(ipv4(udp(1, 2)), {.vlans = {10}});
  for (const auto& order : {std::vector{bare, tagged, bare, tagged}, {tagged, bare, tagged, bare}}) {
    InForce rules(
        two_ports("flow_cache: on\nstages: [{name: s, rules: [{match: {vlan_id: 10}, verdict: drop}]}]"));
    Feeder feeder(rules.policy);
    for (const Bytes& frame : order) EXPECT_EQ(feeder.send(frame).first, frame == bare ? "pass" : "drop");
    // No rule reads the ports, so another flow shares the entry.
    feeder.send(ethernet(ipv6(tcp(3, 4))));
    EXPECT_GE(rules.policy.totals().cache_hits, 2);

    const std::string drop = "{name: new, match: {dst_port: 2}, verdict: drop}";
    change_rule(rules.policy, Change::Kind::Add, "s", drop);
    EXPECT_EQ(feeder.send(bare).first, "drop");
    change_rule(rules.policy, Change::Kind::Delete, "s", drop);
    EXPECT_EQ(feeder.send(bare).first, "pass");
  }
}

TEST(FlowCache, ChangesNoVerdictFrameOrCounterUnderRandomChanges) {
  const char* const ends[] = {
      "verdict: drop",
      "verdict: {forward: lan}",
      "verdict: next",
      "verdict: next",
      "verdict: {goto: s1}",
      "verdict: {goto: s8}",
      "actions: [{mark: 1}], verdict: next",
      "actions: [{set: {dst_port: 0, src_ip: 0.0.0.0}}], verdict: next",
      "actions: [pop_vlan, dec_ttl], verdict: next",
      "actions: [{snat: 0.0.0.1}, {dnat: {ip: '::1', port: 1}}], verdict: next",
      "actions: [{push_gre: {key: 1, src_ip: 0.0.0.1, dst_ip: 0.0.0.2}}], verdict: next",
      "actions: [pop_tunnel], verdict: next"};
  const char* const others[] = {"{mark: 1}",
                                "{src_ip: {set: bad}, in_port: lan}",
                                "{dst_ip: {set: bad}}",
                                "{ct_state: new}",
                                "{ct_state: [invalid, untracked]}",
                                "{ct_state: +snat}",
                                "{enc_key_id: 1}",
                                "{ip_proto: gre}"};
  std::string stages = "sets: {bad: {addresses: [0.0.0.0/9, '::/9']}}\nstages:\n";
  for (unsigned stage = 0; stage < 10; ++stage)
    stages += fmt::format("- {{name: s{}, mode: {}}}\n", stage, stage == 2 ? "monitor" : "enforce");
  stages += "- {name: raw, type: bpf, rules: [{filter: tcp, actions: [swap_mac], verdict: {goto: s9}}]}\n";

  for (uint64_t seed = 0; seed < 12; ++seed) {
    FlowerModel model(seed);
    InForce cached(two_ports("flow_cache: on\n" + stages));
    InForce plain(two_ports("flow_cache: off\n" + stages));
    Worker workers[] = {{cached.policy, 0}, {plain.policy, 0}};
    std::vector<ModelPacket> pool(100);
    for (ModelPacket& packet : pool) packet = model.packet(model.below(2));
    for (unsigned round = 0; round < 40; ++round) {
      const std::string match =
          model.chance(30)
              ? others[model.below(std::size(others))]
              : print_match(model.match_around(pool[model.below(pool.size())], 4 + 3 * seed).encoded);
      const std::string rule = fmt::format("{{name: r{}, match: {}, {}}}", model.below(4), match,
                                           ends[model.below(std::size(ends))]);
      const std::string stage = fmt::format("s{}", model.below(10));
      const Change::Kind kind = model.chance(85) ? Change::Kind::Put : Change::Kind::DeleteIfExists;
      for (InForce* rules : {&cached, &plain}) change_rule(rules->policy, kind, stage, rule);
      for (unsigned lap = 0; lap < 4; ++lap) {
        std::vector<ModelPacket> sent[2];
        while (sent[0].size() < kMaxBurst - lap) sent[0].push_back(pool[model.below(pool.size())]);
        for (ModelPacket& packet : sent[0]) packet.frame.insert(0, kOfflineHeadroom, '\0');
        sent[1] = sent[0];
        const std::unique_ptr<Burst> bursts[] = {burst_with_headroom(sent[0]), burst_with_headroom(sent[1])};
        for (const unsigned side : {0, 1}) workers[side].process(*bursts[side]);
        for (unsigned i = 0; i < sent[0].size(); ++i) {
          ASSERT_EQ(bursts[0]->verdict[i], bursts[1]->verdict[i]) << seed << ' ' << round;
          ASSERT_EQ(sent[0][i].frame, sent[1][i].frame);
        }
      }
    }
    const auto counters = [](const Policy& policy) {
      std::string json = counters_json(policy);
      const size_t at = json.find("\"flow_cache\"");
      return json.erase(at, json.find('}', at) - at);
    };
    EXPECT_EQ(counters(cached.policy), counters(plain.policy));
    EXPECT_GT(cached.policy.totals().cache_hits, 3000);
    EXPECT_EQ(plain.policy.totals().cache_misses, 0);
  }
}

TEST(FlowCache, KeepsNearlyAllOfManyFlowsAndIsRightWhenItOverflows) {
  std::string stages = "flow_cache: on\nstages:\n";
  // More than one chain holds, and each stage reads another bit.
  constexpr unsigned kStages = 19;
  for (unsigned bit = 0; bit < kStages; ++bit) {
    stages += fmt::format("- {{name: s{0}, rules: [{{match: {{src_ip: {1}/{1}}}, verdict: next}}]}}\n", bit,
                          fmt::format("0.{}.{}.{}", 1U << bit >> 16, 1U << bit >> 8 & 255, 1U << bit & 255));
  }
  InForce rules(two_ports(stages));
  Worker worker(rules.policy, 0);
  std::vector<ModelPacket> packets(kMaxBurst, ModelPacket{.frame = ethernet(ipv4(udp(1, 2)))});
  const std::unique_ptr<Burst> burst = burst_of(packets);
  uint64_t with_bit[kStages] = {};
  const auto send_flows = [&](uint32_t flows) {
    for (uint32_t flow = 0; flow < flows; ++flow) {
      const uint32_t source = flow * 40'503 % (1U << kStages);
      store_be32(burst->data[flow % kMaxBurst] + 26, source);
      for (const unsigned bit : Bits(source)) ++with_bit[bit];
      if (flow % kMaxBurst == kMaxBurst - 1) worker.process(*burst);
    }
  };
  constexpr uint32_t kFlows = 8192;
  send_flows(kFlows);
  const uint64_t misses = rules.policy.totals().cache_misses;
  send_flows(kFlows);
  EXPECT_LT(rules.policy.totals().cache_misses - misses, kFlows / 20);

  for (unsigned lap = 0; lap < 2; ++lap) send_flows(1U << 17);
  for (unsigned bit = 0; bit < kStages; ++bit)
    EXPECT_EQ(rules.policy.table(bit).traffic(0).packets, with_bit[bit]) << bit;
}

TEST(FlowCache, IsOnOnlyWhileItSavesTime) {
  CacheGovernor governor;
  const auto share_cached = [&](uint64_t ticks_with, uint64_t ticks_without = 1000) {
    constexpr unsigned kBursts = 600'000;
    unsigned cached = 0;
    for (unsigned burst = 0; burst < kBursts; ++burst) {
      cached += governor.uses_cache() ? 1 : 0;
      const uint64_t interrupt = burst % 301 == 0 ? 1'000'000 : 0;
      governor.record(kMaxBurst, interrupt + (governor.uses_cache() ? ticks_with : ticks_without));
    }
    return static_cast<double>(cached) / kBursts;
  };
  EXPECT_GT(share_cached(800), 0.99);
  EXPECT_LT(share_cached(1200), 0.03);
  EXPECT_GT(share_cached(800), 0.5);
  EXPECT_LT(share_cached(800, 600), 0.3);
}

}  // namespace
}  // namespace weir::test
