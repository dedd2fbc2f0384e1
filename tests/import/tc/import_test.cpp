#include <gmock/gmock.h>

#include "tests/import/tc/loaded_policy.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::Not;

// Each is what follows `filter add dev wan ingress`.
std::string batch(std::initializer_list<std::string_view> filters) {
  std::string script;
  for (const std::string_view filter : filters)
    script.append("filter add dev wan ingress ").append(filter).append("\n");
  return script;
}

std::string yaml_of(const std::string& script) { return import_tc_text(script, "s").yaml; }

std::string refusal_of(const std::string& script) {
  try {
    return "accepted as " + yaml_of(script);
  } catch (const InputError& error) {
    return error.what();
  }
}

Bytes to_port(uint16_t port, std::vector<uint16_t> vlans = {}) {
  return ethernet(ipv4(udp(1024, port, Bytes(20, 0))), {.vlans = std::move(vlans)});
}

TEST(TcImport, FlowerFieldsKeepTheirMeaning) {
  const std::pair<const char*, const char*> cases[] = {
      {"protocol ip flower src_ip 10.1/255.255.0.0 ip_proto tcp dst_port 1000-2000 tcp_flags 2/12",
       "eth_type: ipv4, src_ip: 10.1.0.0/16, ip_proto: tcp, ip_flags: nofrag, dst_port: 1000-2000, "
       "tcp_flags: "},
      {"protocol ipv6 flower dst_ip 2001:db8::/32 ip_proto icmpv6 type 128 code 0",
       "dst_ip: \"2001:db8::/32\", ip_proto: icmpv6, ip_flags: nofrag, icmp_type: 128, icmp_code: 0"},
      {"protocol 802.1Q flower vlan_id 100 vlan_prio 3", "{vlan_id: 100, vlan_prio: 3, vlan_proto: 802.1q}"},
      {"protocol ip flower ip_proto 2f ip_ttl 10", "ip_proto: gre, ip_ttl: 10"},
      {"protocol ip flower ip_proto udp src_port 053", "src_port: 53"},
      {"protocol arp flower arp_op reply arp_sip 192.0.2.1", "arp_op: reply, arp_sip: 192.0.2.1"},
      {"flower skip_hw dst_mac 2:0:0:0:0:1/24", "02:00:00:00:00:00/"},
  };
  for (const auto& [filter, match] : cases)
    EXPECT_THAT(refusal_of(batch({filter})), testing::HasSubstr(match));
}

TEST(TcImport, FlowerLooksBehindOnlyTheTagsThatItNames) {
  auto policy = LoadedPolicy::from_tc(batch({
      "prio 1 protocol ip flower ip_proto udp dst_port 1 action drop",
      "prio 2 protocol 802.1Q flower vlan_ethtype ip ip_proto udp dst_port 2 action drop",
      "prio 3 protocol 802.1ad flower vlan_ethtype 802.1Q cvlan_id 7 action drop",
      "prio 4 protocol ip flower ip_proto udp dst_port 4 action pass",
      "prio 5 matchall action mirred egress redirect dev rest",
  }));
  EXPECT_THAT(
      (std::vector{policy.fate(to_port(1)), policy.fate(to_port(2, {5})), policy.fate(to_port(3, {5, 7}))}),
      testing::Each("drop"));
  EXPECT_THAT(
      (std::vector{policy.fate(to_port(1, {5})), policy.fate(to_port(2)), policy.fate(to_port(2, {5, 6}))}),
      testing::Each("rest"));
  EXPECT_EQ(policy.fate(to_port(4)), "pass");
}

