// Taps and top talkers, without the control socket.
#include <fmt/core.h>

#include <random>
#include <thread>

#include "tests/modules/rig/rig.h"
#include "weir/cls/bpf/filter.h"
#include "weir/config/yaml.h"
#include "weir/modules/sampling/sampler.h"
#include "weir/modules/sampling/stream_talkers.h"
#include "weir/modules/sampling/tap_filter.h"

namespace weir::test {
namespace {

// Counts samples by their rule and weight, as "RULE/WEIGHT".
struct Tally final : SampleSink {
  void take(const Sample& sample) override {
    ++counts[fmt::format("{}/{}", sample.decider.name, sample.weight)];
  }
  std::map<std::string, double> counts;
};

// Five standard deviations.
auto about(double expected) { return testing::DoubleNear(expected, 5 * std::sqrt(expected)); }

TEST(Sampling, EachTapGetsItsOwnShareOfTrafficThatHasAPeriod) {
  using testing::Pair;
  InForce rules(two_ports(R"(stages:
- name: s
  rules:
  - {name: a, match: {src_ip: 192.0.2.1}, actions: [{sample: 20}], verdict: drop}
  - {name: b, match: {src_ip: 192.0.2.2}, actions: [{sample: 50}], verdict: pass}
  - {name: c, verdict: tx})"));
  const TapSpec specs[] = {{.one_in = 64},
                           {.rule = "c", .one_in = 8},
                           {.sampled = true},
                           {.filter = compile_tap_filter("src 192.0.2.2"), .one_in = 32}};
  std::vector<std::shared_ptr<Tally>> tallies;
  std::vector<std::unique_ptr<TapHandle>> taps;
  for (const TapSpec& spec : specs)
    taps.push_back(
        rules.policy.part<Sampler>().open_tap(spec, tallies.emplace_back(std::make_shared<Tally>())));

  const Bytes frames[] = {frame_from("192.0.2.1"), frame_from("192.0.2.2"), frame_from("192.0.2.3"),
                          frame_from("192.0.2.4")};
  Feeder feeder(rules.policy);
  for (size_t n = 0; n < 256'000; ++n) {
    feeder.add(frames[n % 4]);
    if (!feeder.is_full()) continue;
    feeder.send();
    rules.policy.part<Sampler>().drain();
  }
  EXPECT_THAT(tallies[0]->counts,
              ElementsAre(Pair("a/64", about(1000)), Pair("b/64", about(1000)), Pair("c/64", about(2000))));
  EXPECT_THAT(tallies[1]->counts, ElementsAre(Pair("c/8", about(16'000))));
  EXPECT_THAT(tallies[2]->counts, ElementsAre(Pair("a/20", about(3200)), Pair("b/50", about(1280))));
  EXPECT_THAT(tallies[3]->counts, ElementsAre(Pair("b/32", about(2000))));
}

TEST(Sampling, EverySampleIsNamedRightOrCountedAsLostWhileRulesChange) {
  InForce rules(two_ports("stages: [{name: s, rules: [{name: drop, verdict: drop}]}, {name: t, rules: "
                          "[{name: tx, verdict: tx}]}]"),
                2);
  struct Checker final : SampleSink {
    void take(const Sample& sample) override {
      ++(sample.decider.name == kVerdictNames[static_cast<unsigned>(sample.verdict)] ? right : wrong);
    }
    uint64_t right = 0;
    uint64_t wrong = 0;
  };
  const auto checker = std::make_shared<Checker>();
  const auto tap = rules.policy.part<Sampler>().open_tap({}, checker);
  constexpr unsigned kBurstsEach = 1000;
  std::atomic<unsigned> running = 2;
  const auto work = [&](unsigned worker) {
    Feeder feeder(rules.policy, worker);
    const Bytes frame = frame_from("192.0.2.1");
    for (unsigned n = 0; n < kBurstsEach; ++n, feeder.send()) {
      while (!feeder.is_full()) feeder.add(frame);
    }
    --running;
  };
  const std::jthread threads[] = {std::jthread(work, 0), std::jthread(work, 1)};
  for (bool present = true; running != 0; present = !present, rules.policy.maintain()) {
    const Change change{present ? Change::Kind::Delete : Change::Kind::Add, "s", rules.config.rules[0][0]};
    ASSERT_TRUE(rules.policy.commit({.changes = {&change, 1}}).empty());
  }
  rules.policy.part<Sampler>().drain();
  EXPECT_EQ(checker->wrong, 0);
  EXPECT_GT(checker->right, 0);
  EXPECT_EQ(checker->right + tap->with_sink([](TapLosses lost) { return lost.samples; }),
            2 * kBurstsEach * kMaxBurst);
}

TEST(Sampling, ABudgetLowersTheRateAndTheWeightsStillAddUp) {
  struct Estimate final : SampleSink {
    void take(const Sample& sample) override {
      ++samples;
      packets += sample.weight;
      variance += sample.weight * (sample.weight - 1.);
    }
    double samples = 0;
    double packets = 0;
    double variance = 0;
  };
  constexpr unsigned kSent = 4000 * kMaxBurst;
  InForce rules(acting("swap_mac"));
  const auto estimate = std::make_shared<Estimate>();
  const auto tap = rules.policy.part<Sampler>().open_tap({.budget = 2000}, estimate);
  Feeder feeder(rules.policy);
  const Bytes frame = frame_from("192.0.2.1");
  for (unsigned sent = 0; sent < kSent; sent += kMaxBurst, rules.policy.maintain()) {
    while (!feeder.is_full()) feeder.add(frame);
    feeder.send();
  }
  EXPECT_LT(estimate->samples, kSent / 2);
  EXPECT_NEAR(estimate->packets, kSent, 6 * std::sqrt(estimate->variance));
}

TEST(HeavyHitters, StayWithinTheirBoundOfExactCounts) {
  using control::HeavyHitters;
  for (const HeavyHitters::Weight weight : {&Traffic::packets, &Traffic::bytes}) {
    HeavyHitters hitters(weight);
    std::map<uint32_t, Traffic> exact;
    Traffic whole;
    std::mt19937 random(1);
    for (uint32_t n = 0; n < 100'000; ++n) {
      // Some heavy keys start only when the table has long been full.
      const uint32_t key =
          random() % 4 != 0 ? 1000 + n : random() % (1 + random() % 50) + (n < 70'000 ? 0 : 100);
      const Traffic traffic{1, 60 + random() % 1400};
      hitters.add({key}, traffic);
      whole += traffic;
      if (key < 1000) exact[key] += traffic;
      ASSERT_LE(hitters.size(), HeavyHitters::kCapacity);
    }
    EXPECT_LE(hitters.error(), whole.*weight / 1024);
    std::map<uint32_t, uint64_t> found;
    for (const auto& [key, traffic] : hitters.heaviest(SIZE_MAX))
      found[static_cast<uint32_t>(key.value)] = traffic.*weight;
    for (const auto& [key, traffic] : exact) {
      EXPECT_LE(found[key], traffic.*weight) << key;
      EXPECT_GE(found[key] + hitters.error(), traffic.*weight) << key;
    }
    EXPECT_EQ(static_cast<uint32_t>(hitters.heaviest(1)[0].first.value), 0);
  }
}

TEST(Talkers, FindTheHeavyOnesInASpoofedFlood) {
  const Bytes many =
      ethernet(ipv6(tcp(4000, 443), {.src = "2001:db8:1:2:3:4:5:6", .dst = "2001:db8::80"}), {.vlans = {5}});
  const Bytes large = ethernet(ipv4(udp(123, 7, Bytes(1400, 0)), {.src = "192.0.2.9", .dst = "203.0.113.1"}));
  const auto top_of_each = [&](control::HeavyHitters::Weight weight) {
    control::Talkers talkers(weight);
    std::mt19937 random(1);
    for (unsigned n = 0; n < 20'000; ++n) {
      Bytes frame = n % 10 < 2 ? many : large;
      // Spoofed addresses and ports, but never the heavy ports.
      for (size_t at = 26; n % 10 > 2 && at < 38; at += 4)
        frame.replace(at, 4, big_endian(random() | 0x80008000, 4));
      const auto length = static_cast<uint32_t>(frame.size());
      talkers.take({.frame = {reinterpret_cast<const uint8_t*>(frame.data()),
                              std::min(length, control::Talkers::kSnapLength)},
                    .wire_length = length,
                    .received_length = length,
                    .weight = 10});
    }
    // As many were lost as were seen.
    const YamlDocument report(talkers.json(1, {.samples = 20'000, .packets = 200'000}));
    std::string tops;
    for (const char* list :
         {"sources", "destinations", "protocols", "source_ports", "destination_ports", "sizes"}) {
      const Node& top = report.root().find(list)->items()[0];
      tops += fmt::format("{}={} ", top.find("value")->text(), top.find("packets")->text());
    }
    return tops;
  };
  EXPECT_EQ(
      top_of_each(&Traffic::packets),
      "2001:db8:1:2:3:4:5:6=80000 2001:db8::80=80000 udp=320000 tcp/4000=80000 tcp/443=80000 1442=320000 ");
  EXPECT_EQ(top_of_each(&Traffic::bytes),
            "192.0.2.9=40000 203.0.113.1=40000 udp=320000 udp/123=40000 udp/7=40000 1442=320000 ");
}

TEST(Talkers, TellFloodsApartAndSayWhenNoSourceStandsOut) {
  const auto talkers_with = [](unsigned percent_from_client) {
    auto talkers = std::make_unique<control::Talkers>(&Traffic::packets);
    std::mt19937 random(1);
    const Bytes client =
        ethernet(ipv6(tcp(4000, 443, 0x18), {.src = "2001:db8:1:2::6", .dst = "2001:db8::80"}));
    Bytes forged = ethernet(ipv4(tcp(4000, 443, 0x02), {.dst = "203.0.113.9", .ttl = 244}));
    for (unsigned n = 0; n < 2000; ++n) {
      const Bytes& frame =
          n % 100 < percent_from_client ? client : forged.replace(26, 4, big_endian(random(), 4));
      const auto length = static_cast<uint32_t>(frame.size());
      talkers->take({{reinterpret_cast<const uint8_t*>(frame.data()), length}, length, length});
    }
    return talkers;
  };
  const std::string text = talkers_with(10)->text(2, {});
  EXPECT_THAT(text, HasSubstr("no source stands out: the heaviest has 10.0%"));
  for (const char* row : {"2001:db8:1::/48 .* 10.0%", "203.0.113.0/24 .* 90.0%", "syn .* 90.0%",
                          "psh\\+ack .* 10.0%", "244 .* 90.0%"})
    EXPECT_THAT(text, testing::ContainsRegex(std::string("\n") + row));
  EXPECT_THAT(talkers_with(10)->json(1, {}), HasSubstr(R"("source_stands_out":false)"));
  EXPECT_THAT(talkers_with(40)->json(1, {}), HasSubstr(R"("source_stands_out":true)"));
  EXPECT_THAT(talkers_with(40)->text(1, {}), testing::Not(HasSubstr("stands out")));
}

TEST(Taps, AFilterLooksBehindATagUnlessItNamesTheLink) {
  const auto takes = [](const char* filter, uint16_t port, const std::vector<uint16_t>& vlans) {
    const Bytes frame = ethernet(ipv4(udp(1, port)), {.vlans = vlans});
    return bpf::ClassicRunner(compile_tap_filter(filter))
               .run(reinterpret_cast<const uint8_t*>(frame.data()), frame.size(), frame.size()) ==
           bpf::ClassicRunner::Result::Match;
  };
  for (const std::vector<uint16_t>& vlans : {std::vector<uint16_t>{}, {200}}) {
    EXPECT_TRUE(takes("udp port 53", 53, vlans));
    EXPECT_FALSE(takes("udp port 53", 54, vlans));
    EXPECT_FALSE(takes("not port 53", 53, vlans));
    EXPECT_TRUE(takes("not port 53", 54, vlans));
    EXPECT_EQ(takes("vlan and port 53", 53, vlans), !vlans.empty());
  }
}

TEST(Taps, BehindATagAFilterTakesWhatLibpcapTakesWithoutOne) {
  const auto takes = [](const bpf::ClassicProgram& program, const Bytes& frame) {
    bpf::check_classic(program);
    return bpf::ClassicRunner(program).run(reinterpret_cast<const uint8_t*>(frame.data()), frame.size(),
                                           frame.size()) == bpf::ClassicRunner::Result::Match;
  };
  const Layer packets[] = {ipv4(udp(1, 53, "abcd")),
                           ipv4(tcp(1, 22, 0x02, "SSH-")),
                           ipv4(icmp(8), {.dst = "224.0.0.1"}),
                           ipv6(extension(60, tcp(1, 22))),
                           ipv6(udp(53, 1)),
                           arp(1)};
  for (const char* filter :
       {"port 53", "not ip6", "arp", "host 192.0.2.1", "ip multicast", "udp[8:2] = 0x6162",
        "tcp[(tcp[12] >> 4) * 4:4] = 0x5353482d", "ip6 protochain 6", "not broadcast and icmp"}) {
    size_t taken = 0;
    for (const Layer& packet : packets) {
      const bool expected = takes(bpf::compile_filter(filter), ethernet(packet));
      taken += expected ? 1 : 0;
      EXPECT_EQ(takes(compile_tap_filter(filter), ethernet(packet)), expected) << filter;
      for (const uint16_t type : {0x8100, 0x88a8, 0x9100}) {
        const Bytes tagged = ethernet(packet, {.vlans = {7}}).replace(12, 2, big_endian(type, 2));
        EXPECT_EQ(takes(compile_tap_filter(filter), tagged), expected) << filter;
      }
    }
    EXPECT_GT(taken, 0) << filter;
  }
}

TEST(Talkers, UseTheStreamUnlessTheyNeedMoreThanItHas) {
  for (const char* filter : {"dst host 203.0.113.10", "tcp[13] & 2 != 0 and port 80", "vlan and ip6"})
    EXPECT_TRUE(control::StreamTalkers::can_serve({.filter = compile_tap_filter(filter)})) << filter;
  for (const char* filter : {"ether[125:4] = 1", "udp[60] = 1", "tcp[(tcp[12] >> 4) * 4] = 22"})
    EXPECT_FALSE(control::StreamTalkers::can_serve({.filter = compile_tap_filter(filter)})) << filter;
  EXPECT_TRUE(control::StreamTalkers::can_serve({}));
  EXPECT_FALSE(control::StreamTalkers::can_serve({.rule = "r"}));
}

}  // namespace
}  // namespace weir::test
