// An imported flow table sends the same frames out of the same ports as Open vSwitch does.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "tests/live/ovs_switch.h"
#include "tests/support/frames.h"
#include "weir/import/ovs/import_ovs.h"

namespace weir::test {
namespace {

class OvsDice {
 public:
  explicit OvsDice(unsigned seed) : random_(seed) {}
  unsigned below(size_t bound) { return random_() % bound; }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  // Of words between blanks. A dash is an empty one.
  std::string word(const std::string& words) {
    const std::vector<std::string> all = split_words(words);
    const std::string& chosen = all[below(all.size())];
    return chosen == "-" ? "" : chosen + ',';
  }

 private:
  std::mt19937 random_;
};

Bytes frame_for_ovs(OvsDice& dice, unsigned serial, unsigned most_tags) {
  const Bytes payload = big_endian(serial, 4) + Bytes(20, 'x');
  const auto port = [&] { return dice.pick<uint16_t>({22, 53, 80, 1025, 40000}); };
  const auto ipv4_address = [&] { return dice.pick({"10.0.0.1", "10.0.0.2", "10.0.1.1", "192.0.2.1"}); };
  const auto ipv6_address = [&] { return dice.pick({"2001:db8::1", "2001:db8::2", "2001:db8:1::1"}); };
  const auto tos = dice.pick<uint8_t>({0, 0, 0x28, 0xb9, 0x16});
  const auto ttl = dice.pick<uint8_t>({1, 2, 64, 64, 64});
  const unsigned kind = dice.below(10);
  const bool is_ipv6 = kind >= 7;
  const uint16_t source = port();
  const uint16_t destination = port();
  Layer layer = dice.pick({tcp(source, destination, dice.pick({0x02, 0x12, 0x10}), payload),
                           udp(source, destination, payload),
                           (is_ipv6 ? icmpv6 : icmp)(dice.pick({0, 3, 8, 128}), serial & 1)});
  if (layer.bytes.size() == 8) layer.bytes += payload;
  const auto fragment = dice.pick<uint16_t>({0, 0, 0, 0, 0x4000, 0x2000, 8});
  // Open vSwitch 3.1 takes a longer one for a transport header, and spoils it to mend the checksum.
  if (fragment == 8) layer = {layer.type, big_endian(serial, 4)};
  if (is_ipv6) {
    if ((fragment & 0x3fff) != 0) layer = ipv6_fragment(fragment & 8, true, layer);
    layer = ipv6(layer, {ipv6_address(), ipv6_address(), tos, ttl});
  } else {
    layer = ipv4(layer, {ipv4_address(), ipv4_address(), tos, ttl, fragment});
    if (kind == 0) layer = mpls(dice.pick({100, 200}), layer);
    if (kind == 3 && serial % 2 == 0) layer = pppoe(1, layer);
    if (kind == 1) layer = arp(1 + (serial & 1), "10.0.0.1", ipv4_address());
    if (kind == 2 && dice.below(2) == 0) layer = {0x88b5, payload};
  }
  EthernetHeader header{dice.pick<uint64_t>({0x020000000001, 0x020000000002, 0xffffffffffff}),
                        dice.pick<uint64_t>({0x020000000001, 0x020000000003})};
  for (unsigned tags = std::min(dice.pick({0U, 0U, 1U, 1U, 2U}), most_tags); tags > 0; --tags)
    header.vlans.push_back(dice.pick<uint16_t>({0, 10, 20, 0xa00a}));
  return ethernet(layer, header);
}

Arrivals frames_for_ovs(unsigned seed, unsigned most_tags = 2) {
  OvsDice dice(seed);
  Arrivals arrivals;
  for (unsigned serial = 0; serial < 450; ++serial)
    arrivals[fmt::format("p{}", 1 + serial % 3)].push_back(frame_for_ovs(dice, serial, most_tags));
  return arrivals;
}

// What a flow may match, and what it may then do.
struct OvsTheme {
  const char* base;
  std::string matches;
  std::string actions;
};

std::string random_ovs_flows(unsigned seed, bool is_openflow10) {
  const std::string ip = " - - nw_tos=40 nw_ecn=1 nw_ttl=64 ip_frag=no ip_frag=first ip_frag=not_later ";
  const std::string ip4 = ip + "nw_src=10.0.0.1 nw_dst=10.0.0.0/24 nw_dst=10.0.0.1/255.0.0.255 ";
  const std::string ip6 = ip + "ipv6_src=2001:db8::1 ipv6_dst=2001:db8::/48 ";
  const std::string ports = "tp_dst=80 tp_src=53 tp_dst=0/0xfc00 tp_src=0x8000/0x8000 ";
  const std::string set_ip =
      " dec_ttl dec_ttl mod_nw_tos:184 mod_nw_ecn:2 mod_nw_ttl:2 set_field:10->ip_dscp ";
  const std::string set4 =
      set_ip + "mod_nw_src:10.0.0.2 set_field:192.0.2.1->ip_dst load:1->NXM_OF_IP_DST[8..15] ";
  const std::string set6 = set_ip + "set_field:2001:db8::1->ipv6_src load:2->NXM_NX_IPV6_DST[0..15] ";
  const OvsTheme networks[] = {
      {"", "-", is_openflow10 ? "dec_ttl mod_nw_dst:10.0.0.1 mod_nw_tos:40 -" : "-"},
      {"", "-", "-"},
      {"ip,", ip4, set4},
      {"", "ip,ip_frag=later udp,ip_frag=later tcp6,ip_frag=later ipv6,ip_frag=yes", set_ip},
      {"ipv6,", ip6 + "nw_proto=44", set6},
      {"tcp,", ip4 + ports + "tcp_flags=+syn-ack tcp_flags=ack tcp_flags=-syn",
       set4 + "mod_tp_dst:80 set_field:53->tcp_src"},
      {"udp,", ip4 + ports, set4 + "mod_tp_src:22 load:1->NXM_OF_UDP_DST[15]"},
      {"udp6,", ip6 + ports, set6 + "mod_tp_dst:80"},
      {"icmp,", "- icmp_type=8 icmp_type=0 icmp_code=1", set4 + "set_field:0->icmp_type"},
      {"icmp6,", "- icmp_type=128", set6 + "set_field:1->icmpv6_code"},
      {"arp,", "- arp_op=1 arp_tpa=10.0.0.0/24 nw_src=10.0.0.1",
       "set_field:2->arp_op set_field:10.0.1.1->arp_spa"},
      {"mpls,", "- mpls_label=100 mpls_bos=1 mpls_bos=0", "dec_mpls_ttl set_field:200->mpls_label"}};
  const std::string push = "push_vlan:0x8100,set_field:4116->vlan_vid";
  const OvsTheme links[] = {
      {"", "-",
       is_openflow10 ? "- mod_vlan_vid:10 mod_vlan_pcp:5 strip_vlan strip_vlan,mod_vlan_vid:20" : "-"},
      {"", "- dl_dst=01:00:00:00:00:00/01:00:00:00:00:00 dl_src=02:00:00:00:00:01 vlan_tci=0/0xfff",
       "- mod_dl_src:02:00:00:00:00:03 set_field:02:00:00:00:00:01->eth_dst load:1->NXM_OF_ETH_DST[40]"},
      {"", "dl_vlan=0xffff vlan_tci=0/0x1000",
       is_openflow10 ? "mod_vlan_vid:20" : push + " push_vlan:0x88a8"},
      {"", "dl_vlan=10 dl_vlan=0 dl_vlan_pcp=5 vlan_tci=0x1000/0x1000",
       "pop_vlan set_field:4106->vlan_vid set_field:3->vlan_pcp load:4->NXM_OF_VLAN_TCI[0..3]"}};
  const std::string outputs = "output:1 output:2 output:3 output:4 output:4 IN_PORT";

  OvsDice dice(seed);
  std::string flows;
  for (unsigned n = 0; n < 72; ++n) {
    const unsigned table = n % 4;
    const bool is_last_resort = n < 4;
    const OvsTheme& network = networks[is_last_resort ? 0 : dice.below(std::size(networks))];
    const OvsTheme& link = links[is_last_resort ? 0 : dice.below(std::size(links))];
    flows += fmt::format("table={},priority={},{}", table * 5, n, network.base);
    if (!is_last_resort) {
      for (const std::string& choices :
           {network.matches, link.matches, std::string("- - - in_port=1 in_port=2")})
        flows += dice.word(choices);
      if (table > 0) flows += dice.word("- - - reg0=1 reg0=0 reg5=2/2 pkt_mark=4 metadata=0x100000000");
    }
    flows += "actions=";
    for (const std::string& choices :
         {"- - - - - - " + outputs, link.actions, network.actions, "- - - - - - " + outputs, network.actions})
      flows += dice.word(choices);
    if (table < 3 && dice.below(3) != 0) {
      flows += dice.word(
          "load:1->NXM_NX_REG0[] set_field:0->reg0 load:1->NXM_NX_REG5[1] set_field:4->pkt_mark "
          "load:1->OXM_OF_METADATA[32]");
      flows += fmt::format(fmt::runtime(dice.pick({"goto_table:{}\n", "resubmit(,{})\n"})),
                           5 * (table + 1 + dice.below(3 - table)));
    } else {
      flows += dice.word(outputs + " LOCAL FLOOD ALL output:1,LOCAL,output:2") + '\n';
    }
  }
  return flows;
}

class OvsAgreement : public testing::Test {
 protected:
  void SetUp() override {
    if (!Namespace::can_be_made() || !is_installed("ovs-vswitchd"))
      GTEST_SKIP() << "needs root and Open vSwitch";
    ovs_.emplace();
  }

