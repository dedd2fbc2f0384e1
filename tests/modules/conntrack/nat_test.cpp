// Translated frames must equal those that the builder makes with the new addresses, checksums and all.
#include <set>

#include "tests/modules/conntrack/gateway.h"

namespace weir::test {
namespace {

struct Family {
  std::string client, outside, service, server, router;
  bool ipv6;

  // The client's port 4000 becomes 5000, and the service's port 80 the server's 8080.
  std::string rules() const {
    return tracking("{match: {ct_state: new, dst_ip: '" + service +
                    "'}, verdict: tx, actions: [{dnat: {ip: '" + server + "', port: 8080}}, {snat: {ip: '" +
                    outside + "', port: 5000}}]}, {match: {ct_state: new}, verdict: drop}");
  }
  Layer echo(bool request, uint16_t identifier) const {
    Layer layer = ipv6 ? icmpv6(request ? 128 : 129) : icmp(request ? 8 : 0);
    layer.bytes.replace(4, 2, big_endian(identifier, 2));
    return layer;
  }
  Layer error(const Layer& quoted, size_t size) const {
    Layer layer = ipv6 ? icmpv6(1, 4) : icmp(3, 3);
    layer.bytes += quoted.bytes.substr(0, size);
    return layer;
  }
  Layer message(int protocol, bool request, uint16_t client_port, uint16_t server_port) const {
    const uint16_t from = request ? client_port : server_port;
    const uint16_t to = request ? server_port : client_port;
    if (protocol == IPPROTO_TCP) return segment(from, to, request ? kSyn : kSyn | kAck);
    return protocol == IPPROTO_UDP ? udp(from, to, "odd") : echo(request, client_port);
  }
};

const Family kFamilies[] = {
    {"10.0.0.2", "192.0.2.254", "203.0.113.80", "198.51.100.1", "198.51.100.9", false},
    {"fd00::2", "2001:db8::fe", "2001:db8:80::", "2001:db8:1::1", "2001:db8:1::9", true}};

TEST(Nat, TranslatesBothWaysWithErrors) {
  std::vector<Bytes> sent_on;
  for (const Family& at : kFamilies) {
    for (const int protocol : {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP}) {
      SCOPED_TRACE(at.client + " " + std::to_string(protocol));
      Gateway gateway(at.rules());
      const auto expect = [&](const Layer& in, const char* state, const Layer& out) {
        EXPECT_EQ(gateway.send(in), state);
        EXPECT_EQ(gateway.out, ethernet(out));
        sent_on.push_back(gateway.out);
      };
      const Layer request = ip_packet(at.client, at.service, at.message(protocol, true, 4000, 80));
      const Layer passed = ip_packet(at.outside, at.server, at.message(protocol, true, 5000, 8080));
      const Layer answer = ip_packet(at.server, at.outside, at.message(protocol, false, 5000, 8080));
      const Layer returned = ip_packet(at.service, at.client, at.message(protocol, false, 4000, 80));
      const size_t header = at.ipv6 ? 40 : 20;
      EXPECT_EQ(gateway.send(at.router, at.outside, at.error(passed, 99)), "inv");
      expect(request, "new", passed);
      expect(request, "new", passed);
      expect(answer, "est+rpl", returned);
      expect(request, "est", passed);
      for (const size_t size : {header + 8, size_t{99}}) {
        expect(ip_packet(at.router, at.outside, at.error(passed, size)), "rel+rpl",
               ip_packet(at.service, at.client, at.error(request, size)));
        expect(ip_packet(at.client, at.service, at.error(returned, size)), "rel",
               ip_packet(at.outside, at.server, at.error(answer, size)));
      }
      for (size_t size = 0; size < header + 8; ++size)
        EXPECT_EQ(gateway.send(at.router, at.outside, at.error(passed, size)), "inv");
      EXPECT_EQ(gateway.send(at.router, at.client, at.error(passed, 99)), "inv");
    }
  }
  if (!is_installed("tshark")) GTEST_SKIP() << "tshark is not installed";
  const ScratchDirectory scratch;
  const Outcome valid =
      run({"tshark", "-nr", scratch.write("out.pcap", pcap_file(sent_on)), "-oip.check_checksum:TRUE",
           "-otcp.check_checksum:TRUE", "-oudp.check_checksum:TRUE", "-Y",
           "(tcp.checksum.status == 1 or udp.checksum.status == 1 or icmp.checksum.status == 1 or "
           "icmpv6.checksum.status == 1) and not (_ws.malformed or ip.checksum.status == 0 or "
           "tcp.checksum.status == 0 or udp.checksum.status == 0 or icmp.checksum.status == 0 or "
           "icmpv6.checksum.status == 0)"});
  EXPECT_EQ(std::count(valid.out.begin(), valid.out.end(), '\n'), sent_on.size()) << valid.out << valid.err;
}

// The quote must come back as its sender made it, so it follows the same rules for checksums as the packet
// did.
TEST(Nat, ErrorsUndoTheTranslationOfOddPacketsExactly) {
  const Family& at = kFamilies[1];
  const Layer lite{IPPROTO_UDPLITE, udp(4000, 80).bytes, 6, 0, IPPROTO_UDPLITE};
  const Layer dccp{IPPROTO_DCCP, lite.bytes + Bytes(8, '\1'), 6, 0, IPPROTO_DCCP};
  for (const Layer& inner : {source_route(udp(4000, 80)), authenticated(udp(4000, 80)), lite, dccp}) {
    SCOPED_TRACE(inner.type);
    Gateway gateway(at.rules());
    const Layer request = ip_packet(at.client, at.service, inner);
    ASSERT_EQ(gateway.send(request), "new");
    const Layer passed{request.type, gateway.out.substr(14)};
    ASSERT_NE(passed.bytes, request.bytes);
    const auto unknown_error = [&](const Layer& quoted) {
      Layer error = at.error(quoted, 99);
      error.bytes[0] = 100;
      return error;
    };
    EXPECT_EQ(gateway.send(at.router, at.outside, unknown_error(passed)), "rel+rpl");
    EXPECT_EQ(gateway.out, ethernet(ip_packet(at.service, at.client, unknown_error(request))));
  }
}

TEST(Nat, LaterFragmentsFollowTheFirst) {
  for (const Family& at : kFamilies) {
    Gateway gateway(at.rules());
    const auto fragment = [&](const std::string& src, const std::string& dst, uint16_t offset,
                              const Layer& inner) {
      return at.ipv6
                 ? ip_packet(src, dst, ipv6_fragment(offset, true, inner))
                 : ipv4(inner, {.src = src, .dst = dst, .fragment = static_cast<uint16_t>(0x2000 | offset)});
    };
    const Layer rest{IPPROTO_UDP, "the rest"};
    EXPECT_EQ(gateway.send(fragment(at.client, at.service, 1, rest)), "inv");
    EXPECT_EQ(gateway.send(fragment(at.client, at.service, 0, udp(4000, 80))), "new");
    EXPECT_EQ(gateway.out, ethernet(fragment(at.outside, at.server, 0, udp(5000, 8080))));
    EXPECT_EQ(gateway.send(fragment(at.client, at.service, 1, rest)), "new");
    EXPECT_EQ(gateway.out, ethernet(fragment(at.outside, at.server, 1, rest)));
    EXPECT_EQ(gateway.send(fragment(at.server, at.outside, 0, udp(8080, 5000))), "est+rpl");
    EXPECT_EQ(gateway.send(fragment(at.server, at.outside, 1, rest)), "est+rpl");
    EXPECT_EQ(gateway.out, ethernet(fragment(at.service, at.client, 1, rest)));
    gateway.nanoseconds += 4 * kSecond;
    EXPECT_EQ(gateway.send(fragment(at.server, at.outside, 1, rest)), "inv");
    EXPECT_EQ(gateway.send(fragment(at.client, at.service, 0, segment(4000, 80, kSyn))), "new");
    EXPECT_EQ(gateway.send(fragment(at.client, at.service, 1, {IPPROTO_TCP, "newflags"})), "drop");
  }
}

TEST(Nat, LaterFragmentsFollowAFirstThatOpensItsConnectionInTheSameBurst) {
  const auto fragment = [](const std::string& src, const std::string& dst, uint16_t offset,
                           const Layer& inner) {
    return ipv4(inner, {.src = src, .dst = dst, .fragment = static_cast<uint16_t>(0x2000 | offset)});
  };
  const Layer rest{IPPROTO_UDP, "the rest"};
  for (const std::string last :
       {"", "{snat: 192.0.2.7}", "{push_ipip: {src_ip: 203.0.113.1, dst_ip: 203.0.113.2}}"}) {
    Gateway gateway(
        tracking("{match: {dst_port: 53}, actions: [{dnat: 10.9.9.9}, {snat: 192.0.2.254}], verdict: next}") +
        "- {name: last, rules: [{actions: [" + last + "], verdict: tx}]}");
    for (const Layer& packet :
         {fragment("10.0.0.2", "198.51.100.1", 0, udp(7, 53)), fragment("10.0.0.2", "198.51.100.1", 1, rest)})
      gateway.feeder.add(ethernet(packet), 0);
    const Burst& burst = gateway.feeder.send();
    EXPECT_EQ(burst.verdict[1], Verdict::Tx);
    EXPECT_THAT(Bytes(reinterpret_cast<const char*>(burst.data[1]), burst.length[1]),
                testing::EndsWith(fragment("192.0.2.254", "10.9.9.9", 1, rest).bytes))
        << last;
  }
}

TEST(Nat, AMonitorDoesNotChangeWhichAddressesOtherStagesSee) {
  const std::string trial =
      "- {name: trial, mode: monitor, rules: [{name: r, match: {ct_state: established}, verdict: drop}]}\n";
  const std::string edge = "- {name: edge, rules: [{match: {dst_ip: 10.0.0.0/8}, verdict: drop}]}\n";
  const std::string nat = "- {name: nat, rules: [{actions: [{snat: 192.0.2.254}], verdict: tx}]}\n";
  for (const bool behind_edge : {false, true}) {
    Gateway gateway("stages:\n" + (behind_edge ? edge + trial : trial + edge) + nat);
    gateway.send("10.0.0.2", "198.51.100.1", udp(7, 8));
    EXPECT_EQ(gateway.send("198.51.100.1", "192.0.2.254", udp(8, 7)), "est+rpl");
    EXPECT_EQ(gateway.rule("trial", "r").traffic.packets, 1);
    EXPECT_EQ(gateway.out, ethernet(ip_packet("198.51.100.1", "10.0.0.2", udp(8, 7))));
  }
}

TEST(Nat, RulesSeeTheRealAddressesAndAnswersNeedNoRule) {
  Gateway gateway(
      "flow_cache: on\ndefault: drop\nstages:\n"
      "- {name: before, rules: [{match: {dst_ip: 10.0.0.2}, verdict: drop}]}\n"
      "- {name: elsewhere, ports: [lan], rules: [{actions: [{snat: 192.0.2.1}], verdict: next}]}\n"
      "- {name: s, rules: [{match: {src_ip: 10.0.0.2, ct_state: new}, actions: [{snat: 192.0.2.254}], "
      "verdict: tx},\n"
      "  {match: {src_ip: 10.0.0.2, ct_state: +est+snat}, verdict: tx}, {match: {dst_ip: 10.0.0.2}, verdict: "
      "tx}]}");
  EXPECT_EQ(gateway.send("10.0.0.2", "198.51.100.1", udp(7, 8)), "new");
  EXPECT_EQ(gateway.send("198.51.100.1", "192.0.2.254", udp(8, 7)), "est+rpl");
  EXPECT_EQ(gateway.send("10.0.0.2", "198.51.100.1", udp(7, 8)), "est");
  EXPECT_EQ(gateway.out, ethernet(ip_packet("192.0.2.254", "198.51.100.1", udp(7, 8))));
}

TEST(Nat, OneBurstSharesOutThePortsEvenInATunnel) {
  Gateway gateway(
      tracking("{verdict: tx, actions: [{snat: {ip: 192.0.2.8-192.0.2.9, port: 7-9}},"
               "{push_ipip: {src_ip: 203.0.113.1, dst_ip: 203.0.113.2}}]}"));
  for (unsigned n = 0; n < 14; ++n)
    gateway.feeder.add(ethernet(ip_packet("10.0.0." + std::to_string(n / 2), "198.51.100.1", udp(7, 53))), 0);
  const Burst& burst = gateway.feeder.send();
  const auto inner = [&](unsigned i) { return Bytes(reinterpret_cast<const char*>(burst.data[i]) + 34, 28); };
  std::set<Bytes> distinct;
  for (unsigned i = 0; i < 12; i += 2) {
    EXPECT_EQ(inner(i), inner(i + 1));
    distinct.insert(inner(i));
  }
  EXPECT_EQ(distinct.size(), 6);
  EXPECT_EQ(gateway.dropped_for(DropCause::NoNatPort), 2);
  EXPECT_EQ(gateway.figures().connections, 6);
  EXPECT_EQ(gateway.send("10.0.0.1", "198.51.100.1", segment(1, 2, kRst)), "drop");
  EXPECT_EQ(gateway.dropped_for(DropCause::NatInvalid), 1);
}

TEST(Nat, TheInnerPacketIsAnotherConnection) {
  Gateway gateway(
      tracking("{match: {ip_proto: ipip}, actions: [pop_tunnel], verdict: {goto: s}},"
               "{match: {ct_state: new}, actions: [{snat: 192.0.2.254}], verdict: tx}"));
  const auto wrapped = [](const Layer& packet) { return ipv4({IPPROTO_IPIP, packet.bytes}); };
  EXPECT_EQ(gateway.send(wrapped(ip_packet("10.0.0.2", "198.51.100.7", udp(7, 8)))), "new");
  EXPECT_EQ(gateway.send(wrapped(ip_packet("198.51.100.7", "192.0.2.254", udp(8, 7)))), "est+rpl");
  EXPECT_THAT(gateway.out, testing::StartsWith(ethernet(ip_packet("198.51.100.7", "10.0.0.2", udp(8, 7)))));
  EXPECT_EQ(gateway.figures().connections, 2);
}

TEST(Nat, TheSourcePortGivesWayWhenDestinationsMerge) {
  Gateway gateway(tracking("{actions: [{dnat: 10.0.0.2}], verdict: tx}"));
  gateway.send("198.51.100.1", "192.0.2.1", udp(7, 8));
  EXPECT_EQ(gateway.send("198.51.100.1", "192.0.2.2", udp(7, 8)), "new");
  const uint16_t port = load_be16(gateway.out.data() + 34);
  EXPECT_NE(port, 7);
  EXPECT_EQ(gateway.out, ethernet(ip_packet("198.51.100.1", "10.0.0.2", udp(port, 8))));
  gateway.send("10.0.0.2", "198.51.100.1", udp(8, port));
  EXPECT_EQ(gateway.out, ethernet(ip_packet("192.0.2.2", "198.51.100.1", udp(8, 7))));
}

TEST(Nat, AForwardToSeveralPortsSendsTheSameToEachOrToNone) {
  const std::string to_both = "{forward: [wan, lan]}";
  for (const std::string& verdict : {to_both, std::string("next")}) {
    SCOPED_TRACE(verdict);
    Gateway gateway(
        "conntrack: {size: 8, budget: 8}\ndefault: " + to_both +
        "\nstages: [{name: s, rules: [{match: {ct_state: new}, actions: [{dnat: 10.0.0.2}], verdict: " +
        verdict + "}]}]");
    // The second connection's source port gives way, and the last finds the table full of answered ones.
    std::vector<Bytes> frames = {ethernet(ip_packet("198.51.100.1", "192.0.2.1", udp(7, 8))),
                                 ethernet(ip_packet("198.51.100.1", "192.0.2.2", udp(7, 8)))};
    for (uint16_t port = 11; port <= 19; ++port) {
      frames.push_back(ethernet(ip_packet("198.51.100.1", "192.0.2.1", udp(port, 8))));
      if (port < 19) frames.push_back(ethernet(ip_packet("10.0.0.2", "198.51.100.1", udp(8, port))));
    }
    gateway.replay(frames, 1000);
    EXPECT_EQ(gateway.dropped_for(DropCause::ConntrackFull), 1);
    EXPECT_EQ(gateway.replayed("forward-wan.pcap").size(), frames.size() - 1);
    EXPECT_EQ(gateway.replayed("forward-lan.pcap"), gateway.replayed("forward-wan.pcap"));
  }
}

}  // namespace
}  // namespace weir::test
