// config/scrubber.yaml with BIRD on both ends:
//
//   left 192.0.2.1 --- router --- right 203.0.113.10
//                        |
//                      middle 198.51.100.2
#include <fmt/core.h>

#include <csignal>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

class Scrubber : public Lab {
 protected:
  void SetUp() override {
    if (!Namespace::can_be_made() || !is_installed("bird")) GTEST_SKIP() << "this test needs root and bird2";
    make_hosts();
    right->address = "203.0.113.10";
    middle->address = "198.51.100.2";
    router.emplace();
    router->set_sysctl("net/ipv4/ip_forward", "1");
    for (const char* which : {"all", "default"})
      router->set_sysctl(fmt::format("net/ipv4/conf/{}/rp_filter", which), "0");
    plug_in(*left, "outside", "192.0.2.254");
    plug_in(*right, "customer", "203.0.113.1");
    plug_in(*middle, "scrubber", "198.51.100.1");
    router->set_sysctl("net/ipv6/conf/scrubber/disable_ipv6", "0");
    middle->space.set_sysctl("net/ipv6/conf/eth1/disable_ipv6", "0");
    router->run("ip address add 2001:db8:5::1/64 dev scrubber nodad");
    middle->space.run("ip address add 2001:db8:5::2/64 dev eth1 nodad");
    router->run("ip rule add iif outside lookup 100");
    run_bird(birds[0], *router, "bird-router.conf");
    run_bird(birds[1], middle->space, "bird-scrubber.conf");
  }

  void plug_in(Host& host, const std::string& iface, const std::string& gateway) {
    router->run(fmt::format("ip link add {} up type veth peer name eth1 netns {}", iface, host.space.path()));
    router->run(fmt::format("ip address add {}/24 dev {}", gateway, iface));
    give_address(host, "eth1");
    host.space.run("ip route add default via " + gateway);
  }

  void run_bird(std::optional<Process>& bird, const Namespace& where, const std::string& name) {
    const std::string config = shipped_file(
        name,
        {{"log syslog", "log stderr"},
         {"hold time 9;", "hold time 3; connect delay time 1; connect retry time 1; error wait time 1, 1;"}});
    bird.emplace(where, split_words(fmt::format("bird -f -c {} -s {}", files.write(name, config),
                                                files.path(name + ".socket"))));
  }

  // Not every kernel has VLAN interfaces, and the router's rule prevents a loop without them.
  void start_weir() { start(shipped_file("scrubber.yaml", {{"{push_vlan: 200}, ", ""}}) + "idle: sleep\n"); }

  void await_diversion(bool wanted) const {
    const auto has = [&](const char* family, const char* route) {
      return router->run(fmt::format("ip {} route show table all", family)).find(route) != std::string::npos;
    };
    ASSERT_TRUE(eventually([&] {
      return has("-4", "203.0.113.0/24 via 198.51.100.2") == wanted &&
             has("-6", "2001:db8:c::/48 via 2001:db8:5::2") == wanted;
    })) << birds[0]->err()
        << birds[1]->err();
  }

  ScratchDirectory files;
  std::optional<Namespace> router;
  std::optional<Process> birds[2];
};

TEST_F(Scrubber, TheRouterTakesTheTrafficBackWhileWeirIsDown) {
  start_weir();
  await_diversion(true);
  const Connection connection = connect_hosts(*left, *right, 80);
  expect_to_carry(connection, 20'000);
  const auto scrubbed = [&] {
    const Json stats = daemon->stats();
    return stats.number(stats.rule("back") + "/bytes");
  };
  EXPECT_TRUE(eventually([&] { return scrubbed() > 20'000; }));

  daemon->stop(SIGKILL);
  await_diversion(false);
  expect_to_carry(connection, 20'000);

  start_weir();
  await_diversion(true);
  expect_to_carry(connection, 20'000);
  EXPECT_TRUE(eventually([&] { return scrubbed() > 20'000; }));
}

}  // namespace
}  // namespace weir::test