TEST(TcImport, FiltersLookInsidePppoeOnlyWhereTheKernelDoes) {
  const Layer packet = ipv4(udp(1024, 1, Bytes(20, 0)), {.fragment = 0x2000});
  const auto fates = [&](std::string_view filter) {
    auto policy = LoadedPolicy::from_tc(batch({std::string(filter) + " action drop"}));
    std::string found;
    for (const Layer& layer : {packet, pppoe(7, packet), mpls(16, packet)})
      found += policy.fate(ethernet(layer)) + ' ';
    return found;
  };
  EXPECT_EQ(fates("protocol ip flower src_ip 192.0.2.1"), "drop pass pass ");
  EXPECT_EQ(fates("protocol ip u32 match u32 0 0"), "drop pass pass ");
  EXPECT_EQ(fates("protocol all u32 match ip src 192.0.2.1"), "drop pass pass ");
  EXPECT_EQ(fates("protocol all flower ip_flags frag"), "drop drop pass ");
  EXPECT_EQ(fates("protocol ppp_ses flower pppoe_sid 7 ppp_proto ip src_ip 192.0.2.1"), "pass drop pass ");
  EXPECT_EQ(fates("protocol ppp_ses u32 match u32 0xc0000201 0xffffffff at 20"), "pass drop pass ");
  EXPECT_EQ(fates("protocol mpls_uc flower mpls_label 16"), "pass pass drop ");
}

TEST(TcImport, EachKindSeesTagsAsTheKernelDoes) {
  const auto fates = [](std::string_view filter) {
    auto policy = LoadedPolicy::from_tc(batch({std::string(filter) + " action drop"}));
    return policy.fate(to_port(1)) + ' ' + policy.fate(to_port(1, {5})) + ' ' +
           policy.fate(to_port(1, {5, 6}));
  };
  const std::string is_udp = " bpf bytecode '6,40 0 0 12,21 0 3 2048,48 0 0 23,21 0 1 17,6 0 0 1,6 0 0 0'";
  EXPECT_EQ(fates("protocol 802.1Q flower"), "pass drop pass");
  EXPECT_EQ(fates("protocol 802.1ad flower vlan_id 5"), "pass pass drop");
  EXPECT_EQ(fates("protocol 802.1ad u32 match u16 6 0xfff at 0"), "pass pass drop");
  EXPECT_EQ(fates("protocol all" + is_udp), "drop drop pass");
  EXPECT_EQ(fates("protocol 802.1Q" + is_udp), "pass drop pass");
}

TEST(TcImport, PeditAndVlanModifyBecomeSet) {
  const std::string udp_filter = "protocol ip flower ip_proto udp action pedit ex munge ";
  const std::pair<std::string, const char*> cases[] = {
      {udp_filter + "ip dst set 10.0.0.1 munge udp dport set 53 pipe csum ip and udp pipe action drop",
       "[{set: {dst_ip: 10.0.0.1}}, {set: {dst_port: 53}}], verdict: drop"},
      {udp_filter + "ip ttl decrement munge ip tos set 0xff retain 0xfc",
       "[dec_ttl, {set: {ip_tos: 0xfc/0xfc}}]"},
      {udp_filter + "offset 12 u16 set 0x0a01 continue", "[{set: {src_ip: 10.1.0.0/16}}], verdict: next"},
      {udp_filter + "eth dst set 2:0:0:0:0:9 action drop", "verdict: pass"},
      {"matchall action vlan modify id 7 priority 2", "{set: {vlan_id: 7, vlan_prio: 2}}"},
      {udp_filter + "ip protocol set 6", "cannot set this field"},
      {udp_filter + "ip ttl add 1", "down by one"},
      {udp_filter + "ip dport set 1", "whatever the header's length"},
      {udp_filter + "offset 8 u16 set 1", "one at a time"},
      {udp_filter + "tcp flags set 1", "have the filter match tcp"},
      {udp_filter + "ip6 hoplimit set 1", "`protocol ipv6`"},
      {"matchall action pedit munge ip ttl set 1", "`protocol ip`"},
      {"protocol ip matchall action pedit ex munge udp dport set 1", "tcp or udp"},
      {"protocol ip matchall action csum ip", "needs a pedit"},
      {"protocol 802.1ad matchall action vlan modify id 7", "cannot change that"}};
  for (const auto& [filter, outcome] : cases)
    EXPECT_THAT(refusal_of(batch({filter})), testing::HasSubstr(outcome)) << filter;
  EXPECT_THAT(import_tc_text(batch({udp_filter + "ip ttl set 1"}), "s").warnings,
              testing::ElementsAre(testing::HasSubstr("without `csum`")));
}

