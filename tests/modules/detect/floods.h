// Floods and crowds over ordinary traffic, in `weir replay`. Each case prints its figures. WEIR_FLOOD_SEED,
// WEIR_FLOOD_SCALE and WEIR_FLOOD_START vary the seed, the rates and the seconds of calm.
#pragma once

#include <fmt/core.h>

#include <cmath>

#include "tests/modules/detect/traffic.h"

namespace weir::test {

inline double setting(const char* name, double usual) {
  const char* const text = std::getenv(name);
  return text != nullptr ? std::strtod(text, nullptr) : usual;
}

class Floods : public testing::Test {
 protected:
  void add_flood(const std::function<void(Datagram&)>& shape, double pps = 5000) {
    traffic.add_flood(start, end, pps, shape);
  }

  void replay(const std::string& keys = "mitigate: auto",
              const std::string& rest = "stages: [{name: auto}]") {
    traffic.add_ordinary(0, last.value_or(end));
    result = traffic.replay(keys, rest);
    attacks = result.counters.items("attacks");
    std::string figures;
    for (const double dropped : result.dropped)
      figures += std::isnan(dropped) ? "" : fmt::format("{:.2f}% dropped, ", 100 * dropped);
    fmt::print("{}: {}{:.2f}% spared, {} lost, {} challenged, {} attacks, {} rules\n",
               testing::UnitTest::GetInstance()->current_test_info()->name(), figures, 100 * result.spared,
               result.ordinary_lost, result.ordinary_challenged, attacks.size(), rules().size());
  }

  std::vector<const Report*> rules() const {
    std::vector<const Report*> all;
    for (const Report* attack : attacks)
      std::ranges::copy(attack->items("signatures"), std::back_inserter(all));
    return all;
  }

  void expect_stopped(size_t most_rules, const std::string& target = "203.0.113.10") {
    replay();
    for (const double dropped : result.dropped) EXPECT_GE(dropped, 0.99);
    EXPECT_GE(result.spared, 0.99);
    EXPECT_LE(rules().size(), most_rules);
    ASSERT_FALSE(attacks.empty());
    EXPECT_EQ(attacks[0]->text("target"), target);
  }

  void expect_only_an_alert() {
    replay();
    EXPECT_EQ(result.ordinary_lost + result.ordinary_challenged, 0);
    EXPECT_THAT(attacks, testing::Not(testing::IsEmpty()));
    EXPECT_THAT(rules(), testing::IsEmpty());
  }

  void TearDown() override {
    for (const Report* attack : attacks) {
      if (HasFailure()) fmt::print("{}", attack->json());
    }
  }

  static void as_ntp(Datagram& packet) {
    packet.src_port = 123;
    packet.length = 448;
  }

  static void as_tcp(Datagram& packet, uint8_t flags, uint8_t header = 20) {
    packet.protocol = 6;
    packet.dst_port = 443;
    packet.flags = flags;
    packet.length = packet.tcp_header = header;
  }

  // Large answers, each in three fragments.
  void as_dns_fragment(Datagram& packet) {
    const unsigned part = traffic.between(0, 2);
    packet.src_port = 53;
    packet.dont_fragment = false;
    packet.more_fragments = part != 2;
    packet.fragment_offset = part * 181;
    packet.length = part != 2 ? 1448 : traffic.between(100, 1100);
  }

  // One connection, of 6,000 packets a second.
  void add_transfer(Datagram packet, uint32_t sent, uint32_t received) {
    traffic.arrivals(start, end, 6000, [&](double time) {
      packet.time = time;
      packet.sequence += sent;
      packet.acknowledged += received;
      traffic.add(packet);
    });
  }

  Scenario traffic{static_cast<uint64_t>(setting("WEIR_FLOOD_SEED", 1)), setting("WEIR_FLOOD_SCALE", 1)};
  double start = setting("WEIR_FLOOD_START", 10);
  double end = start + 5;
  std::optional<double> last;  // of ordinary traffic, if that goes on
  Scenario::Result result;
  std::vector<const Report*> attacks;
};

}  // namespace weir::test
