// The detector's settings, signatures, baseline and bounds, and the notifier.
#include <thread>

#include "tests/modules/detect/traffic.h"
#include "tests/support/input_error.h"
#include "weir/config/config_printer.h"
#include "weir/modules/detect/detection.h"
#include "weir/modules/detect/notifier.h"
#include "weir/packet/match_text.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

TEST(DetectSettings, PrintAsTheyRead) {
  const Config config = two_ports(R"(detect:
  - {name: "a: b", protect: [203.0.113.7/24, 203.0.113.9, "::/0"], above: {pps: 20k, bps: 1G}, mitigate: "053",
     notify: [/bin/sh, "", "$(x) 'y'\n", "true"]}
  - {name: b, protect: 192.0.2.1, above: {bps: 10M}}
stages: [{name: "053"}])");
  const Config again = parse_config(print_config(config), "f");
  EXPECT_EQ(again.layout.settings.get<detect::Settings>(), config.layout.settings.get<detect::Settings>());
  EXPECT_THAT(print_config(config), HasSubstr(R"(protect: [203.0.113.0/24, "::/0"])"));
  const detect::PrefixList& protect = config.layout.settings.get<detect::Settings>().detectors[0].protect;
  EXPECT_TRUE(protect.contains(detect::from_ipv4(0xcb0071ff)));
  EXPECT_FALSE(protect.contains(detect::from_ipv4(0xcb007200)));
}

TEST(DetectSettings, MistakesAreRefusedAtTheirPlace) {
  const std::string good = "name: a, protect: 192.0.2.0/24, above: {pps: 1k}";
  const std::pair<std::string, std::string> cases[] = {
      {"name: a, above: {pps: 1k}", "protect"},
      {"name: a, protect: 192.0.2.0/24", "above"},
      {"name: a, protect: [], above: {pps: 1k}", "2:29: the list is empty"},
      {"name: a, protect: 192.0.2.1-192.0.2.9, above: {pps: 1k}", "expected an address or a prefix"},
      {"name: a, protect: '::ffff:192.0.2.1', above: {pps: 1k}", "write it as IPv4"},
      {"name: a, protect: {set: x}, above: {pps: 1k}", "takes addresses"},
      {"name: a, protect: 192.0.2.1, above: 20k", "{pps: 20k}"},
      {"name: a, protect: 192.0.2.1, above: {}", "{pps: 20k}"},
      {"name: a, protect: 192.0.2.1, above: {pps: 0}", "pps"},
      {good + "}, {" + good, "already a detector"},
      {good + ", mitigate: nowhere", "unknown stage 'nowhere'"},
      {good + ", mitigate: bytes", "of type u32"},
      {good + ", notify: /bin/page now", "no shell"},
      {good + ", notify: [page]", "whole path"},
      {good + ", notify: [/bin/page, \"a\\0b\"]", "zero"}};
  for (const auto& each : cases) {
    EXPECT_THAT(
        input_error([&] { two_ports("detect: [{" + each.first + "}]\nstages: [{name: bytes, type: u32}]"); }),
        HasSubstr(each.second));
  }
  EXPECT_THAT(two_ports("detect: [{" + good +
                        ", mitigate: auto, notify: [/no/such]}]\nstages: [{name: s, rules: [{verdict: "
                        "pass}]}, {name: auto}]")
                  .warnings,
              ElementsAre(HasSubstr("decides every packet"), HasSubstr("is missing")));
}

struct SampleKeeper final : StreamConsumer {
  void take(const StreamSample& sample) override { samples.push_back(detect::read_sample(sample)); }
  std::vector<detect::HeaderSample> samples;
};

