// Later fragments follow their first, in any order.
#include <fmt/core.h>

#include <random>
#include <set>
#include <thread>

#include "tests/modules/rig/hop.h"
#include "weir/modules/balancer/balancer.h"
#include "weir/modules/fragments/following.h"

namespace weir::test {
namespace {

using fragments::Fate;
using testing::IsEmpty;
using testing::SizeIs;
using testing::UnorderedElementsAreArray;

Bytes datagram_to(uint16_t port, bool is_ipv6, size_t size = 100, uint32_t salt = 0) {
  const Layer inner = udp(1000, port, counting_bytes(size, salt));
  return ethernet(is_ipv6 ? ipv6(inner) : ipv4(inner));
}

std::vector<Bytes> reversed(std::vector<Bytes> frames) {
  std::ranges::reverse(frames);
  return frames;
}

Config filtering(const std::string& rules, const std::string& type = "flower",
                 const std::string& verdict = "drop") {
  return two_ports(
      fmt::format("default: {}\nstages: [{{name: s, type: {}, rules: [{}]}}]", verdict, type, rules));
}

const std::string kDnsPasses = "{name: dns, match: {ip_proto: udp, dst_port: 53}, verdict: pass}";

uint64_t count_of(const InForce& rules, Fate fate) {
  return rules.policy.part<fragments::Following>().count(fate);
}

// Each passes UDP to port 53 and nothing else. libpcap reads no ports behind IPv6's fragment header.
struct PortPolicy {
  const char* type;
  const char* rules;
  const char* verdict;
  bool has_ipv6;
};
constexpr PortPolicy kPortPolicies[] = {
    {"flower", "{match: {dst_port: 53}, verdict: pass}", "drop", true},
    {"flower", "{match: {dst_port: {not: 53}}, verdict: drop}", "pass", true},
    {"flower", "{match: {dst_port: 53}, actions: [{go_on: 1}], verdict: pass}", "drop", true},
    {"u32", "{match: [{from: transport, at: 2, size: 2, value: 53}], verdict: pass}", "drop", true},
    {"u32", "{match: [{at: 22, size: 2, value: 53}], verdict: pass}, {match: [], verdict: drop}", "pass",
     false},
    {"bpf", "{filter: udp dst port 53, verdict: pass}, {filter: udp, verdict: drop}", "pass", false},
    {"bpf", "{filter: not udp dst port 53, verdict: drop}", "pass", false},
    {"bpf",
     "{filter: udp dst portrange 0-53, verdict: pass}, {filter: udp dst portrange 54-65535, verdict: drop}",
     "pass", false}};

// The model: a fragment fares as its whole datagram would, unless its first is lost or two of them overlap.
TEST(Fragments, RandomOrdersLossDuplicatesAndOverlapsAgreeWithTheModel) {
  std::mt19937 random(7);
  for (const PortPolicy& policy : kPortPolicies) {
    SCOPED_TRACE(policy.rules);
    InForce rules(filtering(policy.rules, policy.type, policy.verdict), 3);
    Hop hops[] = {Hop(rules.policy, 0), Hop(rules.policy, 1), Hop(rules.policy, 2)};
    uint64_t frames_sent = 0;
    for (uint32_t round = 0; round < 30; ++round) {
      std::vector<Bytes> frames;
      std::multiset<Bytes> expected;
      std::set<Bytes> orphans;
      std::vector<std::pair<Bytes, Bytes>> overlapping;
      std::set<Bytes> of_overlapping;
      for (uint32_t id = round * 10; id < round * 10 + 10; ++id) {
        const bool allowed = random() % 2 == 0;
        // Some payloads look like the allowed port.
        const Bytes whole = datagram_to(allowed ? 53 : 99, policy.has_ipv6 && random() % 2 == 0,
                                        100 + random() % 300, random() % 50);
        const size_t size = 8 * (3 + random() % 8);
        const std::vector<Bytes> all = fragments_of(whole, id, size);
        std::vector<Bytes> sent;
        for (const Bytes& fragment : all)
          sent.insert(sent.end(), random() % 10 == 0 ? 0 : random() % 5 == 0 ? 2 : 1, fragment);
        if (std::ranges::count(sent, all[1]) != 0 && random() % 5 == 0) {
          sent.push_back(fragment_of(whole, id, size + 8, size));
          overlapping.emplace_back(all[1], sent.back());
          of_overlapping.insert(sent.begin(), sent.end());
        } else if (std::ranges::count(sent, all[0]) == 0) {
          orphans.insert(sent.begin(), sent.end());
        } else if (allowed) {
          expected.insert(sent.begin(), sent.end());
        }
        frames.insert(frames.end(), sent.begin(), sent.end());
      }
      std::ranges::shuffle(frames, random);
      frames_sent += frames.size();
      for (size_t from = 0, size = 0; from < frames.size(); from += size) {
        size = std::min<size_t>(1 + random() % 20, frames.size() - from);
        hops[random() % 3].send({frames.begin() + from, frames.begin() + from + size});
      }
      const auto passed_after = [&](uint64_t nanoseconds) {
        std::multiset<Bytes> passed;
        for (Hop& hop : hops) {
          hop.wait(nanoseconds);
          for (const Bytes& frame : std::exchange(hop.passed, {})) passed.insert(frame);
        }
        return passed;
      };
      const std::multiset<Bytes> at_once = passed_after(0);
      std::multiset<Bytes> in_all = passed_after(5 * kSecond);
      for (const Bytes& late : in_all) ASSERT_TRUE(orphans.contains(late) || of_overlapping.contains(late));
      in_all.insert(at_once.begin(), at_once.end());
      for (const auto& [one, other] : overlapping)
        ASSERT_FALSE(in_all.contains(one) && in_all.contains(other));
      std::multiset<Bytes> plain = at_once;
      std::erase_if(plain, [&](const Bytes& frame) { return of_overlapping.contains(frame); });
      ASSERT_TRUE(plain == expected) << "round " << round << ": " << plain.size() << " of "
                                     << expected.size();
    }
    EXPECT_EQ(rules.policy.totals().received.packets, frames_sent);
    EXPECT_GT(count_of(rules, Fate::HandedOver), 0);
    EXPECT_GT(rules.dropped_for(DropCause::BadFragment), 0);
  }
}

TEST(Fragments, WorkersThatRunAtOnceLoseNone) {
  InForce rules(filtering(kDnsPasses), 2);
  Hop hops[] = {Hop(rules.policy, 0), Hop(rules.policy, 1)};
  constexpr uint32_t kAtOnce = 100;  // no inbox fills
  for (uint32_t round = 0; round < 20; ++round) {
    std::vector<Bytes> halves[2];
    for (uint32_t id = round * kAtOnce; id < (round + 1) * kAtOnce; ++id) {
      for (const uint32_t half : {0, 1})
        halves[(id + half) % 2].push_back(fragment_of(datagram_to(53, false), id, 56 * half, 56));
    }
    {
      const std::jthread other([&] { hops[1].send(halves[1], kWan, 3); });
      hops[0].send(halves[0], kWan, 3);
    }
    for (Hop& hop : hops) hop.wait();
  }
  EXPECT_EQ(hops[0].passed.size() + hops[1].passed.size(), 2 * 20 * kAtOnce);
}

TEST(Fragments, AThousandDatagramsUnderWayKeepTheirWorkers) {
  fragments::Exchange exchange(4);
  std::mt19937_64 random(1);
  unsigned lost = 0;
  for (int round = 0; round < 200; ++round) {
    std::vector<std::pair<uint64_t, unsigned>> owners(1000);
    for (auto& [datagram, owner] : owners) {
      datagram = random();
      owner = exchange.claim(datagram, random() % 4);
    }
    for (const auto& [datagram, owner] : owners)
      lost += exchange.claim(datagram, (owner + 1) % 4) != owner ? 1 : 0;
  }
  EXPECT_LT(lost, 10);  // with one claim to a set, it would be thousands
}

TEST(Fragments, OverlapsAndTinyOnesAreDropped) {
  for (const bool is_ipv6 : {false, true}) {
    InForce rules(filtering("{match: {dst_port: 99}, verdict: drop}", "flower", "pass"));
    Hop hop(rules.policy);
    const auto passing = [&](const std::vector<Bytes>& frames) {
      hop.send(frames, kWan, 1);
      hop.wait(5 * kSecond);
      return std::exchange(hop.passed, {}).size();
    };
    const Bytes whole = datagram_to(53, is_ipv6);
    const auto part = [&](size_t begin, size_t size) { return fragment_of(whole, 1, begin, size); };
    EXPECT_EQ(passing({part(0, 48), part(40, 24), part(48, 99)}), 1);
    EXPECT_EQ(passing({part(48, 99), part(40, 24), part(0, 40)}), 0);
    EXPECT_EQ(passing({part(48, 99), part(40, 24)}), 0);
    EXPECT_EQ(passing({part(0, 48), part(48, 99), part(40, 24)}), 2);
    EXPECT_EQ(passing({part(0, 48), fragment_of(datagram_to(54, is_ipv6), 1, 0, 48), part(48, 99)}), 1);
    EXPECT_EQ(passing({part(0, 48), part(56, 99), fragment_of(datagram_to(53, is_ipv6, 200), 1, 112, 8)}), 2);
    EXPECT_EQ(passing({part(0, 48), part(0, 48), part(48, 99), part(48, 99)}), 4);
    const Layer segment = tcp(1, 2, 0x02, counting_bytes(40));
    const Bytes syn = ethernet(is_ipv6 ? ipv6(segment) : ipv4(segment));
    EXPECT_EQ(passing({fragment_of(syn, 1, 8, 99), fragment_of(syn, 2, 0, 8), fragment_of(syn, 2, 16, 99)}),
              0);

    // An id may come again once its datagram is complete.
    const std::vector<Bytes> next = fragments_of(datagram_to(54, is_ipv6, 150, 9), 1, 64);
    EXPECT_EQ(passing({part(0, 48), part(48, 99), next[1], next[0], next[2]}), 5);
    EXPECT_EQ(passing(reversed(fragments_of(datagram_to(53, is_ipv6, 65000), 1, 552))), 118);
  }
}

TEST(Fragments, RulesThatNameThemKeepTheirMeaning) {
  const struct {
    const char* type;
    std::string rules;
    size_t passed;  // of three
  } cases[] = {
      {"flower", kDnsPasses + ", {match: {ip_flags: frag}, verdict: drop}", 1},
      {"flower", "{match: {ip_flags: firstfrag}, verdict: drop}, " + kDnsPasses, 2},
      {"flower", "{match: {ip_flags: lastfrag}, verdict: drop}, " + kDnsPasses, 2},
      {"flower", "{match: {ip_flags: frag/nofirstfrag, ip_len: 68}, verdict: drop}, " + kDnsPasses, 2},
      {"flower", "{match: {ip_flags: [nofrag, firstfrag], dst_port: 53}, verdict: pass}", 1},
      {"flower", "{match: {ip_len: 60-100, dst_port: 53}, verdict: pass}", 3},
      {"bpf", "{filter: udp port 53, verdict: pass}, {filter: 'ip[6:2] & 0x1fff != 0', verdict: drop}", 1},
      {"bpf", "{filter: 'ip[6:2] & 0x3fff = 0x2000', verdict: drop}, {filter: udp, verdict: pass}", 2},
      {"u32", "{match: [{at: 6, size: 2, value: 0x2000, mask: 0x3fff}], verdict: pass}", 1}};
  for (const auto& each : cases) {
    InForce rules(filtering(each.rules, each.type));
    Hop hop(rules.policy);
    hop.send(reversed(fragments_of(datagram_to(53, false), 1, 48)));
    EXPECT_THAT(hop.passed, SizeIs(each.passed)) << each.rules;
  }
}

TEST(Fragments, FollowFlagsTypesExtensionHeadersAndRewrittenPorts) {
  InForce rules(two_ports(R"(default: drop
stages:
  - {name: a, rules: [{match: {dst_port: 54}, actions: [{set: {dst_port: 53}}], verdict: next}]}
  - name: b
    rules: [{match: {icmp_type: 8}, verdict: pass}, {match: {tcp_flags: +ack}, verdict: pass}, )" +
                          kDnsPasses + "]"));
  Hop hop(rules.policy);
  const auto long_icmp = [](uint8_t type) { return Layer{1, icmp(type).bytes + counting_bytes(80)}; };
  const Bytes data = counting_bytes(70);
  uint32_t id = 0;
  for (const auto& [packet, passes] : {std::pair(ipv4(long_icmp(8)), true),
                                       {ipv4(long_icmp(0)), false},
                                       {ipv6(tcp(1, 2, 0x10, data)), true},
                                       {ipv6(tcp(1, 2, 0x02, data)), false},
                                       {ipv6(extension(60, udp(1, 53, data))), true},
                                       {ipv4(udp(1, 54, data)), true}}) {
    hop.send(reversed(fragments_of(ethernet(packet), ++id, 32)));
    EXPECT_THAT(std::exchange(hop.passed, {}), SizeIs(passes ? 3 : 0)) << id;
  }
}

TEST(Fragments, OnesThatHideTheirProtocolFollowEvenIfNoRuleReadsPorts) {
  const Layer datagram = udp(1, 53, counting_bytes(70));
  const std::vector<Bytes> hiding = reversed(fragments_of(ethernet(ipv6(extension(60, datagram))), 1, 32));
  for (const auto& [verdict, otherwise, passed] : {std::tuple("pass", "drop", 3), {"drop", "pass", 0}}) {
    InForce rules(
        filtering(fmt::format("{{match: {{ip_proto: udp}}, verdict: {}}}", verdict), "flower", otherwise));
    Hop hop(rules.policy);
    hop.send(hiding, kWan, 1);
    hop.wait(5 * kSecond);
    EXPECT_THAT(hop.passed, SizeIs(passed)) << verdict;
    hop.send(
        {fragment_of(ethernet(ipv6(datagram)), 2, 32, 32), fragment_of(ethernet(ipv4(datagram)), 2, 32, 32)});
    EXPECT_EQ(count_of(rules, Fate::Held), 2);
  }
}

const std::string kUnwrap =
    "{name: unwrap, rules: [{match: {dst_ip: [10.0.0.2, 'fd00::2']}, actions: [pop_tunnel], verdict: ";

TEST(Fragments, InATunnelTheyFollowInAnyOrderAndAcrossWorkers) {
  const std::string inner =
      "{name: inner, rules: [" + kDnsPasses + ", {match: {ip_ttl: 9, dst_port: 99}, verdict: drop}]}";
  const std::string policies[] = {kUnwrap + "next}]}, " + inner, inner + ", " + kUnwrap + "{goto: inner}}]}"};
  std::mt19937 random(3);
  for (const char* push :
       {"vxlan: {vni: 1,", "geneve: {vni: 1,", "gre: {key: 7,", "gre: {payload: ip,", "ipip: {", "gue: {"}) {
    for (const char* ends : {"src_ip: 10.0.0.1, dst_ip: 10.0.0.2", "src_ip: 'fd00::1', dst_ip: 'fd00::2'"}) {
      SCOPED_TRACE(std::string(push) + ends);
      InForce far_end(acting(fmt::format("{{push_{} {}}}}}", push, ends)));
      InForce rules(two_ports("default: drop\nstages: [" + policies[random() % 2] + "]"), 2);
      Feeder wrapper(far_end.policy);
      Hop hops[] = {Hop(rules.policy, 0), Hop(rules.policy, 1)};
      std::vector<Bytes> frames;
      std::vector<Bytes> expected;
      for (uint32_t id = 0; id < 20; ++id) {
        const bool allowed = random() % 2 == 0;
        for (const Bytes& fragment : fragments_of(datagram_to(allowed ? 53 : 99, id % 2 == 0, 136), id, 48)) {
          frames.push_back(wrapper.send(fragment).second);
          if (allowed) expected.push_back(fragment);
        }
      }
      std::ranges::shuffle(frames, random);
      for (size_t from = 0; from < frames.size(); from += 5)
        hops[random() % 2].send({frames.begin() + from, frames.begin() + from + 5});
      for (Hop& hop : hops) hop.wait();
      hops[0].passed.insert(hops[0].passed.end(), hops[1].passed.begin(), hops[1].passed.end());
      EXPECT_THAT(hops[0].passed, UnorderedElementsAreArray(expected));
      EXPECT_EQ(rules.policy.totals().received.packets, frames.size());
    }
  }
}

TEST(Fragments, ALoneOneInATunnelWaitsOnlyIfRulesNeedItsFirst) {
  InForce far_end(acting("{push_vxlan: {vni: 1, src_ip: 10.0.0.1, dst_ip: 10.0.0.2}}"));
  const Bytes lone = fragment_of(datagram_to(53, false), 1, 48, 48);
  const Bytes wrapped = Feeder(far_end.policy).send(lone).second;
  const std::string ports = "{name: ports, rules: [{match: {dst_port: 99}, verdict: drop}]}";
  const std::string protocol = "{name: protocol, rules: [{match: {ip_proto: tcp}, verdict: drop}]}";
  const std::string trial = "{name: trial, mode: monitor, rules: [{actions: [pop_tunnel], verdict: next}]}";
  const std::string unwrap = kUnwrap + "next}]}";
  for (const auto& [stages, waits] : {std::pair(unwrap + ", " + ports, true),
                                      {unwrap + ", " + protocol, true},
                                      {trial + ", " + ports + ", " + unwrap, false}}) {
    InForce rules(two_ports("stages: [" + stages + "]"));
    Hop hop(rules.policy);
    hop.send({wrapped});
    EXPECT_EQ(hop.passed.empty(), waits);
    hop.wait(2 * kSecond);
    EXPECT_THAT(hop.passed, ElementsAre(lone));
  }
}

TEST(Fragments, APolicedFirstTakesItsDatagramWithIt) {
  InForce rules(filtering("{match: {dst_port: 53}, actions: [{police: {pps: 1, burst: 6}}], verdict: pass}"));
  Hop hop(rules.policy);
  for (uint32_t id = 0; id < 5; ++id) hop.send(fragments_of(datagram_to(53, false), id, 48), kWan, 1);
  EXPECT_THAT(hop.passed, SizeIs(6));
  EXPECT_EQ(rules.dropped_for(DropCause::Policed), 3);
  EXPECT_EQ(rules.dropped_for(DropCause::Fragment), 6);
}

TEST(Fragments, CrossNatBothWaysWithTheLastOneFirst) {
  for (const bool is_ipv6 : {false, true}) {
    const auto [inside, outside, server] = is_ipv6 ? std::tuple("fd00::9", "2001:db8::fe", "2001:db8::2")
                                                   : std::tuple("10.0.0.9", "192.0.2.254", "198.51.100.1");
    InForce rules(two_ports(fmt::format(R"(default: drop
stages:
  - name: s
    rules:
      - {{match: {{in_port: lan, dst_port: 53}}, actions: [{{snat: {{ip: '{}', port: 5000}}}}], verdict: {{forward: wan}}}}
      - {{match: {{ct_state: established, dst_port: 7}}, verdict: {{forward: lan}}}})",
                                        outside)));
    const auto between = [&](const char* from, uint16_t from_port, const char* to, uint16_t to_port) {
      const Layer inner = udp(from_port, to_port, counting_bytes(3000));
      return fragments_of(ethernet(is_ipv6 ? ipv6(inner, {from, to}) : ipv4(inner, {from, to})), from_port,
                          1232);
    };
    Hop hop(rules.policy);
    hop.send(reversed(between(inside, 7, server, 53)), kLan);
    EXPECT_THAT(hop.take(kWan), UnorderedElementsAreArray([&] {
                  const Layer inner = udp(5000, 53, counting_bytes(3000));
                  return fragments_of(
                      ethernet(is_ipv6 ? ipv6(inner, {outside, server}) : ipv4(inner, {outside, server})), 7,
                      1232);
                }()));
    hop.send(reversed(between(server, 53, outside, 5000)), kWan, 1);
    EXPECT_THAT(hop.take(kLan), UnorderedElementsAreArray(between(server, 53, inside, 7)));
    hop.send(reversed(between(server, 54, outside, 5000)));
    hop.wait(5 * kSecond);
    EXPECT_THAT(hop.take(kLan), IsEmpty());
  }
}

TEST(Fragments, GoToTheBackendOfTheirFlowEvenOnAnotherWorker) {
  InForce rules(two_ports(R"(
services: {web: {source: 10.0.0.254, table_size: 1021, backends: [10.0.0.1, 10.0.0.2, 10.0.0.3]}}
stages: [{name: s, rules: [{match: {ip_proto: udp}, actions: [{balance: web}], verdict: tx}]}])"),
                2);
  Hop whole(rules.policy, 0);
  Hop parts(rules.policy, 1);
  const auto datagram = [](uint16_t port) { return datagram_to(port, port % 2 == 0); };
  std::set<char> used;
  for (uint16_t port = 0; port < 40; ++port) whole.send({datagram(port)});
  rules.policy.part<balance::Balancer>().add_backend("web",
                                                     {.address = {.words = {0x0a000004}}, .weight = 100});
  for (uint16_t port = 0; port < 80; ++port) {
    if (port >= 40) whole.send({datagram(port)});
    parts.send(reversed(fragments_of(datagram(port), port, 48)));
    ASSERT_THAT(parts.sent[kWan], SizeIs(3));
    for (const Bytes& frame : parts.take(kWan)) ASSERT_EQ(frame[33], whole.sent[kWan].at(port)[33]) << port;
    used.insert(whole.sent[kWan][port][33]);
  }
  EXPECT_THAT(used, SizeIs(4));
}

TEST(Fragments, AFloodOfLoneOnesShutsOutNoDatagram) {
  InForce rules(filtering(kDnsPasses));
  Hop hop(rules.policy);
  uint32_t sent = 0;
  const auto flood = [&](uint32_t count, bool many_sources) {
    std::vector<Bytes> frames(count, fragment_of(frame_from("203.0.113.7", 3000), 0, 1480, 1480));
    for (Bytes& frame : frames) {
      frame.replace(18, 2, big_endian(++sent, 2));
      frame.replace(27, 3, big_endian(many_sources ? sent : 1, 3));
    }
    hop.send(frames);
  };
  // One source can push out nobody's but its own, and many can only shorten the wait.
  for (const auto& [count, many_sources] : {std::pair(20'000, false), {1000, true}}) {
    flood(10'000, many_sources);
    const std::vector<Bytes> real = fragments_of(datagram_to(53, false), count, 56);
    hop.send({real[1]});
    flood(count, many_sources);
    hop.send({real[0]});
    EXPECT_EQ(std::exchange(hop.passed, {}), real);
  }
  EXPECT_LT(sent + 4 - rules.policy.totals().received.packets, (6 << 20) / 1500);
  hop.wait(kSecond);
  EXPECT_EQ(rules.policy.totals().received.packets, sent + 4);
  EXPECT_EQ(count_of(rules, Fate::Evicted) + count_of(rules, Fate::TimedOut), sent);
}

TEST(Fragments, NoneIsHeldWhereNoRuleNeedsIt) {
  const Bytes lone = fragment_of(datagram_to(53, false), 1, 48, 48);
  for (const std::string& body :
       {std::string("stages: [{name: s, rules: [{match: {src_ip: 10.0.0.1}, verdict: drop}]}]"),
        "fragments: {follow: false}\nstages: [{name: s, rules: [" + kDnsPasses + "]}]"}) {
    InForce rules(two_ports(body));
    Hop hop(rules.policy);
    hop.send({lone});
    EXPECT_THAT(hop.passed, ElementsAre(lone));
  }
}

TEST(Fragments, ReplayKeepsTheTraceInOrder) {
  InForce rules(filtering(kDnsPasses + ", {name: lone, match: {src_ip: 10.0.0.1}, verdict: {forward: lan}}"));
  const std::vector<Bytes> dns = fragments_of(datagram_to(53, true), 1, 56);
  const std::vector<Bytes> other = fragments_of(datagram_to(54, false), 1, 56);
  const Bytes lone = fragment_of(frame_from("10.0.0.1", 200), 1, 56, 56);
  std::vector<Bytes> frames = {lone, dns[1], other[1]};
  frames.insert(frames.end(), 100, ethernet(arp(1)));
  frames.insert(frames.end(), {other[0], dns[0]});
  const std::vector<std::string> trace = rules.replay(frames, 1000);
  ASSERT_THAT(trace, SizeIs(frames.size()));
  for (size_t n = 0; n < trace.size(); ++n)
    EXPECT_THAT(trace[n], HasSubstr(fmt::format(R"("packet":{},)", n + 1)));
  EXPECT_THAT(trace[0], HasSubstr(R"("verdict":"forward","port":"lan","stage":"s","rule":"lone")"));
  EXPECT_THAT(trace[1], HasSubstr(R"("verdict":"pass","port":null,"stage":"s","rule":"dns")"));
  EXPECT_THAT(trace[2], HasSubstr(R"("verdict":"drop")"));
  EXPECT_EQ(rules.replayed("pass.pcap"), dns);
  EXPECT_THAT(rules.replayed("forward-lan.pcap"), ElementsAre(lone));
  EXPECT_THAT(rules.replayed("drop.pcap"), SizeIs(102));

  // The capture's clock ends the wait.
  InForce slow(filtering(kDnsPasses));
  slow.replay({dns[1], dns[0]}, 2 * kSecond);
  EXPECT_THAT(slow.replayed("pass.pcap"), ElementsAre(dns[0]));
}

}  // namespace
}  // namespace weir::test
