// What needs no Open vSwitch. tests/live compares with it.
#include <gmock/gmock.h>

#include <random>

#include "tests/import/tc/loaded_policy.h"
#include "tests/support/frames.h"
#include "tests/support/input_error.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "weir/import/ovs/import_ovs.h"

namespace weir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kListedPorts =
    "\n 1(a): addr:02:00:00:00:00:01\n 2(b): addr:02:00:00:00:00:02\n 3(c): addr:02:00:00:00:00:03\n";
const std::string kTunnelC =
    "\ntunnel=c type=vxlan key=flow local_ip=192.0.2.1 remote_ip=192.0.2.2 via=up src_mac=02:00:00:00:00:01 "
    "dst_mac=02:00:00:00:00:02";

Imported imported(const std::string& flows, const OvsImportOptions& options = {}) {
  return import_ovs_text(flows + kListedPorts, "f", options);
}

TEST(ImportOvs, SpellingsMeanTheSame) {
  const std::pair<const char*, const char*> pairs[] = {
      {" cookie=0x1, duration=1.5s, table=0, n_packets=0, n_bytes=0, idle_age=1, reset_counts "
       "priority=9,tcp,in_port=1,tp_dst=80 actions=output:2\r",
       "add priority=011 eth_type=0x800 ip_proto=6 tcp_dst=0x50 in_port=\"a\" actions=b  # web"},
      {"ip actions=mod_nw_dst:10.0.0.1,mod_nw_tos:40,2",
       "ip actions=load:0xa000001->NXM_OF_IP_DST[],set_field:10->ip_dscp,output:b"},
      {"arp,nw_dst=10.0.0.0/8,nw_proto=1 actions=IN_PORT",
       "arp,arp_tpa=10.0.0.0/255.0.0.0,arp_op=1 actions=output:in_port"},
      {"icmp,tp_src=8 actions=drop", "icmp,icmp_type=8 actions="},
      {"dl_vlan=5 actions=strip_vlan,1,mod_nw_ttl:1", "vlan_vid=0x1005 actions=note:00.01,pop_vlan,1,exit,2"},
      {"ip actions=1,dec_ttl,2", "ip actions=1,clear_actions,write_actions(dec_ttl,output:2)"},
      {"in_port=1 actions=2,3",
       "in_port=1 actions=clone(2),group:1\ngroup_id=1,type=all,bucket=actions=output:3"},
  };
  for (const auto& [one, other] : pairs) EXPECT_EQ(imported(one).yaml, imported(other).yaml) << one;
}

TEST(ImportOvs, NormalAndControllerTakeTheVerdictsGiven) {
  const auto as = [](const char* flows, const char* normal, const char* controller) {
    return imported(flows, {normal, controller}).yaml;
  };
  EXPECT_EQ(as("actions=mod_vlan_vid:5,NORMAL", "flood", ""), imported("actions=mod_vlan_vid:5,FLOOD").yaml);
  EXPECT_EQ(as("actions=output:normal", "forward:b", ""), imported("actions=2").yaml);
  EXPECT_EQ(as("actions=2,CONTROLLER:65535", "", "drop"), imported("actions=2").yaml);
  EXPECT_EQ(as("actions=controller(reason=no_match),NORMAL", "pass", "pass"), imported("actions=LOCAL").yaml);
  EXPECT_EQ(as("actions=NORMAL", "tx", ""), imported("actions=IN_PORT").yaml);
  EXPECT_THAT(input_error([&] { as("actions=CONTROLLER", "pass", ""); }), HasSubstr("--controller"));
  EXPECT_THAT(input_error([&] { as("actions=NORMAL", "learn", ""); }), HasSubstr("--normal: found 'learn'"));
  EXPECT_THAT(input_error([&] { as("actions=NORMAL", "forward:z", ""); }), HasSubstr("has no 'z'"));
}

TEST(ImportOvs, TimeOutsEndRulesAfterWhatIsLeftOfThem) {
  const auto minutes_left = [](const std::string& flow, const char* idle) -> long {
    const Deadline end =
        parse_config(imported(flow + " actions=drop", {.idle = idle}).yaml, "f").rules[0][0].expires;
    return end == Deadline()
               ? -1
               : std::chrono::round<std::chrono::minutes>(end - std::chrono::steady_clock::now()).count();
  };
  EXPECT_EQ(minutes_left("hard_timeout=6000", ""), 100);
  EXPECT_EQ(minutes_left("duration=1200.5s, hard_timeout=6000", ""), 80);
  EXPECT_EQ(minutes_left("duration=9000s, hard_timeout=6000, hard_age=600", ""), 90);
  EXPECT_EQ(minutes_left("idle_timeout=1800, idle_age=600", "keep"), -1);
  EXPECT_EQ(minutes_left("idle_timeout=1800, hard_timeout=6000, idle_age=600", "end"), 20);
  // Once the flow has ended, the table drops, and does not hand the packet to the next.
  const std::string ended = imported("duration=9s, hard_timeout=1 actions=2\ntable=1 actions=3").yaml;
  EXPECT_THAT(ended, HasSubstr("name: miss"));
}