Datagram any_datagram(Scenario& random, bool ipv6) {
  return {.ipv6 = ipv6,
          .protocol = static_cast<uint8_t>(random.one_of({6, 6, 6, 17, 17, 1, 58, 47, 132})),
          .ttl = static_cast<uint8_t>(random.one_of({0, 1, 64, 255})),
          .tos = static_cast<uint8_t>(random.one_of({0, 1, 255})),
          .dont_fragment = random.chance(0.5),
          .more_fragments = random.chance(0.2),
          .fragment_offset = static_cast<uint16_t>(random.one_of({0, 0, 0, 9})),
          .length = static_cast<uint16_t>(random.one_of({20, 21, 100})),
          .src_port = static_cast<uint16_t>(random.one_of({0, 53, 54, 65535})),
          .dst_port = static_cast<uint16_t>(random.one_of({0, 53, 54, 65535})),
          .flags =
              static_cast<uint8_t>(random.one_of({0, 0x02, 0xc2, 0x03, 0x04, 0x10, 0x11, 0x12, 0x14, 0x18}))};
}

// The detector judges a signature by its own test, and the pipeline then applies the flower match.
TEST(Signatures, MatchWhatTheirRulesMatch) {
  using namespace detect;
  Scenario random(7, 1);
  size_t matched = 0;
  for (const bool ipv6 : {false, true}) {
    std::vector<Bytes> frames;
    for (int n = 0; n < 300; ++n) {
      Bytes frame = frame_of(any_datagram(random, ipv6));
      frames.push_back(frame.append(100, '\0'));
    }
    SampleKeeper keeper;
    InForce sampled(two_ports(""));
    const auto subscription = sampled.policy.part<SampleStream>().subscribe(keeper);
    sampled.replay(frames);
    const std::vector<HeaderSample>& samples = keeper.samples;
    ASSERT_EQ(samples.size(), frames.size());

    for (int round = 0; round < 60; ++round) {
      const Header& model = samples[round].header;
      Signature signature{.kind = model.kind};
      for (const unsigned index : Bits(features_of(model.kind))) {
        const auto feature = Feature(index);
        const uint16_t other = samples[random.between(0, 299)].header.values[feature];
        if (random.chance(0.6)) continue;
        const bool leaves_out = other != model.values[feature] && random.chance(0.5) &&
                                (feature != kTcpFlags || model.kind == Kind::OtherTcp);
        signature.allowed[feature] =
            leaves_out ? all_but(just({other}), feature) : just({model.values[feature]});
      }
      const Prefix target = Prefix::subnet_of(samples[0].destination);
      const std::string match = print_match(signature.match({&target, 1}));
      InForce rules(two_ports(
          "fragments: {follow: false}\nstages: [{name: s, rules: [{verdict: drop, match: " + match + "}]}]"));
      Feeder feeder(rules.policy);
      for (size_t i = 0; i < frames.size(); ++i) {
        ASSERT_EQ(feeder.send(frames[i]).first == "drop", signature.matches(samples[i].header))
            << match << " on frame " << i;
        matched += signature.matches(samples[i].header) ? 1 : 0;
      }
    }
  }
  EXPECT_GT(matched, 500);
}

detect::HeaderSample udp_sample(detect::Address destination, uint16_t src_port, uint64_t flow,
                                float weight = 1) {
  detect::HeaderSample sample{.destination = destination,
                              .header = {.kind = detect::Kind::Udp},
                              .wire_length = 482,
                              .weight = weight,
                              .flow = flow};
  sample.header.values[detect::kProtocol] = 17;
  sample.header.values[detect::kSrcPort] = src_port;
  sample.header.values[detect::kLength] = 468;
  return sample;
}

