// Services in rule files, in reloads and in weirctl, and how they follow the monitor.
#include "tests/control/daemon.h"
#include "tests/modules/balancer/rig.h"
#include "tests/support/paths.h"
#include "weir/config/config_printer.h"
#include "weir/modules/balancer/balancer.h"

namespace weir::test {
namespace {

TEST(ServiceText, MistakesHaveTheirPlace) {
  const std::string ok = "source: 192.0.2.9, backends: [192.0.2.1],\n";
  const std::pair<std::string, const char*> cases[] = {
      {"source: 192.0.2.9, backends: [\n192.0.2.1:80]", "4:1: '192.0.2.1:80' is not an IP address"},
      {"source: 192.0.2.9, backends: [192.0.2.1,\n192.0.2.1]", "4:1: the backend 192.0.2.1 is listed twice"},
      {"source: 192.0.2.9, backends: [\n2001:db8::1]", "4:1: the backend 2001:db8::1 needs an IPv6 address"},
      {"source: 192.0.2.9, backends: [\n224.0.0.1]", "4:1: '224.0.0.1' is not the address of one host"},
      {"encap: mac, backends: [{address: 192.0.2.1,\nweight: 65536}]", "4:9: weight is '65536'"},
      {"encap: mac, backends: [],\nmtu: 1400", "4:6: `mtu` is for tunnels"},
      {ok + "encap: gre", "4:8: `encap` cannot be 'gre'"},
      {ok + "port: 80", "4:7: `port` is the UDP port of `encap: gue`"},
      {ok + "next_hop: router", "4:11: `next_hop` cannot be 'router'"},
      {ok + "table_size: 65536", "4:13: `table_size` must be a prime, such as 65537"},
      {ok + "tcp_timeout: 9h", "4:14: `tcp_timeout` must be from 1s to 8h"},
      {ok + "health: {type: tcp}", "4:9: a health check needs `port`"},
      {ok + "health: {type: tcp, port: 1, path: /}", "4:36: `path` needs `type: http`"},
      {ok + R"(health: {type: http, port: 1, path: "/\r\nX: y"})", "4:37: `path` takes 1 to 1024 ASCII"},
      {ok + "}}\nbalancer: {announce_table: 254}\nx-rest: {a: {", "5:28: the kernel routes by the tables"},
      {ok + "}}\nstages: [{name: s, rules: [{verdict: tx, actions: [{balance: wbe}]}]}]\nx-rest: {a: {",
       "5:62: there is no service 'wbe'; did you mean 'web'?"}};
  for (const auto& each : cases)
    EXPECT_THAT(failure_of([&] { two_ports("services: {web: {\n" + each.first + "}}"); }),
                HasSubstr(each.second));
}

TEST(ServiceText, EveryKeyIsPrintedAndReadBack) {
  const Config config = two_ports(R"(
balancer: {key: "a: #b", flows: 64k, announce_iface: vips, announce_table: 1000, linger: 1500ms}
services:
  "we b": {encap: gue, port: 9, source: [2001:db8::9, 192.0.2.9], next_hop: 2001:db8::fe, mtu: 1400, icmp_rate: 0,
    table_size: 251, hash: addresses, fragments: drop, no_backend: pass, tcp_timeout: 1h1m1s, udp_timeout: 5s,
    health: {type: http, port: 81, path: "/a?b={c}", host: example.org, status: 204, interval: 1m1s1ms, timeout: 20ms,
             rise: 5, fall: 6}, announce: [203.0.113.1, "2001:db8::"],
    backends: [{address: "2001:db8::", weight: 0, drain: true, local: true, mac: 02-00-00-00-00-01}, 192.0.2.1]}
  a: {encap: mac, backends: [], health: {type: tcp, port: 1}}
  b: {source: 192.0.2.9, next_hop: route, backends: []}
  c: {source: 192.0.2.9, next_hop: 02:00:00:00:00:01, backends: []}
)");
  EXPECT_TRUE(parse_config(print_config(config), "printed").layout == config.layout) << print_config(config);
}

// Such as "1*3d " for 198.51.100.1, drained, with a weight of 3.
std::string backends_in_force(const Daemon& daemon) {
  std::string text;
  const Config listed = parse_config(daemon.ask("rules"), "listed");
  for (const balance::BackendSpec& each :
       listed.layout.settings.get<balance::BalancerSpec>().services.at(0).backends)
    text += fmt::format("{}*{}{} ", each.address.words[0] & 0xff, each.weight, each.drain ? "d" : "");
  return text;
}

TEST(ServiceCommand, ChangesOutlastAReloadUnlessTheFileChangesThatBackend) {
  const std::string rules = with_ports(balancing(kIpip + kThree));
  Daemon daemon(rules);
  const auto service = [&](std::vector<std::string> words, int status = 0) {
    words.insert(words.begin(), "service");
    const Outcome outcome = daemon.weirctl(words);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.out + outcome.err;
  };
  service({"add", "web", "198.51.100.4", "--weight", "4"});
  service({"weight", "web", "198.51.100.2", "7"});
  service({"remove", "web", "198.51.100.3"});
  service({"drain", "web", "198.51.100.1", "--wait"});
  daemon.apply(rules);
  EXPECT_EQ(backends_in_force(daemon), "1*1d 2*7 4*4 ");
  EXPECT_THAT(daemon.apply(with_ports(
                  balancing(kIpip + "backends: [{address: 198.51.100.1, weight: 3}, 198.51.100.3]"))),
              HasSubstr("settings changed: services"));
  EXPECT_EQ(backends_in_force(daemon), "1*3d 4*4 ");

  EXPECT_EQ(daemon.send(ethernet(ipv4(udp(5, 443), {.dst = kVip}))), Verdict::Drop);  // it has no headroom
  EXPECT_EQ(service({"which", "web", "udp", "192.0.2.1:5", kVip + ":443"}),
            "service web: backend 198.51.100.4, by the flow table\n");
  EXPECT_THAT(service({"drain", "web", "198.51.100.4", "--wait", "--for", "1ms"}, 1),
              testing::AllOf(HasSubstr("no backend of the service 'web' takes new flows"),
                             HasSubstr("flows left: 1")));
  EXPECT_THAT(service({}), HasSubstr("198.51.100.4  draining (run time)"));
  EXPECT_THAT(daemon.ask("stats", {{"format", "json"}}), HasSubstr(R"("flows":1,"packets":0)"));
  service({"reset", "web"});
  EXPECT_EQ(backends_in_force(daemon), "1*3 3*1 ");

  EXPECT_THAT(service({"add", "web", "198.51.100.1"}, 2), HasSubstr("already has"));
  EXPECT_THAT(service({"add", "web", "198.51.100.9", "--weight", ""}, 2), HasSubstr("has no value"));
  EXPECT_THAT(service({"drain", "wbe", "198.51.100.1"}, 2), HasSubstr("did you mean 'web'"));
  EXPECT_THAT(service({"remove", "web", "198.51.100.9"}, 2), HasSubstr("has no backend"));
  EXPECT_THAT(service({"weight", "web", "198.51.100.1"}, 2), HasSubstr("takes SERVICE BACKEND WEIGHT"));
  EXPECT_THAT(service({"which", "web", "tcp", "[::1]:1", "192.0.2.1:1"}, 2), HasSubstr("both be IPv4"));
}

TEST(ServiceCommand, AReloadIsAllOrNothing) {
  const std::string rules = with_ports(balancing(kIpip + kThree));
  const std::string without = with_ports("stages: [{name: s}]");
  Daemon daemon(rules);
  const std::string before = daemon.ask("service", {{"op", "list"}});
  const std::string other = with_ports(balancing("encap: mac, backends: [192.0.2.7]"));
  daemon.apply(other, {{"dry_run", "1"}});
  daemon.apply(other, {{"confirm_within_ms", "60000"}});
  EXPECT_THAT(daemon.ask("service", {{"op", "list"}}), HasSubstr("192.0.2.7"));
  daemon.ask("rollback");
  EXPECT_THAT(failure_of([&] { daemon.apply(with_ports(balancing(kIpip + "backends: []", "flows: 8"))); }),
              HasSubstr("needs a restart"));
  const std::string mine = "{name: mine, actions: [{balance: web}], verdict: tx}";
  daemon.put("s", mine);
  EXPECT_THAT(failure_of([&] { daemon.apply(without); }),
              HasSubstr("the run-time rule 'mine' of the stage 's' would be lost"));
  EXPECT_EQ(daemon.ask("service", {{"op", "list"}}), before);

  EXPECT_EQ(daemon.weirctl({"del", "s", "mine"}).status, 0);
  daemon.apply(without);
  EXPECT_THAT(daemon.weirctl({"add", "s", mine}).err, HasSubstr("there is no service 'web'"));
  daemon.apply(with_ports(balancing("encap: mac, backends: [192.0.2.7]")));
  EXPECT_EQ(daemon.send_udp(1), Verdict::Tx);
}

TEST(ServiceCommand, ChangesOutlastARestartAsTheyWouldAReload) {
  const ScratchDirectory saved;
  const auto after_start = [&](const std::string& backends,
                               const std::vector<std::vector<std::string>>& commands = {}) {
    const Daemon daemon(with_ports(balancing(kIpip + backends)), {.state = saved.path("state")});
    for (const auto& words : commands) EXPECT_EQ(daemon.weirctl(words).status, 0);
    return backends_in_force(daemon);
  };
  after_start(kThree, {{"service", "add", "web", "198.51.100.4"},
                       {"service", "weight", "web", "198.51.100.2", "7"},
                       {"service", "remove", "web", "198.51.100.3"},
                       {"service", "drain", "web", "198.51.100.1"}});
  EXPECT_EQ(after_start(kThree), "1*1d 2*7 4*1 ");
  EXPECT_EQ(after_start("backends: [{address: 198.51.100.1, weight: 3}, 198.51.100.3, 198.51.100.5]"),
            "1*3d 4*1 5*1 ");
  after_start(kThree, {{"service", "reset", "web"}});
  EXPECT_EQ(after_start(kThree), "1*1 2*1 3*1 ");
}

TEST(ServiceCommand, ChangesOutlastAnApplyThatIsNotConfirmed) {
  const ScratchDirectory saved;
  const std::string rules = with_ports(balancing(kIpip + kThree));
  std::optional<Daemon> daemon(std::in_place, rules, DaemonOptions{.state = saved.path("state")});
  const auto change = [&](std::string_view op, const std::string& last, std::string_view weight = "") {
    daemon->ask("service",
                {{"op", op}, {"service", "web"}, {"backend", "198.51.100." + last}, {"weight", weight}});
  };
  change("drain", "1");
  change("weight", "2", "7");
  change("remove", "3");
  change("add", "4");
  for (const std::string& other :
       {balancing(kIpip + "backends: [{address: 198.51.100.3, weight: 2}, 198.51.100.4]"), std::string()}) {
    daemon->apply(with_ports(other), {{"confirm_within_ms", "600000"}});
    daemon->ask("rollback");
    EXPECT_EQ(backends_in_force(*daemon), "1*1d 2*7 4*1 ") << other;

    daemon->apply(with_ports(other), {{"confirm_within_ms", "600000"}});
    daemon->connect().wait_until_saved();
    const Bytes at_the_crash = read_file(saved.path("state/journal"));
    daemon.reset();
    saved.write("state/journal", at_the_crash);
    daemon.emplace(rules, DaemonOptions{.state = saved.path("state")});
    EXPECT_EQ(backends_in_force(*daemon), "1*1d 2*7 4*1 ") << other;
  }
}

TEST(ServiceCommand, NothingAddedMeanwhileHoldsUpARollBack) {
  Daemon daemon(with_ports(balancing("source: 198.51.100.254, " + kThree)));
  daemon.apply(
      with_ports("sets: {fresh: {}}\nstages: [{name: s}]\nbalancer: {flows: 4096}\nservices: {web: {" +
                 kIpip + kThree + "}, api: {encap: mac, backends: []}}"),
      {{"confirm_within_ms", "600000"}});
  daemon.ask("service", {{"op", "add"}, {"service", "web"}, {"backend", "2001:db8::1"}});
  daemon.ask("service", {{"op", "add"}, {"service", "web"}, {"backend", "198.51.100.4"}});
  daemon.put("s", "{name: to_api, actions: [{balance: api}], verdict: tx}");
  daemon.put("s", "{name: listed, match: {src_ip: {set: fresh}}, verdict: drop}");
  daemon.put("s", "{name: stays, actions: [{balance: web}], verdict: tx}");
  daemon.ask("rollback");
  EXPECT_THAT(daemon.rule_names(), ElementsAre("s/stays", "s/r"));
  EXPECT_EQ(backends_in_force(daemon), "1*1 2*1 3*1 4*1 ");
}

TEST(ServiceCommand, StatusAndTopSayWhyNoTrafficIsDrawn) {
  const std::string rules = with_ports(balancing("encap: mac, backends: []"));
  const Daemon hung(rules, {.ports = {.hung_lcores = {1}}});
  EXPECT_THAT(hung.ask("status"), HasSubstr("WITHDRAWN:   no service is announced while a worker is hung"));
  EXPECT_THAT(hung.weirctl({"metrics"}).out, HasSubstr("\nweir_workers_hung 1\n"));

  const Daemon daemon(rules);
  EXPECT_THAT(daemon.ask("status", {{"format", "json"}}), HasSubstr(R"("withdrawn":null)"));
  daemon.ask("service", {{"op", "withdraw"}});
  EXPECT_THAT(daemon.weirctl({"top", "--interval", "100ms"}).out,
              testing::AllOf(HasSubstr("WITHDRAWN: no service is announced until"),
                             HasSubstr("NOT READY: the service web;")));
}

struct ScriptedNetworkMonitor final : balance::NetworkMonitor {
  void watch(balance::WatchList wanted) override { watch_list = std::move(wanted); }
  std::optional<balance::NetworkState> take_changes() override { return network; }
  bool announce(const balance::SignalSpec& /*signal*/, const std::set<balance::Address>& addresses) override {
    announced = addresses.size();
    return true;
  }