TEST(ImportOvs, FlowsLeaveIpAloneInsidePppoeAndBehindLabels) {
  LoadedPolicy policy(imported("ip,nw_src=192.0.2.1,udp,tp_dst=1 actions=drop\n"
                               "priority=1 actions=mod_nw_dst:10.0.0.1,mod_nw_tos:4,dec_ttl,2")
                          .yaml);
  const Layer packet = ipv4(udp(1, 1));
  EXPECT_EQ(policy.fate(ethernet(packet)), "drop");
  for (const Layer& layer : {pppoe(1, packet), mpls(16, packet)}) {
    Bytes frame = ethernet(layer);
    EXPECT_EQ(policy.fate_in_place(frame), "b");
    EXPECT_EQ(frame, ethernet(layer));
  }
}

TEST(ImportOvs, MatchesAndSetsTheFlowLabel) {
  const std::string yaml =
      imported("in_port=1,ipv6,ipv6_label=0x10/0xf0 actions=set_field:7->ipv6_label,2").yaml;
  EXPECT_THAT(yaml, HasSubstr("ipv6_label: 0x10/0xf0"));
  EXPECT_THAT(yaml, HasSubstr("{set: {ipv6_label: 7}}"));
}

TEST(ImportOvs, HashSelectionKeepsWeightsAndWarns) {
  const Imported group = imported(
      "in_port=1 "
      "actions=group:7\ngroup_id=7,type=select,bucket=weight:200,actions=output:2,bucket=weight:100,output:"
      "3");
  EXPECT_THAT(group.yaml, HasSubstr("{forward: {one_of: [b, b, c]}}"));
  EXPECT_THAT(group.warnings,
              ElementsAre(HasSubstr("f:1:25: warning: weir chooses the port by its own flow hash")));
  EXPECT_THAT(imported("in_port=1 actions=bundle(eth_src,0,hrw,ofport,members:2,3)").yaml,
              HasSubstr("{one_of: [b, c]}"));
}

TEST(ImportOvs, WarnsOfWhatItLeavesOutOrMakesUp) {
  EXPECT_THAT(import_ovs_text("ip actions=1\nip actions=2\nreg3=1 actions=1\n", "f").warnings,
              ElementsAre(HasSubstr("set each port's `iface`"),
                          HasSubstr("f:2:1: warning: this flow replaces that of line 1"),
                          HasSubstr("f:3:1: warning: no packet can match")));
  EXPECT_EQ(LoadedPolicy(imported("ip actions=3\nip actions=2").yaml).fate(ethernet(ipv4(udp(1, 2)))), "b");
}