TEST(TcImport, TakesArgumentsAndNamesEachEgressFilterThatItLeavesOut) {
  std::string script = "tc filter add dev $1 ingress protocol ip flower src_ip $2 action drop\nif x; then\n";
  for (int n = 0; n < 30; ++n) script += "tc filter add dev $1 parent 1: fw\n";
  const Imported imported = import_tc_text(script + "fi", "s", {{"eth7", "192.0.2.1"}, true});
  EXPECT_THAT(imported.yaml,
              testing::AllOf(testing::HasSubstr("iface: eth7"), testing::HasSubstr("src_ip: 192.0.2.1")));
  ASSERT_EQ(imported.warnings.size(), 30);
  EXPECT_THAT(imported.warnings.back(), ContainsRegex("^s:32:.*is left out"));
  EXPECT_THROW(import_tc_text("if x; then tc filter add dev a ingress matchall; fi", "s", {{}, true}),
               InputError);
}

TEST(TcImport, FlowerSeesZerosForTheTransportHeaderOfAnyFragment) {
  const std::string script = batch({
      "prio 1 protocol ip flower ip_proto udp dst_port 1 action drop",
      "prio 2 protocol ip flower ip_flags frag ip_proto udp dst_port 2 action drop",
      "prio 3 protocol ip flower ip_proto tcp tcp_flags 0/2 action mirred egress redirect dev nosyn",
  });
  auto policy = LoadedPolicy::from_tc(script);
  const auto fate = [&](const Layer& transport, uint16_t fragment) {
    return policy.fate(ethernet(ipv4(transport, {.fragment = fragment})));
  };
  const Bytes payload(24, 0);
  EXPECT_EQ(fate(udp(1024, 1, payload), 0), "drop");
  EXPECT_EQ(fate(tcp(1024, 1, 2, payload), 0), "pass");
  EXPECT_EQ(fate(tcp(1024, 1, 16, payload), 0), "nosyn");
  for (const uint16_t fragment : {0x2000, 0x0010}) {
    for (const uint16_t port : {1, 2}) EXPECT_EQ(fate(udp(1024, port, payload), fragment), "pass");
    EXPECT_EQ(fate(tcp(1024, 1, 2, payload), fragment), "nosyn");
  }
  EXPECT_THAT(import_tc_text(script, "s").warnings,
              ElementsAre(ContainsRegex("^s:2:1: warning: .*never selects")));
}

TEST(TcImport, FlowerFiltersOfOnePriorityGoInTheOrderOfTheirMasks) {
  auto policy =
      LoadedPolicy::from_tc(batch({"prio 1 protocol ip flower ip_proto udp dst_port 1 action drop",
                                   "prio 1 protocol ip flower ip_proto udp action pass",
                                   "prio 1 protocol ip flower ip_proto udp dst_port 2 action drop"}));
  EXPECT_EQ(policy.fate(to_port(2)), "drop");
  EXPECT_EQ(policy.fate(to_port(3)), "pass");
}

TEST(TcImport, ChainsAreEnteredOnlyByGoto) {
  auto policy = LoadedPolicy::from_tc(batch({
      "chain 7 pref 1 protocol ip u32 match ip dport 1 0xffff action drop",
      "chain 8 pref 1 matchall action drop",
      "pref 1 protocol ip flower ip_proto udp dst_port 1-2 action goto chain 7",
      "pref 2 protocol ip flower ip_proto udp dst_port 3 action goto chain 9",
      "pref 3 protocol ip flower ip_proto udp dst_port 4 action continue",
      "pref 4 protocol ip flower ip_proto udp dst_port 2-4 action skbmod swap mac pipe action mirred egress "
      "redirect dev wan",
      "pref 5 protocol ip u32 match ip dport 5 0xffff action reclassify",
  }));
  std::vector<std::string> fates;
  for (uint16_t port = 1; port <= 6; ++port) fates.push_back(policy.fate(to_port(port)));
  EXPECT_THAT(fates, ElementsAre("drop", "pass", "pass", "tx", "aborted", "pass"));
}

TEST(TcImport, EachDeviceKeepsItsOwnFiltersAndABlockSharesThem) {
  auto policy = LoadedPolicy::from_tc(R"(
    tc qdisc add dev a ingress_block 5 clsact; tc qdisc add dev b ingress_block 5 clsact
    tc filter add block 5 pref 1 flower indev b action drop
    tc f a block 5 pref 2 matchall action mirred egress redirect dev c
    tc filter add dev c parent ffff: matchall action mirred egress redirect dev a)");
  EXPECT_THAT(
      (std::vector{policy.fate(to_port(1), 0), policy.fate(to_port(1), 1), policy.fate(to_port(1), 2)}),
      ElementsAre("c", "drop", "a"));
}

