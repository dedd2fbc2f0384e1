// The sample stream, in the workers and in a replay.
#include <fmt/core.h>

#include <random>

#include "tests/modules/rig/rig.h"
#include "tests/support/stream_log.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

// Sends frames by a clock of its own, as a replay would.
struct Streaming {
  explicit Streaming(const std::string& body) : rules(two_ports(body)) { stream.replay_reached({}); }

  // `frame(n)` is the nth of a second.
  template <class Frame>
  void run_second(unsigned packets, Frame frame) {
    for (unsigned n = 0; n < packets; ++n) {
      const uint64_t time = now + n * kSecond / packets;
      feeder.add(frame(n), time);
      if (!feeder.is_full() && n + 1 != packets) continue;
      feeder.send();
      stream.replay_reached(std::chrono::nanoseconds(time));
    }
    now += kSecond;
  }

  InForce rules;
  SampleStream& stream = rules.policy.part<SampleStream>();
  StreamLog log{stream};
  Feeder feeder{rules.policy};
  uint64_t now = 0;
};

TEST(StreamPicker, EachPacketOfAPeriodHasTheChanceThatItsWeightSays) {
  constexpr unsigned kPackets = 300;
  constexpr unsigned kRounds = 4000;
  std::vector<double> weights(kPackets);
  std::mt19937_64 random(1);
  weir_lane lane{};
  for (unsigned round = 0; round < kRounds; ++round) {
    weir_lane_restart(&lane, round % 2);
    EXPECT_EQ(lane.before, round % 2 * kPackets);
    for (double& sum : weights) {
      if (lane.left != 0) {
        --lane.left;
      } else {
        sum += weir_lane_pick(&lane, 5, WEIR_TOP_LEVEL, random());
      }
    }
  }
  // No weight is above 16, so this is five standard deviations.
  for (const double sum : weights) EXPECT_NEAR(sum / kRounds, 1, 5 * std::sqrt(16.0 / kRounds));
  for (const uint32_t value : {0U, 1U, 2U, 255U, 256U, 0x7fffffffU, UINT32_MAX})
    EXPECT_EQ(weir_bit_width(value), std::bit_width(value));
}

TEST(SampleStream, HasEveryPacketOfLightTrafficWithItsFate) {
  Streaming test(R"(default: drop
stages:
- {name: trial, mode: monitor, rules: [{name: all, verdict: tx}]}
- name: s
  rules:
  - {name: ban, match: {src_ip: 192.0.2.1}, verdict: drop}
  - {name: old, match: {src_ip: 192.0.2.2}, actions: [{set: {ip_ttl: 1}}, dec_ttl], verdict: pass}
  - {name: on, verdict: next}
- name: t
  rules:
  - {name: out, match: {src_ip: 192.0.2.3}, actions: [{set: {src_ip: 10.0.0.1}}, {push_vlan: 7}], verdict: {forward: lan}}
  - {name: six, match: {src_ip: "2001:db8::1"}, verdict: pass})");
  const Bytes frames[] = {frame_from("192.0.2.1"),         frame_from("192.0.2.2"),
                          frame_from("192.0.2.3"),         frame_from("192.0.2.4"),
                          frame_from("2001:db8::1", 1000), frame_from("192.0.2.5").substr(0, 20)};
  test.run_second(6000, [&](unsigned n) { return frames[n % 6]; });
  using testing::Pair;
  EXPECT_THAT(test.log.packets,
              testing::UnorderedElementsAre(
                  Pair("192.0.2.1 drop s/ban 100", 1000), Pair("192.0.2.2 drop s/old ttl_expired 100", 1000),
                  Pair("192.0.2.3 forward 1 t/out 100", 1000), Pair("192.0.2.4 drop / 100", 1000),
                  Pair("2001:db8::1 pass t/six 1000", 1000), Pair("0.0.0.0 drop / short_ip 20", 1000)));
  EXPECT_EQ(test.log.samples, 6000);
}