TEST(ImportOvs, RefusesWhatItCannotExpress) {
  std::string long_way;
  for (int table = 0; table < 40; ++table)
    long_way += "table=" + std::to_string(table) + " actions=goto_table:" + std::to_string(table + 2) + '\n';
  const std::pair<std::string, const char*> cases[] = {
      {"actions=NORMAL", "f:1:9: weir does not learn"},
      {"\nactions=CONTROLLER:65535", "f:2:9: weir has no OpenFlow controller"},
      {"actions=learn(table=1,output:NXM_OF_IN_PORT[])", "f:1:9: weir has no action like 'learn'"},
      {"actions=move:NXM_OF_ETH_SRC[]->NXM_OF_ETH_DST[]", "no action like 'move'"},
      {"actions=output:NXM_NX_REG0[]", "only to ports that the flow names"},
      {"actions=resubmit(,1),2", "f:1:22: weir cannot go on behind a jump"},
      {"actions=write_actions(2),goto_table:1", "f:1:26: weir cannot go on behind write_actions"},
      {"actions=write_actions(2,3)", "write it in that order"},
      {"actions=clone(resubmit(,1))\ntable=1 actions=write_actions(2)",
       "f:2:17: write_actions may be without"},
      {"actions=resubmit:1", "expected resubmit(,TABLE)"},
      {"actions=LOCAL,mod_vlan_vid:1,2", "only outputs may follow"},
      {"actions=9", "list of ports has no '9'"},
      {"actions=group:1", "dump-groups"},
      {"actions=group:1\ngroup_id=1,type=all,bucket=group:1", "lead to each other"},
      {"actions=group:1\ngroup_id=1,type=ff,bucket=1", "f:2:17: weir has groups of the types"},
      {"actions=group:1\ngroup_id=1,type=all,bucket=pop_vlan,1,bucket=dec_ttl,2", "cannot undo"},
      {"actions=group:1\ngroup_id=1,type=all,bucket=1,pop_vlan", "write it in that order"},
      {"actions=group:1\ngroup_id=1,type=select,bucket=1,bucket=2", "match on in_port"},
      {"actions=push_mpls:0x8847,1", "needs the flow to match ip"},
      {"actions=set_field:10->vlan_vid,1", "clears the bit 0x1000"},
      {"actions=mod_tp_dst:1,1", "match tcp, udp or sctp"},
      {"nw_dst=10.0.0.1 actions=1", "f:1:1: 'nw_dst' needs the flow to match ip or arp"},
      {"arp,arp_sha=02:00:00:00:00:01 actions=1", "f:1:5: weir has no field like 'arp_sha'"},
      {"tcp,tp_dst=65536 actions=1", "f:1:12: '65536' is not a number from 0 to 65535"},
      {"tcp,udp actions=1", "contradicts"},
      {"dl_type=0x8100 actions=1", "f:1:1: weir cannot express this"},
      {"in_port=LOCAL actions=1", "does not go through weir"},
      {"idle_timeout=5 actions=1", "--idle keep or --idle end"},
      {"ip", "no `actions=`"},
      {"", "found no flows"},
      {"tun_id=5 actions=1", "needs a tunnel port"},
      {"actions=set_tunnel:5,goto_table:1" + kTunnelC, "set them in the flow that outputs"},
      {"in_port=3 actions=in_port" + kTunnelC, "cannot carry a key"},
      {"ip actions=ct(table=1,exec(set_field:1->ct_mark))", "nothing like 'exec'"},
      {"ip actions=ct(zone=1,table=1)\nip,table=1 actions=ct(commit),1",
       "f:2:20: weir has one connection table"},
      {"ip actions=mod_nw_dst:10.0.0.1,ct(table=1)", "only in the last table"},
      {"ip,nw_dst=10.0.0.1 actions=ct(commit,nat(dst=10.0.0.2)),1", "f:1:1: weir translates the destination"},
      {"ip actions=ct(nat,table=1)\ntable=1,ip,nw_src=10.0.0.1 actions=ct(commit,nat(src=10.0.0.2)),1",
       "f:2:1: weir has not yet translated"},
      {"ip actions=ct(table=1)\ntable=1,ip actions=ct(commit,nat(src=10.0.0.2)),1",
       "f:1:12: weir translates a connection"},
      {"reg0=1,reg1=1 actions=load:0xffffffff->reg0[],load:1->reg1[],resubmit(,0)", "more than the 32 bits"},
      {long_way, "more than 16 jumps"},
  };
  for (const auto& [flows, message] : cases)
    EXPECT_THAT(input_error([text = &flows] { imported(*text); }), HasSubstr(message)) << flows;
  EXPECT_THAT(
      input_error([] { import_ovs_text("actions=FLOOD\nip actions=1\ntable=1 actions=NORMAL", "f"); }),
      testing::MatchesRegex("f:1:9: .*ovs-ofctl show`\nf:3:17: .*"));
}

std::string manual_block(const std::string& language) {
  const std::string page = read_file(source_path("docs/reference/ovs.md"));
  const size_t start = page.find("```" + language + '\n') + language.size() + 4;
  return page.substr(start, page.find("```", start) - start);
}

TEST(ImportOvs, TheManualsExampleGivesTheRulesShown) {
  EXPECT_EQ(import_ovs_text(manual_block("text"), "f").yaml, manual_block("yaml"));
}

TEST(ImportOvs, RefusesANameThatNoPortCouldHave) {
  for (const char* text :
       {"in_port=eth\x7f actions=drop", " 1(eth\x7f): addr:02:00:00:00:00:01\nactions=drop"})
    EXPECT_THAT(input_error([&] { import_ovs_text(text, "f"); }), HasSubstr("an interface's name"));
}

TEST(ImportOvs, DamagedTextIsRefusedOrGivesAFileThatLoads) {
  const std::string sound = manual_block("text") +
                            "in_port=wan,ip actions=push_mpls:0x8847,load:5->NXM_NX_REG0[1..4],group:1\n"
                            "group_id=1,type=all,bucket=set_field:5->tun_id,output:lan\n";
  ASSERT_NO_THROW(import_ovs_text(sound, "f"));
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::string text = sound;
    const size_t at = random() % text.size();
    text.replace(at, random() % 3, 1, "(),=:/[]\" 09x-\xff"[random() % 15]);
    std::string yaml;
    if (input_error([&] { yaml = import_ovs_text(text, "f").yaml; }) == "(no error)") {
      ASSERT_NO_THROW(parse_config(yaml, "out")) << text;
    }
  }
}

}  // namespace
}  // namespace weir::test
