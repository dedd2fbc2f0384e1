// One policy, written for each stage type.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "tests/cls/u32/rig.h"
#include "tests/support/frames.h"

namespace weir::test {
namespace {

struct Spellings {
  std::vector<std::string> flower, u32, bpf;
};

// Rule `n` tests the protocol, two prefixes and perhaps ports.
void add_spellings(std::mt19937& random, unsigned n, Spellings& rules) {
  const bool is_tcp = random() % 2 == 0;
  std::string flower = fmt::format("ip_proto: {}", is_tcp ? "tcp" : "udp");
  std::string u32 = fmt::format("{{at: 9, size: 1, value: {}}}", is_tcp ? 6 : 17);
  std::string bpf = is_tcp ? "ip and tcp" : "ip and udp";
  for (const auto& [side, at] : {std::pair("src", 0), std::pair("dst", 1)}) {
    const unsigned length = 16 + 8 * (random() % 3);
    const std::string prefix = fmt::format("10.{}.{}.{}/{}", random() % 3, length > 16 ? random() % 2 : 0,
                                           length > 24 ? random() % 2 : 0, length);
    flower += fmt::format(", {}_ip: {}", side, prefix);
    u32 += fmt::format(", {{at: {}, value: {}}}", 12 + 4 * at, prefix);
    bpf += fmt::format(" and {} net {}", side, prefix);
    if (random() % 2 == 0) continue;
    const unsigned port = 1000 + random() % 3;
    flower += fmt::format(", {}_port: {}", side, port);
    u32 += fmt::format(", {{from: transport, at: {}, size: 2, value: {}}}", 2 * at, port);
    bpf += fmt::format(" and {} port {}", side, port);
  }
  const std::string rest =
      fmt::format(", name: r{}, priority: {}, verdict: {}}}", n, random() % 5, n % 2 == 0 ? "drop" : "tx");
  rules.flower.push_back("{match: {" + flower + "}" + rest);
  rules.u32.push_back("{eth_type: ipv4, match: [" + u32 + "]" + rest);
  rules.bpf.push_back("{filter: " + bpf + rest);
}

Bytes some_frame(std::mt19937& random) {
  const auto address = [&] { return fmt::format("10.{}.{}.{}", random() % 3, random() % 2, random() % 2); };
  const uint16_t from = 1000 + random() % 3;
  const uint16_t to = 1000 + random() % 3;
  const Layer transport = random() % 9 == 0 ? icmp(8) : random() % 2 == 0 ? tcp(from, to) : udp(from, to);
  if (random() % 20 == 0) return ethernet(random() % 2 == 0 ? ipv6(transport) : arp(1, address(), address()));
  const uint16_t fragment = std::array<uint16_t, 5>{0, 0, 0x4000, 0x2000, 9}[random() % 5];
  return ethernet(ipv4(
      transport,
      {.src = address(), .dst = address(), .fragment = fragment, .options = Bytes(4 * (random() % 3), 1)}));
}

TEST(StageTypes, OnePolicyInAllThreePicksTheSameRules) {
  for (unsigned seed = 1; seed <= 3; ++seed) {
    std::mt19937 random(seed);
    Spellings rules;
    for (unsigned n = 0; n < 100 * seed; ++n) add_spellings(random, n, rules);
    std::vector<Bytes> frames(1000);
    for (Bytes& frame : frames) frame = some_frame(random);

    const auto winners = [&](const char* type, const std::vector<std::string>& written) {
      StageRig rig(type);
      EXPECT_TRUE(rig.edit(written).empty());
      return rig.winners(frames);
    };
    const std::vector<std::string> expected = winners("flower", rules.flower);
    EXPECT_EQ(winners("u32", rules.u32), expected) << "seed " << seed;
    EXPECT_EQ(winners("bpf", rules.bpf), expected) << "seed " << seed;
    EXPECT_GT(std::set(expected.begin(), expected.end()).size(), 30U);
  }
}

}  // namespace
}  // namespace weir::test
