// What the flow table takes, what it leaves to the workers, and how entries come and go.
#include <atomic>
#include <random>
#include <thread>

#include "tests/xdp/tier_rig.h"
#include "weir/modules/conntrack/connections.h"
#include "weir/modules/conntrack/tracking.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

Bytes flow_segment(uint16_t flags = 0x10, size_t size = 0, const Ipv4Header& header = {}) {
  return ethernet(ipv4(tcp(1024, 80, flags, Bytes(size, 'x')), header));
}

class Flows : public TierTest {
 protected:
  // `rules` are those of the stage `edge`, and `more` follows it in the file.
  void start(const std::string& rules, const std::string& more = "flow_offload: all",
             const flows::FlowOptions& options = kEagerFlows) {
    // The plan gets no room, or it would take what is passed ahead of the flow table.
    rig.emplace(
        TierRigOptions{.tier = {.limits = PlanLimits{.queue_classes = 0}, .rest = 0}, .flows = options});
    load(rules, more);
  }
  void load(const std::string& rules, const std::string& more = "flow_offload: all") {
    rig->load("stages:\n- {name: edge, rules: [" + rules + "]}\n" + more);
  }
  void TearDown() override {
    if (rig) rig->expect_equal_counters();
  }

  // What becomes of the frame once its flow has been busy.
  std::string busy(const Bytes& frame = flow_segment()) {
    rig->learn();
    rig->send(frame);
    rig->learn();
    return rig->send(frame);
  }
  uint64_t declined(FlowObstacle obstacle) { return rig->learn().declined[static_cast<size_t>(obstacle)]; }
  template <class Condition>
  void wait_until(Condition holds) {
    for (int tries = 0; !holds(); ++tries) {
      ASSERT_LT(tries, 20'000);
      std::this_thread::sleep_for(1ms);
    }
  }

  std::optional<TierRig> rig;
};

TEST_F(Flows, TakesOnlyWhatTheWorkersNeedNotSee) {
  struct Case {
    const char* rule;
    const char* more;
    const char* result;
    FlowObstacle obstacle = FlowObstacle::None;
  };
  const Case cases[] = {
      {"verdict: pass", "", "flow pass"},
      {"verdict: pass", "flow_offload: off", "pass"},
      {"verdict: tx", "", "tx", FlowObstacle::Verdict},
      {"verdict: tx", "flow_offload: all", "flow tx"},
      {"verdict: {forward: lan}", "flow_offload: all", "flow forward"},
      {"verdict: {forward: [lan, wan]}", "flow_offload: all", "forward", FlowObstacle::Action},
      {"verdict: next", "flow_offload: all\ndefault: {forward: [lan, wan]}", "forward", FlowObstacle::Action},
      {"actions: [{mark: 1}], verdict: next", "default: drop", "flow drop"},
      {"actions: [{set: {ip_ttl: 1}}, dec_ttl], verdict: pass", "", "flow drop"},
      {"verdict: drop", "early_drop: false", "drop", FlowObstacle::Verdict},
      {"verdict: {goto: edge}", "", "aborted", FlowObstacle::Verdict},
      {"actions: [{police: {pps: 1000}}], verdict: pass", "", "pass", FlowObstacle::Action},
      {"actions: [{sample: 1000}], verdict: pass", "", "pass", FlowObstacle::Action},
      {"actions: [{mirror: lan}], verdict: pass", "", "pass", FlowObstacle::Action},
      {"actions: [{set: {ipv6_label: 1}}], verdict: pass", "", "pass", FlowObstacle::Action},
      {"actions: [{push_mpls: 16}], verdict: pass", "", "pass", FlowObstacle::Action},
      {"verdict: next", "- {name: m, mode: monitor, rules: [{verdict: drop}]}", "pass", FlowObstacle::Stage},
      {"verdict: next", "- {name: b, type: bpf}", "flow pass"},
      {"verdict: next", "- {name: b, type: bpf, rules: [{filter: udp, verdict: drop}]}", "pass",
       FlowObstacle::Stage},
      {"verdict: pass", "- {name: b, type: bpf, rules: [{filter: udp, verdict: drop}]}", "flow pass"},
  };
  start("");
  for (const Case& each : cases) {
    SCOPED_TRACE(std::string(each.rule) + " " + each.more);
    load(std::string("{name: r, ") + each.rule + "}", each.more);
    auto expected = rig->learn().declined;
    if (each.obstacle != FlowObstacle::None) expected[static_cast<size_t>(each.obstacle)] += 2;
    EXPECT_EQ(busy(), each.result);
    EXPECT_EQ(rig->learn().declined, expected);
  }
}

TEST_F(Flows, LeavesOddPacketsOfItsFlowsToTheWorkers) {
  start("");
  EXPECT_EQ(busy(), "flow pass");
  EXPECT_EQ(rig->send(flow_segment(0x18, 900)), "flow pass");
  for (const uint16_t flags : {0x11, 0x12, 0x14}) EXPECT_EQ(busy(flow_segment(flags)), "pass");
  EXPECT_EQ(busy(flow_segment(0x10, 8, {.fragment = 0x2000})), "pass");
  EXPECT_EQ(busy(flow_segment(0x10, 0, {.options = Bytes(4, '\1')})), "pass");
  EXPECT_EQ(busy(ethernet(ipv6(extension(60, udp(1, 2))))), "pass");
  EXPECT_EQ(rig->send(flow_segment() + Bytes(WEIR_FLOW_MOST_PADDING, '\0')), "flow pass");
  EXPECT_EQ(busy(flow_segment() + Bytes(WEIR_FLOW_MOST_PADDING + 1, '\0')), "pass");
  EXPECT_EQ(busy(flow_segment(0x10, 100).substr(0, 80)), "drop");
}

TEST_F(Flows, TheKeyHoldsAllThatRulesRead) {
  const Layer segment = tcp(1024, 80, 0x10);
  const std::pair<const char*, Bytes> cases[] = {
      {"vlan_id: 10", ethernet(ipv4(segment), {.vlans = {10}})},
      {"src_mac: '02:00:00:00:00:07'", ethernet(ipv4(segment), {.src = 0x020000000007})},
      {"ip_ttl: 1-5", flow_segment(0x10, 0, {.ttl = 3})},
      {"ip_tos: 3/3", flow_segment(0x10, 0, {.tos = 3})},
      {"pkt_len: 400-1514", flow_segment(0x10, 500)},
      {"ip_flags: df", flow_segment(0x10, 0, {.fragment = 0x4000})},
      {"ip_len: 41-1500", flow_segment(0x10, 1)},
      {"tcp_flags: 0x20/0x20", flow_segment(0x30)}};
  start("");
  for (const auto& [match, other] : cases) {
    SCOPED_TRACE(match);
    load(std::string("{name: r, match: {") + match + "}, actions: [swap_mac], verdict: drop}");
    EXPECT_EQ(busy(), "flow pass");
    EXPECT_EQ(rig->send(other), "drop");
    load("");  // voids the entries, and keeps the rule
    EXPECT_EQ(busy(other), "flow drop");
    EXPECT_EQ(rig->send(flow_segment()), "pass");
  }
}

TEST_F(Flows, TellsLabelsAndPaddingApartOnlyWhileRulesReadThem) {
  const auto labelled = [](uint32_t label) { return ethernet(ipv6(udp(1, 2), {.label = label})); };
  const auto padded = [](size_t payload) { return flow_segment(0x10, payload) + Bytes(6 - payload, '\0'); };
  const std::tuple<const char*, Bytes, Bytes> cases[] = {
      {"ipv6_label: 0x80000", labelled(0), labelled(0x80000)},
      {"ip_len: 41", padded(0), padded(1)},
      {"ip_flags: df", flow_segment(), flow_segment(0x10, 0, {.fragment = 0x4000})}};
  for (const auto& [match, one, other] : cases) {
    SCOPED_TRACE(match);
    // These share their words of the key with the fields above.
    start("{name: r, match: {ip_ttl: 1-5, ip_flags: nofrag}, actions: [swap_mac], verdict: drop}");
    EXPECT_EQ(busy(one), "flow pass");
    EXPECT_EQ(rig->send(other), "flow pass");
    load(std::string("{name: r, match: {") + match + "}, actions: [swap_mac], verdict: drop}");
    EXPECT_EQ(busy(one), "flow pass");
    EXPECT_EQ(rig->send(other), "drop");
    EXPECT_EQ(busy(other), "flow drop");
    EXPECT_EQ(rig->send(one), "flow pass");
    rig->expect_equal_counters();
  }
}

TEST_F(Flows, RewritesEveryChecksumAsAWorkerDoes) {
  start("");
  for (const char* actions : {"{set: {src_ip: 10.1.2.3, dst_port: 9}}, dec_ttl", "{set: {src_port: 1024}}"}) {
    load(std::string("{name: r, actions: [") + actions + "], verdict: tx}");
    for (const bool is_tcp : {false, true}) {
      Bytes frame = is_tcp ? flow_segment() : datagram_from("192.0.2.1");
      ASSERT_EQ(busy(frame), "flow tx");
      // Sums near zero, and one of each low byte.
      for (unsigned sum = 0xfffe; sum < 0x1ffff && !HasFailure(); sum += sum < 0x10002 ? 1 : 251) {
        for (const size_t at : {24, is_tcp ? 50 : 40}) frame.replace(at, 2, big_endian(sum & 0xffff, 2));
        ASSERT_EQ(rig->send(frame), "flow tx");
      }
    }
  }
}

TEST_F(Flows, ChangesAndCapturesVoidItAtOnce) {
  start("");
  rig->put_set("bad", {});
  EXPECT_EQ(busy(), "flow pass");
  rig->put("edge", "{name: ban, match: {dst_port: 80}, actions: [swap_mac], verdict: drop}");
  EXPECT_EQ(rig->send(flow_segment()), "drop");
  EXPECT_EQ(busy(), "flow drop");
  rig->remove("edge", "ban");
  EXPECT_EQ(rig->send(flow_segment()), "pass");
  EXPECT_EQ(busy(), "flow pass");
  rig->put_set("bad", {{1, 2, false}});
  EXPECT_EQ(rig->send(flow_segment()), "pass");
  EXPECT_EQ(busy(), "flow pass");
  rig->host.replace({{Bytes()}});
  EXPECT_EQ(rig->send(flow_segment()), "host");
  rig->host.replace({});
  rig->open_tap({});
  EXPECT_EQ(busy(), "pass");
  EXPECT_EQ(rig->take_samples().size(), 2);
  EXPECT_EQ(rig->learn().voided, 4);
}

constexpr const char* kStatefulRules =
    "{name: known, match: {ct_state: +est}, verdict: pass}, {name: hidden, match: {ct_state: +new, dst_port: "
    "81},"
    " actions: [{snat: 203.0.113.1}], verdict: pass}, {name: open, match: {ct_state: +new, dst_port: 80}, "
    "verdict: pass}";

TEST_F(Flows, TakesOnlyEstablishedConnectionsThatAreNotTranslated) {
  start(kStatefulRules, "default: drop\nconntrack: {tcp_pickup: false}");
  EXPECT_EQ(busy(), "drop");
  EXPECT_EQ(rig->send(flow_segment(0x02)), "pass");
  EXPECT_EQ(busy(), "flow pass");
  EXPECT_EQ(busy(flow_segment(0)), "drop");
  for (Policy* each : {&rig->alone, &rig->policy})
    each->part<conntrack::Tracking>().flush([](const auto&) { return true; });
  EXPECT_EQ(rig->send(flow_segment()), "drop");

  EXPECT_EQ(busy(datagram_from("192.0.2.1", 1024, 80)), "pass");
  for (const uint16_t flags : {0x02, 0x10}) EXPECT_EQ(busy(ethernet(ipv4(tcp(1024, 81, flags)))), "pass");
  EXPECT_EQ(rig->learn().entries, 0);
}

TEST_F(Flows, KeepsItsConnectionsAliveOnlyWhileTheyTalk) {
  start(kStatefulRules, "default: drop\nconntrack: {tcp_pickup: false, timeouts: {tcp_established: 1s}}");
  const auto wait = [&](std::chrono::milliseconds time) {
    rig->pass_time(time);
    rig->send(ethernet(arp(1)));  // the workers' packets move the tracker's clock
  };
  rig->send(flow_segment(0x02));
  EXPECT_EQ(busy(), "flow pass");
  for (int turn = 0; turn < 10; ++turn) {
    wait(500ms);
    EXPECT_EQ(busy(), "flow pass");
    rig->learn();
  }
  for (int turn = 0; turn < 3; ++turn) {
    wait(500ms);
    rig->learn();
  }
  EXPECT_EQ(rig->send(flow_segment()), "drop");
}

TEST_F(Flows, AgreesWithTheTrackerOnRandomSegments) {
  start(kStatefulRules, "default: drop");
  std::mt19937 random(5);
  constexpr uint16_t kFlags[] = {0x02, 0x12, 0x11, 0x04, 0, 0x18};
  for (int step = 0; step < 2000 && !HasFailure(); ++step) {
    const auto client = static_cast<uint16_t>(1024 + step / 40 + random() % 2);
    const bool reply = random() % 2 == 0;
    const uint16_t flags = random() % 6 == 0 ? kFlags[random() % std::size(kFlags)] : 0x10;
    const Layer segment = reply ? tcp(80, client, flags) : tcp(client, 80, flags);
    const char* const ends[] = {"2001:db8::1", "2001:db8::2"};
    rig->send(ethernet(ipv6(segment, {.src = ends[reply ? 1 : 0], .dst = ends[reply ? 0 : 1]})),
              reply ? 1 : 0);
    rig->learn();
  }
  EXPECT_GT(rig->learn().traffic().packets, 200);
}

TEST_F(Flows, SendsOnlyWhatThePortCanTake) {
  start("{name: r, actions: [{push_vlan: 5}], verdict: {forward: lan}}");
  EXPECT_EQ(busy(flow_segment(0x10, 1460)), "flow forward");
  EXPECT_EQ(rig->send(flow_segment(0x10, 1461)), "forward");
  rig->flow_maps.set_port(1, true, {1, 0});
  EXPECT_EQ(rig->send(flow_segment()), "forward");
  EXPECT_EQ(busy(datagram_from("192.0.2.1")), "forward");
  rig->flow_maps.set_port(1, true, {1, 1500, UINT32_MAX});
  rig->flow_maps.set_port(0, false, {1, 1500, UINT32_MAX});
  EXPECT_EQ(busy(datagram_from("192.0.2.1")), "forward");
  EXPECT_EQ(declined(FlowObstacle::Port), 4);
}

TEST_F(Flows, LeavesQueuesThatAreNotBound) {
  rig.emplace(TierRigOptions{.queues = {QueueSet(0b10), QueueSet(0b10)}, .flows = kEagerFlows});
  EXPECT_EQ(busy(), "pass");
}

TEST_F(Flows, IdleEntriesAgeAndTheirCountsStay) {
  flows::FlowOptions options = kEagerFlows;
  options.term = 1ms;
  start("{name: r, verdict: pass}", "", options);
  // More often than a bucket has slots, so they must come back.
  for (uint64_t turn = 1; turn <= WEIR_FLOW_WAYS + 2; ++turn) {
    wait_until([&] { return busy() == "flow pass"; });
    wait_until([&] { return rig->learn().entries == 0; });
    EXPECT_GE(rig->learn().aged, turn);
  }
}

TEST_F(Flows, AFloodOfNewFlowsNeitherEntersNorEvicts) {
  flows::FlowOptions options = kEagerFlows;
  options.samples = 2;
  start("", "", options);
  wait_until([&] { return busy() == "flow pass"; });
  Bytes frame = datagram_from("192.0.2.1");
  const auto flood = [&](unsigned packets_each) {
    for (unsigned flow = 0; flow < 20'000; ++flow) {
      frame.replace(26, 4, big_endian(flow + (packets_each << 16), 4));
      for (unsigned i = 0; i < packets_each; ++i) rig->drops_early(frame);
      if (flow % 500 == 0) rig->learn();
    }
    return rig->learn();
  };
  EXPECT_EQ(flood(1).installed, 1);
  const FlowReport full = flood(3);
  EXPECT_GT(full.entries, full.capacity * 3 / 4);
  EXPECT_EQ(full.entries, full.installed);
  EXPECT_GT(declined(FlowObstacle::Full), 0);
  EXPECT_EQ(rig->send(flow_segment()), "flow pass");
  rig.reset();  // only the kernel saw the flood
}

TEST_F(Flows, CountsExactlyWhileEntriesComeAndGoUnderPackets) {
  start("{name: r, actions: [swap_mac], verdict: drop}");
  std::atomic<uint64_t> dropped = 0;
  {
    const std::jthread sender([&](const std::stop_token& stop) {
      const Bytes frame = flow_segment();
      while (!stop.stop_requested()) dropped += rig->drops_early(frame) ? 1 : 0;
    });
    for (int turn = 0; turn < 20; ++turn) {
      rig->put("edge", "{name: other, match: {dst_port: " + std::to_string(turn) + "}, verdict: pass}");
      const uint64_t before = dropped;
      wait_until([&] { return rig->learn().entries == 1 && dropped > before + 1; });
    }
  }
  EXPECT_EQ(rig->policy.find_rule(0, "r").value().traffic.packets, dropped);
  EXPECT_EQ(rig->policy.totals().received.bytes, dropped * flow_segment().size());
  rig.reset();  // only the kernel saw them
}

TEST_F(Flows, EntriesLapseWithoutTheDaemon) {
  flows::FlowOptions options = kEagerFlows;
  options.lease = 100ms;
  start("{name: r, actions: [swap_mac], verdict: drop}", "", options);
  wait_until([&] { return busy() == "flow drop"; });
  wait_until([&] { return rig->send(flow_segment()) == "drop"; });
  wait_until([&] { return busy() == "flow drop"; });
  rig->expect_equal_counters();
  rig->end_flow_table();
  EXPECT_FALSE(rig->drops_early(flow_segment()));
  rig.reset();
}

}  // namespace
}  // namespace weir::test