TEST(TcImport, LaterCommandsDeleteAndReplaceEarlierFilters) {
  const std::string first =
      batch({"prio 1 handle 9 matchall action drop", "prio 2 matchall action mirred egress redirect dev b"});
  const auto fate_after = [&](const std::string& more) {
    return LoadedPolicy::from_tc(first + more).fate(to_port(1));
  };
  EXPECT_EQ(fate_after("filter show dev wan ingress"), "drop");
  EXPECT_EQ(fate_after("filter del dev wan ingress prio 1"), "b");
  EXPECT_EQ(fate_after("filter del dev wan ingress prio 1 handle 9 matchall"), "b");
  EXPECT_EQ(fate_after("filter replace dev wan ingress prio 1 handle 9 matchall action ok"), "pass");
  EXPECT_EQ(fate_after("qdisc del dev wan root"), "drop");
  EXPECT_EQ(fate_after("qdisc del dev wan clsact\n" + batch({"prio 9 matchall action ok"})), "pass");
}

TEST(TcImport, DeletionsThatTheKernelRefusesAreErrors) {
  const std::string first =
      batch({"prio 1 protocol ip handle 2: u32 divisor 1",
             "prio 1 protocol ip u32 match u32 0 0 link 2:", "prio 2 matchall action drop"}) +
      "filter del dev wan ingress ";
  for (const char* rest :
       {"prio 1 protocol ipv6", "prio 1 flower", "prio 2 flower", "prio 2 fw", "protocol ip", "u32",
        "prio 2 handle 1", "prio 1 handle 2: u32", "prio 1 handle 800: u32"})
    EXPECT_THAT(refusal_of(first + rest), ContainsRegex("^s:4:1: tc refuses")) << rest;
  EXPECT_THAT(yaml_of(first + "prio 1 protocol ip u32"), Not(ContainsRegex("u32")));
}

TEST(TcImport, AFilterWithoutAHandleTakesTheLowestFreeOne) {
  const std::string script =
      batch({"prio 1 handle 2 protocol ip flower ip_ttl 2", "prio 1 protocol ip flower ip_ttl 1",
             "prio 1 protocol ip flower ip_ttl 3"});
  const std::string yaml = yaml_of(script + "filter del dev wan ingress prio 1 handle 1 flower");
  EXPECT_THAT(yaml, ContainsRegex("line1.*line3"));
  EXPECT_THAT(yaml, Not(ContainsRegex("line2")));
}

TEST(TcImport, ADeviceThatNoPortCouldHaveIsRefused) {
  for (const std::string device : {"eth\b1", "eth,1", "eth\x7f"}) {
    EXPECT_THAT(refusal_of("tc filter add dev " + device + " ingress matchall action drop"),
                ContainsRegex("is not the name of an interface"));
  }
}

TEST(TcImport, RulesAndRefusalsPointAtTheLineToEdit) {
  const std::string add = "tc filter add dev a ingress matchall action drop";
  EXPECT_THAT(yaml_of("run() { \"$@\"; }\nadd() { run tc filter add dev a ingress \"$@\"; }\nadd matchall "
                      "action ok\nrun " +
                      add),
              ContainsRegex("line4.*line3"));
  for (const char* head : {"i in \"${IPS[@]}\"", "((i=0;i<3;i++))", "i in $(seq 3 -1 1)"})
    EXPECT_THAT(refusal_of(std::string("\nfor ") + head + "; do\n" + add + "\ndone"),
                ContainsRegex("^s:2:5: .*this loop"));
  EXPECT_THAT(import_tc_text("stop() { tc filter del dev a ingress; }\n" + add, "s").warnings,
              ElementsAre(ContainsRegex("^s:1:13: .*taken not to run")));
}