TEST(SampleStream, AFloodCostsLittleAndHidesNeitherOtherDropsNorOtherTraffic) {
  for (const bool forged : {false, true}) {
    Streaming test(R"(stages:
- {name: s, rules: [{name: flood, match: {src_ip: 10.0.0.0/8}, verdict: drop}]}
- {name: t, rules: [{name: rare, match: {src_ip: 192.0.2.1}, verdict: drop}]})");
    test.log.names_sources = !forged;
    const Bytes others[] = {frame_from("192.0.2.1"), frame_from("10.9.9.9", 101), frame_from("192.0.2.3")};
    Bytes flood = frame_from("10.0.0.1");
    std::mt19937 random(1);
    test.run_second(300'000, [&](unsigned n) {
      if (n % 10'000 == 9999) return others[n / 10'000 % 2];
      if (n % 100 == 1) return others[2];
      return forged ? flood.replace(27, 3, big_endian(random(), 3)) : flood;
    });
    auto& packets = test.log.packets;
    EXPECT_LT(test.log.samples, 24'000);
    EXPECT_NEAR(packets[forged ? "drop s/flood 100" : "10.0.0.1 drop s/flood 100"], 297'000, 1500);
    EXPECT_EQ(packets[forged ? "drop t/rare 100" : "192.0.2.1 drop t/rare 100"], 15);
    EXPECT_NEAR(packets[forged ? "pass / 100" : "192.0.2.3 pass / 100"], 3000, 500);
    EXPECT_TRUE(forged || packets["10.9.9.9 drop s/flood 101"] == 15);
    EXPECT_EQ(test.stream.lost(), 0);
  }
}

TEST(SampleStream, AConsumerMayAskForMore) {
  Streaming test("");
  const Bytes frame = frame_from("192.0.2.1");
  const auto send = [&] { test.run_second(100'000, [&](unsigned /*n*/) { return ByteView(frame); }); };
  send();
  EXPECT_GE(test.log.heaviest, 16);
  const StreamLog dense(test.stream, 5);
  send();
  send();
  EXPECT_GT(dense.samples, 49'000);
  EXPECT_NEAR(dense.packets.begin()->second, 200'000, 100);
}

// Each kind of packet has a bound of its own, and two together would pass the budget.
TEST(SampleStream, NoConsumerTakesItOverItsBudget) {
  Streaming test("stages: [{name: s, rules: [{name: r, match: {src_ip: 192.0.2.1}, verdict: drop}]}]");
  const Bytes frames[] = {frame_from("192.0.2.1"), frame_from("192.0.2.2")};
  const auto send = [&] { test.run_second(500'000, [&](unsigned n) { return ByteView(frames[n % 2]); }); };
  StreamLog greedy(test.stream, 1);
  send();
  greedy.samples = 0;
  greedy.packets.clear();
  send();
  EXPECT_LT(greedy.samples, 82'000);
  EXPECT_NEAR(greedy.packets.begin()->second, 250'000, 2000);
}

TEST(SampleStream, NamesARuleThatHasJustGone) {
  Streaming test("stages: [{name: s, rules: [{name: ban, verdict: drop}]}]");
  test.stream.catch_up();
  test.feeder.send(frame_from("192.0.2.1"));
  const Change change{Change::Kind::Delete, "s", {.name = "ban"}};
  ASSERT_TRUE(test.rules.policy.commit({.changes = {&change, 1}}).empty());
  test.rules.policy.maintain();
  EXPECT_THAT(test.log.packets, ElementsAre(testing::Pair("192.0.2.1 drop s/ban 100", 1)));
}

TEST(SampleStream, FollowsAReplayByItsClockAndAlikeEachTime) {
  std::vector<Bytes> frames;
  for (unsigned n = 0; n < 5000; ++n) frames.push_back(frame_from(fmt::format("192.0.2.{}", n % 7)));
  const auto replayed = [&] {
    InForce rules(two_ports(""));
    const StreamLog log(rules.policy.part<SampleStream>());
    rules.replay(frames, 10'000);
    EXPECT_LT(log.samples, 3000);
    EXPECT_THAT(log.latest, testing::AllOf(testing::Gt(49ms), testing::Lt(50ms)));
    return log.packets;
  };
  EXPECT_EQ(replayed(), replayed());
}

}  // namespace
}  // namespace weir::test