  balance::WatchList watch_list;
  balance::NetworkState network;
  size_t announced = 0;
};

TEST(NetworkMonitor, HealthDecidesTheTableAndTheAnnouncement) {
  ScriptedNetworkMonitor monitor;
  const std::string keys = kIpip + "health: {type: tcp, port: 80}, announce: 203.0.113.10, " + kThree;
  Balancing rig(balancing(keys));
  rig.balancer.set_monitor(&monitor);
  const auto states_after = [&](std::initializer_list<std::pair<unsigned, bool>> results) {
    for (const auto& [backend, up] : results)
      monitor.network.health[{backend_address(backend), {.port = 80}}] = {up};
    while (rig.balancer.maintain().count() == 0) {
    }
    std::string text;
    for (const balance::BackendReport& backend : rig.report().backends)
      text.append(backend.state).append(" ");
    return text + std::to_string(monitor.announced);
  };
  EXPECT_EQ(states_after({{1, true}, {2, true}}), "up up up 0") << "its table may not be the fleet's yet";
  EXPECT_EQ(monitor.watch_list.checks.size(), 3);
  EXPECT_EQ(states_after({{3, true}}), "up up up 1");
  const std::vector<unsigned> before = rig.send_flows(100);

  rig.balancer.add_backend("web", {.address = backend_address(4)});
  rig.balancer.set_drain("web", backend_address(2), true);
  EXPECT_EQ(states_after({{1, false}}), "down draining up checking 1");
  rig.reload(balancing("udp_timeout: 1s, " + keys));
  std::vector<unsigned> expected = before;
  std::replace(expected.begin(), expected.end(), 1, 3);
  EXPECT_EQ(rig.send_flows(100), expected);
  EXPECT_EQ(states_after({{1, true}, {4, true}}), "up draining up up 1");
  EXPECT_EQ(rig.send_flows(100), expected) << "flows do not go back";

  rig.reload(balancing(kIpip + "health: {type: tcp, port: 81}, announce: 203.0.113.10, " + kThree));
  EXPECT_EQ(states_after({}), "up draining up up 1") << "a new check must not withdraw the whole fleet";
  rig.reload(balancing(keys));

  for (const bool impaired : {true, false}) {
    rig.balancer.set_impaired(impaired);
    EXPECT_THAT(states_after({}), testing::EndsWith(impaired ? "0" : "1"));
  }
  rig.balancer.set_withdrawn(true);
  EXPECT_EQ(monitor.announced, 0);
  rig.balancer.set_withdrawn(false);
  EXPECT_EQ(monitor.announced, 1);
  EXPECT_EQ(states_after({{1, false}, {2, false}, {3, false}, {4, false}}), "down down down down 0");
  EXPECT_EQ(rig.send(from_client(1000)), 0);
}

}  // namespace
}  // namespace weir::test
