#include <fmt/core.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <thread>

#include "tests/modules/rig/rig.h"
#include "tests/support/input_error.h"
#include "weir/config/rule_text.h"
#include "weir/replay/counters.h"

namespace weir::test {
namespace {

Config policing(const std::string& argument) { return acting("{police: {" + argument + "}}"); }

// Sends `count` frames, `gap` nanoseconds apart and chosen at random, and returns how many of each passed.
std::vector<double> offer(Feeder& feeder, const std::vector<Bytes>& frames, size_t count, double gap,
                          uint64_t start = 0) {
  std::mt19937 random(1);
  std::vector<double> passed(frames.size());
  std::vector<size_t> chosen;
  for (size_t n = 0; n < count; ++n) {
    chosen.push_back(random() % frames.size());
    feeder.add(frames[chosen.back()], start + static_cast<uint64_t>(static_cast<double>(n) * gap));
    if (!feeder.is_full() && n + 1 != count) continue;
    for (const unsigned i : Bits(feeder.send().with_verdict(Verdict::Pass))) ++passed[chosen[i]];
    chosen.clear();
  }
  return passed;
}

TEST(Police, HoldsAPacketRateWithinTwoPercent) {
  constexpr size_t kOffered = 20'000;
  for (const double rate : {1., 7., 1000., 14'880'952., 333'333'333., 497'000'000.}) {
    for (const double overload : {0.9, 1.1, 10.}) {
      InForce rules(policing(fmt::format("pps: {:.0f}, burst: 4", rate)));
      Feeder feeder(rules.policy);
      const double passed = offer(feeder, {frame_from("192.0.2.1")}, kOffered, 1e9 / rate / overload)[0];
      EXPECT_NEAR(passed * std::max(overload, 1.) / kOffered, 1, overload < 1 ? 0 : 0.02)
          << rate << ' ' << overload;
      EXPECT_EQ(rules.rule("s", "r").traffic.packets, kOffered);
      EXPECT_EQ(rules.rule("s", "r").policed->packets, kOffered - passed);
      EXPECT_EQ(rules.dropped_for(DropCause::Policed), kOffered - passed);
    }
  }
}

TEST(Police, HoldsABitRateWithinTwoPercent) {
  constexpr size_t kOffered = 20'000;
  for (const std::vector<size_t>& sizes : {std::vector<size_t>{64}, {1514}, {64, 594, 1514}}) {
    std::vector<Bytes> frames;
    double mean_bits = 0;
    for (const size_t size : sizes) {
      frames.push_back(frame_from("192.0.2.1", size));
      mean_bits += 8. * static_cast<double>(size) / static_cast<double>(sizes.size());
    }
    for (const double rate : {8000., 10e6, 399e9}) {
      InForce rules(policing(fmt::format("bps: {:.0f}, burst: 4k", rate)));
      Feeder feeder(rules.policy);
      const double gap = mean_bits / rate / 3 * 1e9;
      offer(feeder, frames, kOffered, gap);
      const Traffic passed = rules.policy.totals().verdicts[static_cast<unsigned>(Verdict::Pass)];
      EXPECT_NEAR(static_cast<double>(passed.bytes) * 8 / (kOffered * gap / 1e9) / rate, 1, 0.02) << rate;
    }
  }
}

TEST(Police, LetsJustTheBurstThroughAtOnceAndSavesNoMore) {
  const std::pair<const char*, double> cases[] = {{"pps: 3, burst: 100", 100},
                                                  {"pps: 3, burst: 100, per: source", 100},
                                                  {"pps: 7M, burst: 1", 1},
                                                  {"pps: 1000", 100},
                                                  {"pps: 1", 2},
                                                  {"bps: 1M, burst: 1050", 10},
                                                  {"bps: 1M, burst: 10", 1},
                                                  {"bps: 1M", 125}};
  for (const auto& [argument, burst] : cases) {
    InForce rules(policing(argument));
    Feeder feeder(rules.policy);
    for (const uint64_t start : {uint64_t{0}, 5000 * kSecond})
      EXPECT_EQ(offer(feeder, {frame_from("192.0.2.1")}, 500, 0, start)[0], burst) << argument;
  }
}

TEST(Police, SourcesShareALimitOnlyWithinTheirPrefix) {
  struct Case {
    const char* per;
    const char* one;
    const char* other;
    bool share;
  };
  const Case cases[] = {
      {"rule", "192.0.2.1", "2001:db8::1", true},
      {"source", "192.0.2.1", "192.0.2.0", false},
      {"source", "2001:db8::1", "2001:db8::", false},
      {"source", "2001:db8::1", "2001:db8::1:0:1", false},
      {"source", "0.0.0.1", "0:0:0:1::", false},
      {"prefix", "192.0.2.1", "192.0.2.255", true},
      {"prefix", "192.0.2.1", "192.0.3.1", false},
      {"prefix", "2001:db8::1", "2001:db8::ffff:0:0:0", true},
      {"prefix", "2001:db8::1", "2001:db8:0:1::1", false},
      {"prefix, ipv4_prefix: 15", "198.18.0.1", "198.19.255.1", true},
      {"prefix, ipv6_prefix: 47", "2001:db8::1", "2001:db8:1::1", true},
      {"prefix, ipv6_prefix: 47", "2001:db8::1", "2001:db8:2::1", false},
      {"prefix, ipv6_prefix: 100", "2001:db8::1", "2001:db8::fff:ffff", true},
      {"prefix, ipv6_prefix: 100", "2001:db8::1", "2001:db8::1000:0", false},
      {"prefix, ipv4_prefix: 0, ipv6_prefix: 0", "192.0.2.1", "10.0.0.1", true},
      {"prefix, ipv4_prefix: 0, ipv6_prefix: 0", "192.0.2.1", "2001:db8::1", false},
  };
  for (const Case& each : cases) {
    for (const char* rate : {"pps: 1000, burst: 10", "bps: 800k, burst: 1000"}) {
      InForce rules(policing(fmt::format("{}, per: {}", rate, each.per)));
      Feeder feeder(rules.policy);
      const auto passed = offer(feeder, {frame_from(each.one), frame_from(each.other)}, 8000, 1e9 / 8000);
      EXPECT_NEAR((passed[0] + passed[1]) / (each.share ? 1000 : 2000), 1, 0.02)
          << each.per << ' ' << each.other;
    }
  }
}

TEST(Police, FramesWithoutASourceShareOneLimit) {
  InForce rules(policing("pps: 1, burst: 5, per: source"));
  Feeder feeder(rules.policy);
  const auto passed =
      offer(feeder, {ethernet(arp(1, "192.0.2.1")), ethernet(arp(1, "192.0.2.7")), frame_from("192.0.2.1")},
            100, 0);
  EXPECT_EQ(passed[0] + passed[1], 5);
  EXPECT_EQ(passed[2], 5);
}

TEST(Police, EachRuleHasItsOwnLimitWhichOutlastsOtherChanges) {
  InForce rules(two_ports(R"(stages:
- name: s
  rules:
  - {name: a, match: {src_ip: 192.0.2.1}, actions: &limit [{police: {pps: 1, burst: 5}}], verdict: pass}
  - {name: b, match: {src_ip: 192.0.2.2}, actions: *limit, verdict: pass})"));
  Feeder feeder(rules.policy);
  const std::vector<Bytes> frames = {frame_from("192.0.2.1"), frame_from("192.0.2.2")};
  EXPECT_THAT(offer(feeder, frames, 100, 0), ElementsAre(5, 5));

  Change changes[] = {{Change::Kind::Replace, "s", rules.config.rules[0][0]},
                      {Change::Kind::Delete, "s", rules.config.rules[0][1]},
                      {Change::Kind::Add, "s", rules.config.rules[0][1]}};
  changes[0].rule.priority = 7;
  ASSERT_TRUE(rules.policy.commit({.changes = std::span(changes).first(2)}).empty());
  ASSERT_TRUE(rules.policy.commit({.changes = std::span(changes).last(1)}).empty());
  EXPECT_THAT(offer(feeder, frames, 100, 0), ElementsAre(0, 5));
}

TEST(Police, WorkersShareTheLimit) {
  constexpr unsigned kWorkers = 4;
  constexpr uint64_t kGap = 5000;
  const std::vector<Bytes> frames = {frame_from("192.0.2.1"), frame_from("2001:db8::1")};
  const std::pair<const char*, double> cases[] = {{"pps: 20k, burst: 1k", 21'000},
                                                  {"bps: 16M, burst: 100k", 21'000},
                                                  {"pps: 10k, burst: 500, per: source", 21'000}};
  for (const auto& [argument, expected] : cases) {
    InForce rules(policing(argument), kWorkers);
    std::atomic<uint64_t> clock = 0;
    std::vector<std::jthread> threads;
    for (unsigned worker = 0; worker < kWorkers; ++worker) {
      threads.emplace_back([&, worker] {
        Feeder feeder(rules.policy, worker);
        for (uint64_t now; (now = clock.fetch_add(kMaxBurst * kGap)) < kSecond; std::this_thread::yield())
          offer(feeder, frames, kMaxBurst, kGap, now);
      });
    }
    threads.clear();
    const RuleInfo rule = rules.rule("s", "r");
    EXPECT_NEAR(static_cast<double>(rule.traffic.packets - rule.policed->packets) / expected, 1, 0.02)
        << argument;
  }
}

// The bucket is emptied at both ends and is too deep to fill in between, so a busy machine changes nothing.
TEST(Police, LiveWorkersGoByTheMachinesClock) {
  using Clock = std::chrono::steady_clock;
  constexpr double kRate = 2000;
  InForce rules(policing("pps: 2000, burst: 60k"), 3);
  const Bytes frame = frame_from("192.0.2.1");
  const auto empty_bucket = [&](unsigned worker, Clock::time_point not_before) {
    for (Feeder feeder(rules.policy, worker);;) {
      while (!feeder.is_full()) feeder.add(frame);
      const Clock::time_point before = Clock::now();
      if (feeder.send().with_verdict(Verdict::Drop) != 0 && before >= not_before)
        return std::pair(before, Clock::now());
    }
  };
  const auto passed = [&] {
    return rules.policy.totals().verdicts[static_cast<unsigned>(Verdict::Pass)].packets;
  };
  const auto start = empty_bucket(0, {});
  const uint64_t at_start = passed();
  {
    const std::jthread one(empty_bucket, 1, start.second + std::chrono::milliseconds(300));
    const std::jthread other(empty_bucket, 2, start.second + std::chrono::milliseconds(300));
  }
  const auto end = empty_bucket(0, {});
  EXPECT_GE(passed() - at_start,
            0.98 * kRate * std::chrono::duration<double>(end.first - start.second).count());
  EXPECT_LE(passed() - at_start,
            1.02 * kRate * std::chrono::duration<double>(end.second - start.first).count());
}

int64_t resident_kilobytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE) / 1024;
}

TEST(Police, SpoofedSourcesTakeNoMemoryAndFreeNoHeavySender) {
  constexpr uint32_t kBursts = 10'000;
  for (const bool ipv6 : {false, true}) {
    InForce rules(policing("pps: 1000, burst: 5, per: source, sources: 1024"));
    Feeder feeder(rules.policy);
    const Bytes heavy = frame_from(ipv6 ? "2001:db8::1" : "192.0.2.1");
    Bytes spoofed = heavy;
    uint32_t source = 0;
    uint64_t passed[2] = {};
    int64_t resident = 0;
    for (uint32_t n = 0; n < kBursts; ++n) {
      if (n == kBursts / 4) resident = resident_kilobytes();  // once ASan's own stacks are warm
      feeder.add(heavy, n * (kSecond / kBursts));
      while (!feeder.is_full()) {
        std::memcpy(&spoofed[26], &++source, 3);
        spoofed[29] = 9;
        feeder.add(spoofed, n * (kSecond / kBursts));
      }
      const PacketMask mask = feeder.send().with_verdict(Verdict::Pass);
      passed[0] += mask & 1;
      passed[1] += std::popcount(mask >> 1);
    }
    EXPECT_NEAR(static_cast<double>(passed[0]), 1000, 20);
    EXPECT_EQ(passed[1], source);
    // Eight bytes for each would be 3.8 MB.
    EXPECT_LT(resident_kilobytes() - resident, 2500);
  }
}

TEST(Police, MoreHeavySendersThanPlacesAreStillHeldDown) {
  InForce rules(policing("pps: 10, burst: 2, per: source, sources: 64"));
  Feeder feeder(rules.policy);
  std::vector<Bytes> frames(80);
  for (size_t n = 0; n < frames.size(); ++n) frames[n] = frame_from(fmt::format("192.0.2.{}", n));
  double passed = 0;
  for (const double each : offer(feeder, frames, 80'000, 1e9 / 8000)) passed += each;
  EXPECT_LT(passed, 80 * 102 * 1.02);
}

TEST(Police, ReplayGoesByTheCapturesClock) {
  const std::vector<Bytes> frames(1000, frame_from("192.0.2.1"));
  const std::pair<uint64_t, size_t> cases[] = {
      {0, 2}, {kSecond / 100, 101}, {kSecond / 10, 1000}, {86400 * kSecond, 1000}};
  for (const auto& [gap, passed] : cases) {
    InForce rules(policing("pps: 10, burst: 2"));
    rules.replay(frames, gap);
    EXPECT_EQ(rules.replayed("pass.pcap").size(), passed) << gap;
  }
}

TEST(Police, ItsDropsAreShownAndGetNoFurtherAction) {
  InForce rules(acting("{police: {pps: 1, burst: 1}}, {push_vlan: 5}"));
  const Bytes frame = frame_from("192.0.2.1");
  EXPECT_THAT(
      rules.replay({frame, frame}, 0),
      ElementsAre(R"({"packet":1,"verdict":"pass","port":null,"stage":"s","rule":"r"})",
                  R"({"packet":2,"verdict":"drop","port":null,"stage":"s","rule":"r","cause":"policed"})"));
  EXPECT_THAT(rules.replayed("drop.pcap"), ElementsAre(frame));
  EXPECT_THAT(counters_json(rules.policy, {}),
              HasSubstr(R"("name":"r","packets":2,"bytes":200,"policed":{"packets":1,"bytes":100})"));
  EXPECT_THAT(counters_text(rules.policy, {}), HasSubstr(" 100  dropped by an action: policed\n"));
}

TEST(Actions, PrintAsTheyAreRead) {
  const std::pair<const char*, const char*> cases[] = {
      {"{police: {pps: 2.5k}}", "{police: {pps: 2500}}"},
      {"{police: {bps: 1G, burst: 64k, per: Source, sources: 1M}}",
       "{police: {bps: 1000000000, burst: 64000, per: source, sources: 1000000}}"},
      {"{police: {pps: 9, per: prefix, ipv6_prefix: 48}}",
       "{police: {pps: 9, per: prefix, ipv4_prefix: 24, ipv6_prefix: 48}}"},
      {"{push_vlan: {id: 0x10}}", "{push_vlan: 16}"},
      {"{push_vlan: {id: 1, prio: 7, protocol: 802.1AD}}",
       "{push_vlan: {id: 1, prio: 7, protocol: 802.1ad}}"},
      {"{police: {pps: 1, per: destination}}", "{police: {pps: 1, per: destination}}"},
      {"{police: {pps: 1, per: destination, ipv4_prefix: 24}}",
       "{police: {pps: 1, per: destination, ipv4_prefix: 24, ipv6_prefix: 128}}"},
      {"pop_vlan", "pop_vlan"},
      {"{sample: 1k}", "{sample: 1000}"}};
  for (const auto& [written, printed] : cases) {
    const Config config = acting(written);
    const Treatment& treatment = *config.rules[0][0].treatment;
    EXPECT_EQ(print_action(treatment.actions[0]), printed);
    EXPECT_TRUE(*acting(printed).rules[0][0].treatment == treatment) << printed;
  }
}

TEST(Police, EachDestinationHasItsOwnRate) {
  const auto passing = [](const std::string& lengths) {
    InForce rules(acting("{police: {pps: 1, burst: 1, per: destination" + lengths + "}}"));
    Feeder feeder(rules.policy);
    for (const char* address : {"198.51.100.1", "198.51.100.2", "198.51.101.1"}) {
      for (const char* source : {"192.0.2.1", "10.0.0.1"})
        feeder.add(ethernet(ipv4(udp(1, 2), {.src = source, .dst = address})), 0);
    }
    for (const char* address : {"2001:db8:c::1", "2001:db8:c::2", "2001:db8:d::1"}) {
      for (const char* source : {"2001:db8::1", "fd00::2"})
        feeder.add(ethernet(ipv6(udp(1, 2), {.src = source, .dst = address})), 0);
    }
    return feeder.send().with_verdict(Verdict::Pass);
  };
  EXPECT_EQ(passing(""), 0b010101'010101);
  EXPECT_EQ(passing(", ipv4_prefix: 24, ipv6_prefix: 64"), 0b010001'010001);
}

TEST(Actions, BadArgumentsAreExplainedAtTheirPlace) {
  const std::pair<const char*, const char*> cases[] = {
      {"police", "3:1: police needs a rate"},
      {"{police: 100}", "3:10: police needs a rate"},
      {"{police: {burst: 5}}", "3:10: police needs a rate"},
      {"{police: {pps: 0}}", "3:16: pps is '0'; expected a whole number from 1"},
      {"{police: {pps: -5}}", "3:16: pps is '-5'"},
      {"{police: {pps: 1.5}}", "3:16: pps is '1.5'"},
      {"{police: {pps: 99999999999999999999G}}", "3:16: pps is"},
      {"{police: {pps: [1]}}", "3:16: "},
      {"{police: {bps: 10Mbit}}", "3:16: bps is '10Mbit'"},
      {"{police: {pps: 1, bps: 1k}}", "3:24: police takes pps or bps"},
      {"{police: {pps: 1, pps: 2}}", "3:19: the key 'pps' is repeated"},
      {"{police: {pps: 1, brust: 2}}", "3:19: unknown key 'brust' in police"},
      {"{police: {pps: 1, burst: 0}}", "3:26: the burst in packets is '0'"},
      {"{police: {bps: 8k, burst: 1G}}", "3:27: the burst in bytes is '1G'"},
      {"{police: {pps: 1, per: flow}}", "3:24: cannot police per 'flow'"},
      {"{police: {pps: 1, ipv4_prefix: 8}}", "3:32: ipv4_prefix needs `per: prefix`"},
      {"{police: {pps: 1, per: prefix, ipv4_prefix: 33}}",
       "3:45: ipv4_prefix is '33'; expected a number from 0 to 32"},
      {"{police: {pps: 1, sources: 8}}", "3:28: sources needs `per: source`"},
      {"push_vlan", "3:1: push_vlan needs a VLAN id"},
      {"{push_vlan: 4095}", "3:13: the VLAN id is '4095'; expected a number from 0 to 4094"},
      {"{push_vlan: {id: 1, prio: 8}}", "3:27: prio is '8'"},
      {"{push_vlan: {id: 1, protocol: ip}}", "3:31: the protocol is 'ip'"},
      {"{pop_vlan: 5}", "3:12: pop_vlan takes no argument"},
      {"sample", "3:1: sample needs a number"},
      {"{sample: 0}", "3:10: sample is '0'"},
      {"{sample: 2}, {sample: 3}", ": a rule may have only one sample action"}};
  for (const auto& each : cases)
    EXPECT_THAT(input_error([&] { const InForce rules(acting(each.first)); }), HasSubstr(each.second))
        << each.first;
}

}  // namespace
}  // namespace weir::test
