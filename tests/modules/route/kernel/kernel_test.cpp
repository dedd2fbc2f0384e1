// The tables follow a real kernel, and agree with what it answers to `ip route get`. No packet is sent.
#include <arpa/inet.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <linux/rtnetlink.h>

#include <random>
#include <set>

#include "tests/live/rig/network.h"
#include "weir/modules/route/kernel/watcher.h"
#include "weir/netdev/attributes.h"
#include "weir/netdev/netlink.h"
#include "weir/pipeline/policy.h"

namespace weir::route {
namespace {

using test::eventually;

IpAddress address_of(const std::string& text) {
  if (const auto ipv4 = parse_ipv4(text)) return {false, {*ipv4}};
  return {true, address_words(parse_ipv6(text).value(), true)};
}

// The ports a and b, and c, which is no port. Link N has 10.N.0.1/24 and fd00:N::1/64.
class KernelRoutes : public testing::Test {
 protected:
  void SetUp() override {
    if (!test::Namespace::can_be_made()) GTEST_SKIP() << "needs root, to make a network namespace";
    space.emplace();
    space->set_sysctl("net/ipv6/conf/default/disable_ipv6", "0");
    space->set_sysctl("net/ipv6/conf/default/accept_dad", "0");
    space->set_sysctl("net/ipv6/conf/default/keep_addr_on_down", "1");
    // The kernel answers only for what it would forward.
    for (const char* key : {"ipv4/ip_forward", "ipv6/conf/all/forwarding"})
      space->set_sysctl(fmt::format("net/{}", key), "1");
    for (const char* link : {"all", "default"})
      space->set_sysctl(fmt::format("net/ipv4/conf/{}/rp_filter", link), "0");
    std::string commands = "link set lo up\n";
    for (unsigned n = 1; n <= 3; ++n) {
      commands += fmt::format(
          "link add name {0} up type veth peer name {0}-peer\nlink set {0}-peer up\n"
          "address add 10.{1}.0.1/24 dev {0}\naddress add fd00:{1}::1/64 dev {0}\n",
          link_name(n), n);
    }
    ASSERT_EQ(ip(commands).status, 0);
    space->enter([&] {
      in_link = read_link("a")->index;
      other_link = read_link("c")->index;
      watcher.start();
    });
  }

  static char link_name(unsigned n) { return static_cast<char>('a' + n - 1); }

  test::Outcome ip(const std::string& commands) {
    return test::Process(*space, {"ip", "-force", "-batch", scratch.write("batch", commands)}).wait();
  }

  std::string kernels_answer(const IpAddress& source, const IpAddress& destination) const {
    NetlinkRequest request(RTM_GETROUTE, 0);
    auto& header = request.put_header<rtmsg>();
    header.rtm_family = source.ipv6 ? AF_INET6 : AF_INET;
    header.rtm_src_len = header.rtm_dst_len = source.bits();
    for (auto [type, words] : {std::pair(RTA_SRC, source.words), std::pair(RTA_DST, destination.words)}) {
      for (uint32_t& word : words) word = htonl(word);
      mnl_attr_put(request.message(), type, source.bits() / 8, words.data());
    }
    mnl_attr_put_u32(request.message(), RTA_IIF, in_link);
    std::string answer;
    const bool found = request.send([&](const nlmsghdr& reply) {
      unsigned link = 0;
      char gateway[INET6_ADDRSTRLEN] = "";
      for_each_attribute<rtmsg>(reply, [&](uint16_t type, const nlattr* attribute) {
        const auto* const value = static_cast<const char*>(mnl_attr_get_payload(attribute));
        if (type == RTA_OIF) link = mnl_attr_get_u32(attribute);
        if (type == RTA_GATEWAY) inet_ntop(header.rtm_family, value, gateway, sizeof gateway);
        if (type == RTA_VIA) inet_ntop(AF_INET6, value + 2, gateway, sizeof gateway);
      });
      answer = header_of<rtmsg>(reply).rtm_type != RTN_UNICAST
                   ? "host"
                   : fmt::format("{} {} {}", link == other_link ? "kernel" : "forward", link, gateway);
    });
    if (found) return answer;
    return std::map<int, std::string>{{EINVAL, "blackhole"},
                                      {ENETUNREACH, "none"},
                                      {EHOSTUNREACH, "unreachable"},
                                      {EACCES, "prohibited"}}[errno];
  }

  std::string our_answer(const IpAddress& source, const IpAddress& destination) {
    KeyColumn columns[kWordDst3 + 1] = {};
    for (unsigned part = 0; part < 4; ++part) {
      columns[kWordSrc0 + 2 * part][0] = source.words[part];
      columns[kWordDst0 + 2 * part][0] = destination.words[part];
    }
    const Tables& tables = routes.use();
    const NextHop* hop = nullptr;
    tables.find_hops(tables.host(), {columns, columns, 0, &in_link}, 1, source.ipv6, &hop);
    constexpr const char* kWays[] = {"forward", "host",        "kernel",    "blackhole",
                                     "none",    "unreachable", "prohibited"};
    std::string way = kWays[static_cast<unsigned>(hop->way)];
    if (hop->link == 0) return way;
    return fmt::format("{} {} {}", way, hop->link,
                       hop->gateway != nullptr ? hop->gateway->place.address.text() : "");
  }