TEST(TcImport, RateLimitsAndTagsComeOver) {
  const std::pair<const char*, const char*> cases[] = {
      {"u32 match u32 0 0 police rate 1.5Mbit burst 10k mtu 64kb drop flowid :1",
       "[{police: {bps: 1500000, burst: 10240}}], verdict: pass"},
      {"matchall action police rate 2kbps burst 1mbit/8 conform-exceed drop/continue",
       "[{police: {bps: 16000, burst: 131072}}], verdict: next"},
      {"matchall action police pkts_rate 50 pkts_burst 7 conform-exceed drop/pipe "
       "action vlan push id 9 action mirred egress redirect dev wan",
       "[{police: {pps: 50, burst: 7}}, {push_vlan: 9}], verdict: tx"},
      {"matchall action vlan pop action vlan push protocol 802.1ad id 9 priority 5",
       "[pop_vlan, {push_vlan: {id: 9, prio: 5, protocol: 802.1ad}}], verdict: pass"},
  };
  for (const auto& [filter, rule] : cases) EXPECT_THAT(yaml_of(batch({filter})), testing::HasSubstr(rule));

  // A table that two stages link to is copied into each.
  EXPECT_THAT(
      refusal_of(batch(
          {"prio 1 handle 1: u32 divisor 1",
           "prio 1 u32 ht 1: match u32 0 0 police rate 1mbit burst 10k drop",
           "prio 1 u32 match u8 1 0xff at 8 link 1:", "prio 2 u32 match u8 2 0xff at 8 action drop",
           "prio 3 protocol ip flower ip_ttl 9 action drop", "prio 4 u32 match u8 3 0xff at 8 link 1:"})),
      ContainsRegex("^s:2:1: .*share one rate limit"));
}

TEST(TcImport, WhatCannotBeExpressedIsAnErrorWithItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"fw", "'fw' as a kind of filter"},
      {"u32 match mark 1 0xff flowid 1:1", "'mark' as a u32 selector"},
      {"u32 match u32 0 0 police rate 1mbit burst 10k", "only drop the excess"},
      {"matchall action police rate 1mbit drop", "rate and burst"},
      {"matchall action police rate 1mb burst 10k drop", "'1mb' is not a rate"},
      {"matchall action police rate 1mbit burst 10k mtu 500 drop", "no mtu"},
      {"matchall action police rate 1mbit burst 10k drop index 7", "'index' as an option of police"},
      {"matchall action police rate 1mbit burst 10k conform-exceed drop/reclassify", "within the rate"},
      {"matchall action vlan push id 4095", "from 0 to 4094"},
      {"u32 match u32 0 0 action nat ingress 10.0.0.1 10.0.0.2", "'nat' as an action"},
      {"u32 match u32 0 0 action drop random netrand ok 10", "'random'"},
      {"u32 match u32 0 0 action mirred ingress redirect dev b", "only egress"},
      {"u32 match u32 0 0 action mirred egress redirect dev ifb0", "ifb"},
      {"matchall action ct zone 5", "only the zone 0"},
      {"matchall action ct commit mark 1", "'mark' as an option of ct"},
      {"matchall action ct commit nat src addr 10.0.0", "not an IPv4 address"},
      {"u32 match u32 0 0 link 5:", "no table 5:"},
      {"u32 match u32 0 0 at 2 flowid 1:1", "multiple of four"},
      {"u32 match ip dport 053 0xffff flowid 1:1", "octal"},
      {"u32 match ip dport 70000 0xffff flowid 1:1", "from 0 to 65535"},
      {"u32 match ip dport 1 0xffff match ip dport 2 0xffff flowid 1:1", "contradicts"},
      {"u32 match ip src", "expected an address after 'src'"},
      {"u32 match ip src $NET flowid 1:1", "value of '.NET'"},
      {"prio 1 protocol ipv6 u32 match u32 0 0 flowid 1:1", "another protocol"},
      {"protocol ip flower ct_state +new action drop", "needs .trk or -trk"},
      {"flower dst_ip 10.0.0.1 action drop", "protocol ip"},
      {"protocol ip flower ip_proto icmp dst_port 1 action drop", "cannot express this filter"},
      {"protocol ip flower ip_proto udp dst_port 20-10", "must rise"},
      {"bpf obj prog.o da", "built for the kernel"},
      {"bpf bytecode '2,6 0 0 1' flowid 1:1", "fewer instructions"},
      {"bpf bytecode '1,21 5 5 1' flowid 1:1", "cannot express this filter"},
      {"bpf da bytecode '1,22 0 0 0'", "returns constants"},
  };
  for (const auto& [filter, message] : cases) {
    EXPECT_THAT(refusal_of(batch({"prio 1 protocol ip u32 match u32 0 0 flowid 1:1", filter})),
                ContainsRegex(std::string("^s:2:[0-9]+: .*") + message));
  }
  EXPECT_THAT(refusal_of("\n\ntc filter add dev a parent 1: u32 match u32 0 0 flowid 1:1"),
              ContainsRegex("^s:3:28: .*packets that leave"));
  EXPECT_THAT(refusal_of("if x; then\n" + batch({"matchall"}) + "fi"),
              ContainsRegex("^s:2:1: cannot tell whether"));
  EXPECT_THAT(refusal_of(batch({"handle 1: u32 divisor 1",
                                "u32 ht 1: match u32 0 0 link 1:", "u32 match u32 0 0 link 1:"})),
              ContainsRegex("^s:2:1: .*loop"));
  EXPECT_THAT(refusal_of(batch({"fw", "matchall", "route"})), ContainsRegex("^s:1:.*\ns:3:"));
  EXPECT_THAT(refusal_of("echo nothing"), ContainsRegex("found no filters"));
}