TEST(Baseline, KeepsItsSizeItsPastAndItsQuietAddresses) {
  const detect::Address busy = detect::from_ipv4(1);
  const detect::Address quiet = detect::from_ipv4(2);
  detect::Baseline baseline(0s);
  for (detect::Time now = 0s; now < 40s; now += 100ms) {
    for (int n = 0; n < 1000; ++n) baseline.learn(udp_sample(busy, now < 4s ? 1 : 2, 0, 10), now);
    baseline.learn(udp_sample(quiet, 3, 0), now);
    baseline.advance(now + 100ms);
  }
  EXPECT_LT(baseline.size(), 9 * 8500);
  EXPECT_NEAR(baseline.pps({busy}, 40s), 100'000, 3000);
  EXPECT_NEAR(baseline.pps({quiet}, 40s), 10, 0.5);
  const detect::Ordinary early = baseline.recall({busy}, 4s);
  EXPECT_NEAR(early.pps, 100'000, 5000);
  EXPECT_TRUE(std::ranges::all_of(
      early.packets, [](const auto& each) { return each.header.values[detect::kSrcPort] == 1; }));

  for (detect::Time now = 42s; now < 3h; now += 2s) baseline.advance(now);
  EXPECT_EQ(baseline.size(), 0);
  EXPECT_GT(baseline.oldest(), 3h - 70min);
  EXPECT_LT(baseline.oldest(), 3h - 40min);
}

TEST(Baseline, KnowsABusyAddressAmongManyQuietOnes) {
  const detect::Address busy = detect::from_ipv4(0);
  detect::Baseline baseline(0s);
  for (uint32_t n = 0; n < 40'000; ++n)
    baseline.learn(udp_sample(detect::from_ipv4(n % 2 * (n % 1000)), 1, 0), 0s);
  baseline.advance(2s);
  EXPECT_GT(baseline.recall({busy}, 2s).packets.size(), 1500);
}

// Each of a million addresses gets 100 packets a second, so each of their 4,096 subnets is far over.
TEST(Detector, AMillionTargetsCostBoundedRoom) {
  uint64_t last_id = 0;
  const detect::Prefix all = detect::Prefix::around(detect::from_ipv4(0x0a000000), 96 + 12);
  detect::Detector detector({.name = "d", .protect = detect::PrefixList({all}), .above = {.pps = 1000}}, 0s,
                            last_id);
  std::vector<detect::AttackEvent> events;
  uint64_t n = 0;
  for (detect::Time now = 50ms; now <= 2s; now += 50ms) {
    for (int i = 0; i < 1 << 13; ++i, ++n)
      detector.take(udp_sample(all.first + n * 2654435761 % (1 << 20), 123, n, 640));
    detector.tick(now, events);
  }
  EXPECT_EQ(detector.attacks().size(), detect::kMostAttacks);
  EXPECT_GT(detector.untracked(), 100);
  EXPECT_LE(events.size(), 2 * detect::kMostAttacks);
  for (detect::Time now = 2100ms; now <= 14s; now += 100ms) detector.tick(now, events);
  EXPECT_TRUE(detector.attacks().empty());
}

TEST(Detector, CountsBitsAndKeepsToWhatIsProtected) {
  using detect::from_ipv4;
  uint64_t last_id = 0;
  const std::vector<detect::Prefix> parts = {{from_ipv4(0xc0000201)}, {from_ipv4(0xc0000206)}};
  detect::Detector detector({.name = "d", .protect = detect::PrefixList(parts), .above = {.bps = 3'000'000}},
                            0s, last_id);
  std::vector<detect::AttackEvent> events;
  for (detect::Time now = 100ms; now <= 2s; now += 100ms) {
    for (int i = 0; i < 100; ++i) detector.take(udp_sample(parts[i % 2].first, 123, i));
    detector.tick(now, events);
  }
  ASSERT_EQ(events.size(), 1);
  EXPECT_EQ(events[0].attack.target.text(), "192.0.2.0/29");
  EXPECT_NEAR(events[0].attack.rate.bps, 1000 * 482 * 8, 1);
  EXPECT_THAT(print_match(events[0].attack.rules.at(0).match), HasSubstr("dst_ip: [192.0.2.1, 192.0.2.6]"));
}

class Notify : public testing::Test {
 protected:
  void finish(detect::Notifier& notifier) {
    for (int tries = 0; notifier.work(); ++tries) {
      ASSERT_LT(tries, 30'000);
      std::this_thread::sleep_for(1ms);
    }
  }

  ScratchDirectory scratch;
  std::vector<std::string> complaints;
  const std::function<void(std::string_view)> complain = [this](std::string_view line) {
    complaints.emplace_back(line);
  };
};

TEST_F(Notify, GetsItsWordsAsTheyAreAndOneAttacksEventsInOrder) {
  detect::Notifier notifier(complain);
  const std::string file = scratch.path("$(a) 'b'; c");
  const std::vector<std::string> command = {"/usr/bin/tee", "-a", file};
  notifier.add({1, command, "start\n"});
  notifier.add({1, command, "outdated\n", true});
  notifier.add({1, command, "end\n"});
  finish(notifier);
  EXPECT_EQ(read_file(file), "start\nend\n");
  EXPECT_THAT(complaints, testing::IsEmpty());
}

TEST_F(Notify, FailuresAreCountedAndNamed) {
  detect::Notifier notifier(complain);
  notifier.add({1, {"/bin/false"}, std::string(1 << 20, 'x')});
  notifier.add({1, {scratch.path("absent")}, "x"});
  notifier.add({1, {"/bin/sh", "-c", "kill -TERM $$"}, "x"});
  notifier.finish(30s);
  EXPECT_THAT(complaints, ElementsAre(HasSubstr("exited with status 1"),
                                      HasSubstr("cannot be run: No such file"), HasSubstr("signal 15")));
  EXPECT_EQ(notifier.failures(), 3);
}

TEST_F(Notify, OneThatFailsRunsAgainAheadOfItsAttacksLaterEvents) {
  detect::Notifier notifier(complain, 30s, 1ms);
  const std::string file = scratch.path("events");
  const std::vector<std::string> command = {"/bin/sh", "-c", R"(cat >>"$0"; [ $(wc -l <"$0") -gt 2 ])", file};
  notifier.add({1, command, "start\n"});
  notifier.add({1, command, "end\n"});
  finish(notifier);
  EXPECT_EQ(read_file(file), "start\nstart\nstart\nend\n");
  EXPECT_THAT(complaints,
              ElementsAre(HasSubstr("status 1, and runs again in 1ms"), HasSubstr("again in 5ms")));
}

TEST_F(Notify, APauseHoldsUpNeitherOtherAttacksNorAStop) {
  detect::Notifier notifier(complain, 30s, 1h);
  const std::string file = scratch.path("events");
  const std::vector<std::string> command = {"/usr/bin/tee", "-a", file};
  notifier.add({1, {scratch.path("absent")}, "start\n"});
  notifier.add({1, command, "end\n"});
  notifier.add({2, command, "other\n"});
  for (int tries = 0; tries < 30'000 && !(exists(std::filesystem::path(file)) && !read_file(file).empty());
       ++tries) {
    notifier.work();
    std::this_thread::sleep_for(1ms);
  }
  EXPECT_EQ(read_file(file), "other\n");
  notifier.finish(30s);
  EXPECT_EQ(read_file(file), "other\nend\n");
  EXPECT_EQ(notifier.failures(), 2);
}

TEST_F(Notify, AStopNamesWhatItCutsOff) {
  detect::Notifier notifier(complain);
  for (int event = 0; event < 2; ++event) notifier.add({1, {"/bin/sleep", "60"}, "x"});
  notifier.finish(1ms);
  EXPECT_THAT(complaints, ElementsAre(HasSubstr("is killed, since"), HasSubstr("was not run, since")));
}

TEST_F(Notify, OnesThatHangAreKilledAndTheQueueIsBounded) {
  constexpr size_t kRuns = 6 * detect::Notifier::kMostRuns;
  detect::Notifier notifier(complain, 20ms, 1ms);
  for (uint64_t attack = 0; attack < 6; ++attack)
    notifier.add({attack, {"/bin/sh", "-c", "trap '' TERM; sleep 60"}, "x"});
  finish(notifier);
  EXPECT_THAT(complaints,
              testing::AllOf(testing::SizeIs(kRuns), testing::Each(HasSubstr("was killed after 20ms"))));

  // One that has failed already gives way.
  notifier.add({0, {scratch.path("absent")}, "x"});
  notifier.work();
  for (uint64_t attack = 0; attack < detect::Notifier::kMostWaiting + 5; ++attack)
    notifier.add({attack, {"/bin/true"}, "x"});
  EXPECT_EQ(notifier.failures(), kRuns + 2 + 5);
}

}  // namespace
}  // namespace weir::test
