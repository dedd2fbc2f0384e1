// config/host.yaml and config/scrubber.yaml.
#include "tests/modules/rig/rig.h"
#include "tests/support/paths.h"
#include "weir/config/yaml.h"

namespace weir::test {
namespace {

// The example, with 192.0.2.66 banned and, if it has that set, 203.0.113.99 attacked.
Config example(const std::string& name) {
  std::string text = read_file(source_path("config/" + name));
  for (const auto& [set, address] : {std::pair("banned: {", "192.0.2.66"), {"attacked: {", "203.0.113.99"}}) {
    if (const size_t at = text.find(set); at != std::string::npos)
      text.insert(at + std::strlen(set), std::string("addresses: ") + address);
  }
  return parse_config(text, name);
}

// Such as "drop junk/banned", "pass host" or "drop default".
std::string fate_in(const std::string& trace_line) {
  const YamlDocument line(trace_line);
  const auto text = [&](std::string_view key) { return std::string(line.root().find(key)->text()); };
  if (line.root().find("host") != nullptr) return "pass host";
  if (line.root().find("rule")->kind() == Node::Kind::Empty) return text("verdict") + " default";
  return text("verdict") + ' ' + text("stage") + '/' + text("rule");
}

void expect_fates(InForce& rules, const std::vector<std::pair<Layer, const char*>>& cases) {
  std::vector<Bytes> frames;
  frames.reserve(cases.size());
  for (const auto& each : cases) frames.push_back(ethernet(each.first));
  const std::vector<std::string> trace = rules.replay(frames);
  ASSERT_EQ(trace.size(), cases.size());
  for (size_t i = 0; i < trace.size(); ++i)
    EXPECT_EQ(fate_in(trace[i]), cases[i].second) << "packet " << i + 1;
}

// A second of 10,000 packets, of which every 200th is `honest`. Returns how many of each kind were let
// through.
std::pair<size_t, size_t> flood(const std::string& name, const Layer& attack, const Layer& honest) {
  std::vector<Bytes> frames(10'000, ethernet(attack));
  for (size_t n = 0; n < frames.size(); n += 200) frames[n] = ethernet(honest);
  const std::vector<std::string> trace = InForce(example(name)).replay(frames, kSecond / frames.size());
  std::pair<size_t, size_t> through;
  for (size_t n = 0; n < trace.size(); ++n)
    (n % 200 != 0 ? through.first : through.second) +=
        trace[n].find(R"("verdict":"drop")") == std::string::npos;
  return through;
}

TEST(HostExample, LetsItsServicesAndItsOperatorIn) {
  InForce rules(example("host.yaml"));
  expect_fates(rules, {{arp(1), "pass host"},
                       {ipv6(icmpv6(135), {.ttl = 255}), "pass host"},
                       {ipv6(icmpv6(135), {.ttl = 254}), "drop default"},
                       {ipv4(tcp(40000, 22), {.src = "198.51.100.7"}), "pass host"},
                       {ipv4(tcp(40000, 22)), "drop default"},
                       {ipv4(tcp(40000, 443)), "pass services/web"},
                       {ipv6(udp(40000, 443)), "pass services/quic"},
                       {ipv4(tcp(40000, 443), {.src = "192.0.2.66"}), "drop junk/banned"},
                       {ipv4(tcp(40000, 443, 0x03)), "drop services/invalid"},
                       {ipv4(udp(11211, 443)), "drop services/reflected"},
                       {ipv4(udp(53, 161)), "drop default"},
                       {ipv4(tcp(443, 40000, 0x12)), "drop services/invalid"},
                       {ipv4(udp(67, 68)), "pass services/dhcp"},
                       {ipv4(icmp(8)), "pass services/ping"}});
}

TEST(HostExample, AFloodLeavesRoomForOthers) {
  const Layer client = ipv4(tcp(1, 443), {.src = "192.0.2.2"});
  EXPECT_EQ(flood("host.yaml", ipv4(tcp(1, 443)), client).second, 50);
  EXPECT_THAT(flood("host.yaml", ipv6(icmpv6(128)), client), testing::Pair(1099, 50));
}

Layer sent_to(const std::string& address, const Layer& transport) {
  return ipv4(transport, {.dst = address});
}

TEST(ScrubberExample, EachAddressHasItsOwnRules) {
  InForce rules(example("scrubber.yaml"));
  const Layer reflection = udp(123, 4444, Bytes(440, 0));
  expect_fates(rules,
               {{ipv4(tcp(179, 40000), {.src = "198.51.100.1", .dst = "198.51.100.2"}), "pass junk/bgp-out"},
                {sent_to("198.51.100.2", tcp(40000, 179)), "drop divert/strangers"},
                {sent_to("203.0.113.10", tcp(1, 443)), "tx clean/back"},
                {ipv6(tcp(1, 443, 0x10), {.dst = "2001:db8:c::10"}), "tx clean/back"},
                {sent_to("203.0.113.10", udp(1, 53)), "drop web/rest"},
                {sent_to("203.0.113.10", tcp(443, 40000, 0x12)), "tx clean/back"},
                {sent_to("203.0.113.10", tcp(443, 40000, 0x10)), "tx clean/back"},
                {sent_to("203.0.113.10", tcp(443, 40000, 0x04)), "tx clean/back"},
                {sent_to("203.0.113.10", udp(123, 40000, Bytes(48, 0))), "tx clean/back"},
                {sent_to("203.0.113.10", udp(123, 40000, Bytes(440, 0))), "drop web/reflected"},
                {sent_to("203.0.113.10", udp(7, 40000)), "drop web/rest"},
                {sent_to("203.0.113.10", tcp(1, 40000)), "drop web/rest"},
                {sent_to("203.0.113.53", tcp(1, 3306)), "drop dns/rest"},
                {sent_to("203.0.113.53", reflection), "drop dns/reflected"},
                {sent_to("203.0.113.53", udp(53, 2000)), "tx clean/back"},
                {sent_to("203.0.113.53", udp(1, 53)), "tx clean/back"},
                {sent_to("203.0.113.53", tcp(1, 443)), "drop dns/rest"},
                {sent_to("203.0.113.99", reflection), "drop attacked/reflected"},
                {sent_to("203.0.113.99", tcp(1, 25)), "tx clean/back"},
                {sent_to("203.0.113.98", reflection), "tx clean/back"},
                {ipv4(tcp(1, 443), {.src = "192.0.2.66", .dst = "203.0.113.10"}), "drop junk/banned"}});
}

TEST(ScrubberExample, CleanTrafficGoesBackTaggedAndCannotLoop) {
  InForce rules(example("scrubber.yaml"));
  const Layer packet = sent_to("203.0.113.10", tcp(1, 443));
  const Bytes returned = ethernet(packet, {.dst = 0x020000000001, .src = 0x020000000002, .vlans = {200}});
  EXPECT_EQ(fate_in(rules.replay({ethernet(packet), returned}).at(1)), "drop junk/looped");
  EXPECT_THAT(rules.replayed("tx.pcap"), ElementsAre(returned));
}

TEST(ScrubberExample, AnAckOrResetFloodSparesConnectionsAndOtherAddresses) {
  for (const uint16_t flags : {0x10, 0x04}) {
    // A tenth of a second, in which the limit and its burst allow 2,000.
    std::vector<Bytes> frames = {ethernet(sent_to("203.0.113.10", tcp(1, 443)))};
    for (uint16_t n = 1; n < 10'000; ++n) {
      frames.push_back(ethernet(n % 100 == 0   ? sent_to("203.0.113.10", tcp(1, 443, 0x10))
                                : n % 100 == 1 ? ipv6(tcp(1, 443, 0x10), {.dst = "2001:db8:c::10"})
                                               : sent_to("203.0.113.10", tcp(n, 443, flags))));
    }
    const std::vector<std::string> trace =
        InForce(example("scrubber.yaml")).replay(frames, kSecond / 100'000);
    size_t through[2] = {};
    for (size_t n = 0; n < trace.size(); ++n)
      through[n % 100 < 2 ? 0 : 1] += trace[n].find(R"("verdict":"tx")") != std::string::npos ? 1 : 0;
    EXPECT_EQ(through[0], 200);
    EXPECT_NEAR(through[1], 2000, 10);
  }
}

TEST(ScrubberExample, AFloodOnOneAddressSparesAnother) {
  EXPECT_THAT(flood("scrubber.yaml", sent_to("203.0.113.10", icmp(8)), sent_to("203.0.113.53", icmp(8))),
              testing::Pair(1099, 50));
}

}  // namespace
}  // namespace weir::test