TEST(TcImport, ConnectionsAreUntrackedUntilTheActionAndRecordedOnlyByCommit) {
  const std::string yaml =
      yaml_of(batch({"prio 1 protocol ip flower ct_state -trk action ct nat pipe action goto chain 1",
                     "prio 1 chain 1 protocol ip flower ip_proto udp dst_port 53 ct_state +trk+new action ct "
                     "commit nat src "
                     "addr 192.0.2.254 port 7-7 pipe action mirred egress redirect dev lan",
                     "prio 2 chain 1 protocol ip flower ct_state +trk+est action mirred egress mirror dev "
                     "tap action drop"}));
  EXPECT_THAT(yaml, ContainsRegex("mirror: tap.*\nconntrack: .commit: explicit"));
  LoadedPolicy policy(yaml);
  for (const uint16_t port : {53, 54}) EXPECT_EQ(policy.fate(to_port(port)), port == 53 ? "lan" : "pass");
  EXPECT_EQ(policy.fate(ethernet(ipv4(udp(53, 7), {.src = "198.51.100.1", .dst = "192.0.2.254"}))), "drop");
  EXPECT_EQ(policy.fate(ethernet(ipv4(udp(54, 1024), {.src = "198.51.100.1", .dst = "192.0.2.1"}))), "pass");
}

TEST(TcImport, FiltersThatTcNeverSelectsAreMentioned) {
  const Imported imported =
      import_tc_text(batch({"handle 1: u32 divisor 1", "u32 ht 1: match u32 0 0 action drop",
                            "u32 match u32 0 0", "protocol ip flower ip_proto 17"}),
                     "s");
  EXPECT_THAT(imported.warnings,
              testing::UnorderedElementsAre(ContainsRegex("^s:2:1: warning: no filter links"),
                                            ContainsRegex("^s:3:1: warning: .*no action"),
                                            ContainsRegex("^s:4:.*protocol 23")));
  EXPECT_THAT(imported.yaml, Not(ContainsRegex("drop")));
}

TEST(TcImport, TheCommandPrintsRulesOrNothing) {
  const ScratchDirectory files;
  files.write("drop.bpf", "1\n6 0 0 65535\n");
  const std::string weir = build_path("bin/weir");
  const Outcome good =
      run({weir, "import", "tc", files.write("good", batch({"bpf bytecode-file drop.bpf action drop"}))});
  EXPECT_EQ(good.status, 0) << good.err;
  EXPECT_EQ(LoadedPolicy(good.out).fate(to_port(1)), "drop");
  const Outcome bad = run({weir, "import", "tc", "-"}, batch({"matchall action drop", "fw"}));
  EXPECT_EQ(bad.status, 2);
  EXPECT_EQ(bad.out, "");
  EXPECT_THAT(bad.err, ContainsRegex(":2:28: "));
}

}  // namespace
}  // namespace weir::test