  // Imports the flows as they were written, and as each of `dumps` prints them. Returns the frames that came
  // out.
  size_t expect_same(const std::string& version, const std::string& flows, const Arrivals& arrivals,
                     std::initializer_list<std::string> dumps = {""}) {
    SCOPED_TRACE(flows);
    const std::string tool = "ovs-ofctl -O " + version;
    ovs_->run(tool + " del-flows br0");
    ovs_->run(tool + " add-flows br0 -", flows);
    const Departures expected = comparable(ovs_->carry(arrivals));
    const std::string around =
        tunnels_ + ovs_->run("ovs-ofctl show br0") + ovs_->run(tool + " dump-groups br0");
    std::vector<std::string> texts = {flows};
    for (const std::string& options : dumps)
      texts.push_back(ovs_->run(fmt::format("{} {} dump-flows br0", tool, options)));
    for (const std::string& text : texts) {
      Departures got = comparable(replay_through(import_ovs_text(text + around, "flows").yaml, arrivals));
      for (const auto& [port, frames] : expected) {
        std::vector<std::string> odd;
        std::set_symmetric_difference(frames.begin(), frames.end(), got[port].begin(), got[port].end(),
                                      std::back_inserter(odd));
        for (std::string& frame : odd)
          frame.insert(0, frames.count(frame) > got[port].count(frame) ? "Open vSwitch " : "weir ");
        EXPECT_THAT(odd, testing::IsEmpty()) << "on " << port;
      }
      EXPECT_EQ(got.size(), expected.size());
      if (HasFailure()) break;
    }
    size_t count = 0;
    for (const auto& [port, frames] : expected) count += frames.size();
    return count;
  }