  // Empty if there is none. The two hash in their own ways, so over many sources they must use the same hops.
  std::string difference(IpAddress source, const IpAddress& destination) {
    std::set<std::string> theirs;
    std::set<std::string> ours;
    for (unsigned tries = 0; tries == 0 || (tries < 200 && theirs != ours); ++tries) {
      ++source.words[source.ipv6 ? 3 : 0];
      theirs.insert(kernels_answer(source, destination));
      ours.insert(our_answer(source, destination));
    }
    kinds.insert(ours.begin()->substr(0, ours.begin()->find(' ')));
    if (theirs == ours) return "";
    return fmt::format("{} to {}: {}, not {}", source.text(), destination.text(),
                       testing::PrintToString(ours), testing::PrintToString(theirs));
  }

  void expect_to_agree(const std::vector<std::string>& destinations) {
    std::string found;
    const auto agrees = [&] {
      routes.maintain();
      found.clear();
      for (size_t i = 0; i < destinations.size() && found.empty(); ++i) {
        const IpAddress destination = address_of(destinations[i]);
        const std::string source =
            destination.ipv6 ? fmt::format("fd09:{}::1", i % 2) : fmt::format("10.9.{}.1", i % 2);
        found = difference(address_of(source), destination);
      }
      return found.empty();
    };
    space->enter([&] { static_cast<void>(eventually(agrees)); });
    ASSERT_EQ(found, "") << space->run("ip -4 route show table all")
                         << space->run("ip -6 route show table all") << space->run("ip rule")
                         << space->run("ip -6 rule");
  }

  unsigned pick(unsigned choices) { return random() % choices; }

  std::string random_hop(bool ipv6) {
    const unsigned n = 1 + pick(3);
    if (ipv6) return fmt::format("via fd00:{}::{} dev {}", n, 2 + pick(2), link_name(n));
    if (pick(6) == 0) return fmt::format("via inet6 fe80::{} dev {}", 2 + pick(2), link_name(n));
    return fmt::format("via 10.{}.0.{} dev {}", n, 2 + pick(2), link_name(n));
  }

  // The kernel refuses many of these, which does no harm.
  std::string random_change(bool ipv6) {
    constexpr const char* kVerbs[] = {"add",     "add",     "append", "prepend",
                                      "replace", "replace", "delete", "delete"};
    constexpr const char* kTypes[] = {"blackhole", "unreachable", "prohibit", "throw"};
    const std::string prefixes[2][5] = {{"default", "20.0.0.0/8", fmt::format("20.{}.0.0/16", pick(3)),
                                         fmt::format("20.{}.1.0/25", pick(3)), "20.1.1.1/32"},
                                        {"default", "2001::/16", fmt::format("2001:{}::/32", pick(3)),
                                         fmt::format("2001:{}:1::/49", pick(3)), "2001:1:1::1/128"}};
    const std::string verb = kVerbs[pick(std::size(kVerbs))];
    const std::string place =
        fmt::format("{} table {} metric {}", prefixes[ipv6][pick(5)], pick(4) == 0 ? 7 : 254, 1 + pick(2));
    const std::string start = fmt::format("route {} ", verb);
    if (verb == "delete" && pick(2) == 0) return start + place;
    // Among IPv6 routes of one metric that are not multipath, the kernel takes turns.
    const unsigned kind = ipv6 && (verb == "append" || verb == "prepend") ? 9 : pick(10);
    const unsigned id = (ipv6 ? 20 : 10) + pick(4);
    if (kind == 0) return fmt::format("{}{} {}", start, kTypes[pick(4)], place + (ipv6 ? "1" : ""));
    if (kind == 1)
      return fmt::format("{}{} dev {}", start, place + (ipv6 ? "2" : ""), link_name(1 + pick(3)));
    if (kind == 2) return fmt::format("{}{} nhid {}", start, place + (ipv6 ? "3" : ""), id);
    if (kind == 3 && id % 10 == 3)
      return fmt::format("nexthop replace id {} group {}/{},2", id, id - 1, id - 2);
    if (kind == 3) return fmt::format("nexthop replace id {} {}", id, random_hop(ipv6));
    if (kind == 4)
      return fmt::format("{}{} nexthop {} nexthop {} weight 2", start, place, random_hop(ipv6),
                         random_hop(ipv6));
    return start + place + " " + random_hop(ipv6);
  }

  std::optional<test::Namespace> space;
  test::ScratchDirectory scratch;
  Policy policy{{.ports = {"a", "b"}}};
  Routes routes{policy};
  Watcher watcher{routes,
                  {{.name = "a", .iface = "a"}, {.name = "b", .iface = "b"}},
                  [](const std::string& text) { ADD_FAILURE() << text; }};
  unsigned in_link = 0;
  unsigned other_link = 0;
  std::mt19937 random{testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle) + 1U};
  std::set<std::string> kinds;
};

TEST_F(KernelRoutes, AgreeAfterRandomChangesOfRoutesRulesAndLinks) {
  std::vector<std::string> destinations = {"10.1.0.1", "10.2.0.9",  "10.2.0.255", "10.3.0.9",
                                           "30.0.0.1", "fd00:2::1", "fd00:2::9",  "3000::1"};
  for (unsigned n = 0; n < 4; ++n) {
    for (const char* form :
         {"20.{}.1.1", "20.{}.1.2", "20.{}.1.200", "2001:{}:1::1", "2001:{}:1::2", "2001:{}:1:8000::1"})
      destinations.insert(destinations.end(), 2, fmt::format(fmt::runtime(form), n));
  }
  // Each is followed by a round of comparisons.
  const std::vector<std::string> events = {
      "",
      "rule add pref 100 from 10.9.1.0/24 lookup 7\nrule add pref 100 from fd09:1::/32 lookup 7",
      "link set dev b down",
      "link set dev b up",
      "rule add pref 90 fwmark 5 prohibit\nrule add pref 91 iif b blackhole\nrule add pref 92 to 20.3.0.0/16 "
      "prohibit",
      "address delete 10.2.0.1/24 dev b",
      "address add 10.2.0.1/24 dev b",
      "rule add pref 95 lookup main suppress_prefixlength 8\nrule add pref 96 not fwmark 9 lookup 7",
      "nexthop delete id 11\nnexthop delete id 21",
      "rule add pref 80 iif a to 20.1.0.0/16 goto 100\nrule add pref 81 not to 2001:1::/32 lookup 7",
      "link set dev b down\nlink set dev b up",
      "link set c-peer down",
      "link set c-peer up\nroute flush table 7",
      "link delete c"};
  for (const std::string& event : events) {
    for (unsigned round = 0; round < 3; ++round) {
      for (const bool ipv6 : {false, true}) {
        std::string commands;
        for (unsigned i = 0; i < 25; ++i) commands += random_change(ipv6) + "\n";
        test::Process(*space,
                      {"ip", ipv6 ? "-6" : "-4", "-force", "-batch", scratch.write("batch", commands)})
            .wait();
      }
      ASSERT_NO_FATAL_FAILURE(expect_to_agree(destinations)) << "before " << event;
    }
    ip(event + "\n");
    ASSERT_NO_FATAL_FAILURE(expect_to_agree(destinations)) << "after " << event;
    // The second half knows nexthop objects only by their ids.
    if (event.starts_with("address add")) space->set_sysctl("net/ipv4/nexthop_compat_mode", "0");
  }
  EXPECT_THAT(kinds,
              testing::IsSupersetOf({"forward", "host", "kernel", "blackhole", "unreachable", "prohibited"}));
}

TEST_F(KernelRoutes, WhatWeirCannotJudgeIsLeftToTheKernel) {
  ASSERT_EQ(ip("route add default via 10.2.0.2\nroute add 20.1.0.0/16 tos 0x10 via 10.1.0.2\n"
               "rule add to 20.2.0.0/16 tos 0x10 lookup 7\n")
                .status,
            0);
  const auto answer = [&](const char* destination) {
    return our_answer(address_of("10.9.0.1"), address_of(destination));
  };
  EXPECT_TRUE(eventually([&] { return answer("20.1.0.1") == "kernel" && answer("20.2.0.1") == "kernel"; }));
  EXPECT_THAT(answer("20.3.0.1"), testing::StartsWith("forward"));
}

TEST_F(KernelRoutes, NothingIsLostWhenTheSocketOverruns) {
  constexpr unsigned kRoutes = 60'000;
  const Tables::Figures& figures = routes.use().figures;
  const uint64_t before = figures.routes[0];
  std::string commands;
  for (unsigned i = 0; i < kRoutes; ++i)
    commands += fmt::format("route add 20.{}.{}.0/24 via 10.2.0.2\n", i / 256, i % 256);
  // The watcher hears nothing while its topology is being read.
  watcher.read_topology([&](const Topology& /*topology*/) { ASSERT_EQ(ip(commands).status, 0); });
  EXPECT_TRUE(
      eventually([&] { return figures.routes[0] == before + kRoutes && figures.resyncs.get() != 0; }));
  expect_to_agree({"20.0.0.1", "20.234.95.1", "20.234.96.1"});
}

}  // namespace
}  // namespace weir::route