  // Each has its own hash for the outer source port, and its own IP ids.
  static Departures comparable(Departures departures) {
    if (const auto underlay = departures.extract("wire")) {
      for (std::string frame : underlay.mapped()) {
        frame.replace(36, 4, "....").replace(48, 4, "....");
        if (frame.substr(46, 2) == "11") frame.replace(68, 4, "....");
        departures["wire"].insert(frame);
      }
    }
    return departures;
  }

  std::optional<OvsSwitch> ovs_;
  std::string tunnels_;
};

// WEIR_OVS_SEEDS in the environment asks for more tables.
TEST_F(OvsAgreement, RandomTables) {
  const char* const more = std::getenv("WEIR_OVS_SEEDS");
  for (unsigned seed = 1; seed <= (more != nullptr ? std::stoul(more) : 4) && !HasFailure(); ++seed) {
    const bool is_old = seed % 2 == 0;
    const std::string version = is_old ? "OpenFlow10" : seed % 4 == 1 ? "OpenFlow13" : "OpenFlow15";
    EXPECT_GT(expect_same(version, random_ovs_flows(seed, is_old), frames_for_ovs(seed),
                          {seed % 3 == 0 ? "--names --no-stats" : ""}),
              100U)
        << "seed " << seed;
  }
}

TEST_F(OvsAgreement, TagsLabelsAndGroups) {
  ovs_->run("ovs-ofctl mod-port br0 p3 no-flood");
  ovs_->run("ovs-ofctl -O OpenFlow13 add-groups br0 -",
            "group_id=1,type=all,bucket=mod_dl_dst:02:00:00:00:00:07,output:1,bucket=output:2,bucket=mod_dl_"
            "dst:02:00:00:00:00:08,output:4\n"
            "group_id=2,type=indirect,bucket=push_vlan:0x8100,set_field:4200->vlan_vid,output:3\n"
            "group_id=3,type=all,bucket=group:2,bucket=in_port\n");
  for (const char* flows :
       {"in_port=1,actions=group:1\nin_port=2,actions=output:4,group:3\nin_port=3,actions=group:2\n",
        "dl_vlan=10,actions=push_vlan:0x88a8,set_field:8191->vlan_vid,FLOOD\n"
        "priority=1,actions=push_vlan:0x8100,output:1,pop_vlan,ALL\n",
        "ip,actions=push_mpls:0x8847,output:1,dec_mpls_ttl,output:2\n"
        "ipv6,actions=mod_nw_tos:20,push_mpls:0x8847,push_mpls:0x8847,set_field:7->mpls_label,set_mpls_ttl:9,"
        "output:4\n"
        "mpls,mpls_label=100,mpls_bos=1,actions=pop_mpls:0x0800,goto_table:1\n"
        "mpls,mpls_label=200,actions=push_mpls:0x8847,set_field:5->mpls_label,set_field:3->mpls_tc,IN_PORT\n"
        "table=1,udp,actions=dec_ttl,mod_tp_dst:7,LOCAL\n",
        "udp,actions=push_mpls:0x8847,push_mpls:0x8847,goto_table:2\npriority=1,actions=goto_table:2\n"
        "table=1,actions=drop\ntable=2,mpls,mpls_bos=0,actions=pop_mpls:0x8847,4\ntable=2,mpls,mpls_bos=1,dl_"
        "vlan=0xffff,actions=3\n"
        "table=2,priority=1,actions=LOCAL\n",
        "in_port=1,actions=write_actions(group:1)\nin_port=2,actions=output:3,resubmit(,1)\n"
        "in_port=3,actions=goto_table:1\ntable=1,priority=1,actions=output:4,clear_actions\n"
        "table=1,ip,actions=output:4,write_actions(pop_vlan,dec_ttl,set_field:10.0.0.9->ip_dst,output:1)\n",
        "reg1=0,actions=output:1,output:1,load:7->NXM_NX_REG1[],resubmit(,0)\nreg1=7,tcp,actions=output:2,"
        "resubmit(,9)\n"}) {
    EXPECT_GT(expect_same("OpenFlow13", flows, frames_for_ovs(1, 1), {"", "--names"}), 300U);
  }
}

TEST_F(OvsAgreement, FragmentModes) {
  for (const char* mode : {"normal", "nx-match", "drop"}) {
    ovs_->run(fmt::format("ovs-ofctl set-frags br0 {}", mode));
    EXPECT_GT(
        expect_same("OpenFlow10",
                    "priority=3,udp,tp_dst=0x10/0x10,actions=1\npriority=2,tcp6,tp_src=0/0x8000,actions=2\n"
                    "priority=2,icmp,icmp_type=0,actions=3\npriority=1,actions=4\n",
                    frames_for_ovs(2)),
        300U);
  }
}

// Both directions come in by one port, since a replay has only one. The source MAC address tells them apart.
TEST_F(OvsAgreement, ConnectionsAndNat) {
  const std::string client = "10.0.0.1";
  const std::string server = "192.0.2.1";
  const auto conversations = [&](const std::string& asked, const std::string& seen) {
    std::vector<Bytes> frames;
    const auto out = [&](const Layer& layer) {
      frames.push_back(ethernet(ipv4(layer, {client, asked}), {.src = 0x020000000001}));
    };
    const auto back = [&](const Layer& layer) {
      frames.push_back(ethernet(ipv4(layer, {server, seen}), {.src = 0x020000000003}));
    };
    for (const uint16_t port : {53, 80, 99}) {
      back(udp(port, 2000));
      for (int round = 0; round < 2; ++round) {
        out(udp(2000, port));
        back(udp(port, 2000));
      }
      out(tcp(2000, port, 0x03));
    }
    out(icmp(8));
    back(icmp(0));
    back({1, icmp(3, 3).bytes + ipv4(udp(2000, 53), {seen, server}).bytes, 2, 0, 1});
    return Arrivals{{"p1", frames}};
  };
  const std::string verdicts =
      "table=1,priority=3,ip,ct_state=+trk+est+rpl,actions=3\n"
      "table=1,priority=2,ip,ct_state=+trk+est,actions=2\n"
      "table=1,priority=1,ip,ct_state=+rel,actions=4\n"
      "table=1,priority=1,ip,ct_state=+inv-rel,actions=LOCAL\n"
      "table=1,priority=5,udp,tp_dst=99,ct_state=+new,actions=2\n"
      "table=1,priority=4,ip,dl_src=02:00:00:00:00:01,ct_state=+trk+new,actions=";
  const std::pair<std::string, Arrivals> cases[] = {
      {"ip,ct_state=-trk,actions=ct(table=1,zone=5)\n" + verdicts + "2,ct(commit,zone=5)\n",
       conversations(server, client)},
      {"ip,actions=ct(table=1,nat)\n" + verdicts + "ct(commit,nat(src=192.0.2.254)),2\n",
       conversations(server, "192.0.2.254")},
      {"ip,actions=ct(table=1,nat)\n" + verdicts + "ct(commit,nat(dst=192.0.2.1)),2\n",
       conversations("192.0.2.80", client)},
      {"priority=40000,tcp,tcp_flags=+syn+fin,actions=LOCAL\n"
       "ip,dl_src=02:00:00:00:00:01,actions=ct(commit,nat(src=192.0.2.254)),2\n"
       "priority=1,ip,ct_state=-trk,actions=ct(table=0,nat)\npriority=1,ip,ct_state=+trk+est,actions=3\n",
       conversations(server, "192.0.2.254")}};
  for (const auto& [flows, arrivals] : cases) {
    ovs_->run("ovs-appctl dpctl/flush-conntrack");
    EXPECT_GT(expect_same("OpenFlow13", flows, arrivals), 12U);
  }
}

TEST_F(OvsAgreement, Tunnels) {
  std::string command =
      "ovs-vsctl --timeout=20 add-br phy -- set bridge phy datapath_type=dummy "
      "other_config:hwaddr=02:00:00:00:00:0a" +
      ovs_->add_port("phy", "wire", 1);
  unsigned number = 10;
  for (const char* tunnel :
       {"vx type=vxlan key=flow", "seven type=vxlan key=7", "gen type=geneve key=9", "gre type=gre ttl=9"}) {
    const std::vector<std::string> words = split_words(tunnel);
    command += fmt::format(
        " -- add-port br0 {0} -- set interface {0} {1} options:{2} options:remote_ip=192.0.2.2 "
        "ofport_request={3}",
        words[0], words[1], words[2], number++);
    tunnels_ += fmt::format(
        "tunnel={} local_ip=192.0.2.1 remote_ip=192.0.2.2 via=wire src_mac=02:00:00:00:00:0a "
        "dst_mac=02:00:00:00:00:0b\n",
        tunnel);
  }
  ovs_->run(command);
  ovs_->run("ovs-appctl netdev-dummy/ip4addr phy 192.0.2.1/24");
  ovs_->run("ovs-appctl ovs/route/add 192.0.2.0/24 phy");
  ovs_->run("ovs-appctl tnl/neigh/set phy 192.0.2.2 02:00:00:00:00:0b");

  Arrivals arrivals = frames_for_ovs(3);
  // The two pad short frames differently, and only weir copies ECN outward from behind PPPoE and labels.
  const auto differs = [](const Bytes& frame) {
    const Bytes types = frame.substr(12, 10);
    return frame.size() < 60 || types.find(from_hex("8847")) != Bytes::npos ||
           types.find(from_hex("8864")) != Bytes::npos;
  };
  for (auto& [port, frames] : arrivals) std::erase_if(frames, differs);
  for (size_t i = 0; i < 100; ++i) {
    const Bytes& inner = arrivals["p1"][i % arrivals["p1"].size()];
    const Layer wrapped[] = {udp(999, 4789, from_hex("0800000000000500") + inner),
                             udp(999, 4789, from_hex("0800000000000700") + inner),
                             udp(999, 6081, from_hex("0000655800000900") + inner),
                             udp(999, 6081, from_hex("0000655800000800") + inner),
                             {47, from_hex("00006558") + inner},
                             {47, from_hex("2000655800000001") + inner}};
    arrivals["wire"].push_back(
        ethernet(ipv4(wrapped[i % 6], {"192.0.2.2", "192.0.2.1"}), {0x02000000000a, 0x02000000000b}));
  }
  EXPECT_GT(expect_same("OpenFlow13",
                        "in_port=1,actions=set_field:5->tun_id,output:vx,output:gre,output:2\n"
                        "in_port=2,actions=FLOOD\n"
                        "in_port=vx,tun_id=5,actions=output:3,IN_PORT\n"
                        "priority=2,tun_id=7,actions=output:seven,output:gen,output:4\n"
                        "priority=1,actions=output:1,output:gre\n",
                        arrivals, {"", "--names"}),
            1000U);
}

}  // namespace
}  // namespace weir::test
