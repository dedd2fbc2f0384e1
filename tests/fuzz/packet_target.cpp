// Frames through a fixed policy. The input is bursts; each picks two lists of actions that its frames go
// through, and after them come stages that read every field.
//
//   burst: first list, second list, seconds since the last, frames - 1, frame...
//   frame: length (254 and 255 pad it with zeros, past an MTU), headroom (its top bit: cut to a snap length),
//   bytes
#include <fmt/core.h>

#include "tests/fuzz/target.h"
#include "tests/support/frame_zoo.h"
#include "tests/support/frames.h"
#include "weir/config/install.h"
#include "weir/pipeline/worker.h"

namespace weir::fuzz {
namespace {

constexpr std::string_view kActionLists[] = {
    "",
    "pop_tunnel",
    "pop_vlan, swap_mac, dec_ttl",
    "{push_vlan: 7}, {mirror: p1}, {sample: 2}, {mark: 1}",
    "{push_mpls: 9}, dec_ttl",
    "{pop_mpls: ipv4}",
    "{police: {pps: 2, per: prefix, sources: 8}}",
    "{set: {src_ip: 10.0.0.1, dst_port: 80, dscp: 10, ip_ttl: 9, dst_mac: broadcast}}",
    "{set: {dst_ip: '2001:db8::9', src_port: 53, vlan_id: 3}}",
    "{push_vxlan: {vni: 1, src_ip: 10.0.0.1, dst_ip: 10.0.0.2, checksum: true}}",
    "{push_geneve: {vni: 1, src_ip: '2001:db8::1', dst_ip: '2001:db8::2', dscp: inherit}}",
    "{push_gre: {key: 1, src_ip: 10.0.0.1, dst_ip: 10.0.0.2}}",
    "{push_gue: {src_ip: 10.0.0.1, dst_ip: 10.0.0.2}}",
    "{push_ipip: {src_ip: '2001:db8::1', dst_ip: '2001:db8::2'}}",
    "{snat: {ip: 10.0.0.1-10.0.0.2, port: 1024-1027}}, {snat: '2001:db8::5'}",
    "{dnat: {ip: 192.0.2.1, port: 1024}}, {dnat: '2001:db8::1'}",
    "ct_commit",
    "{balance: ipip}",
    "{balance: gue}",
    "{balance: mac}",
};
constexpr unsigned kLists = std::size(kActionLists);

// The tables are small, so that they fill.
constexpr std::string_view kPacketSettings = R"(
sets: {bad: {addresses: [192.0.2.0/25, '2001:db8::/64']}}
conntrack: {size: 64, budget: 16}
balancer: {key: k, flows: 8}
services:
  ipip: {source: [10.0.0.1, '2001:db8::1'], backends: [10.0.0.2, '2001:db8::2'], table_size: 251, mtu: 576}
  gue: {encap: gue, source: 10.0.0.1, backends: [10.0.0.2, {address: 10.0.0.3, local: true}], table_size: 251}
  mac: {encap: mac, backends: [{address: 10.0.0.2, mac: '02:00:00:00:00:09'}], table_size: 251, hash: addresses}
)";

constexpr std::string_view kReadingStages = R"(
- name: fields
  rules:
  - {match: {src_ip: {set: bad}, ip_tos: 4, ip_ttl: 1-9, ip_flags: nofrag/df, ip_len: 40-99, tcp_flags: syn, dst_port: 1-99}, verdict: next}
  - {match: {src_ip: '2001:db8::/32', dst_ip: '2001:db8::7', icmp_type: 1, icmp_code: 2}, verdict: next}
  - {match: {src_mac: multicast, dst_mac: broadcast, vlan_id: 1, vlan_prio: 2, cvlan_id: 3, mpls_label: 4}, verdict: tx}
  - {match: {vlan_proto: 802.1ad, pppoe_sid: 5, ppp_proto: lcp}, verdict: tx}
  - {match: {arp_op: reply, arp_sip: 10.0.0.0/8, arp_tip: 10.0.0.0/8, pkt_len: 60-70}, verdict: drop}
  - {match: {ct_state: invalid, ip_ttl: 1}, verdict: drop}
  - {match: {enc_key_id: 2, mark: 1}, verdict: {forward: {one_of: [p0, p1]}}}
- name: bytes
  type: u32
  rules:
  - {match: [{from: payload, at: 3, value: 1}, {from: transport, at: -2, size: 2, value: 2}], verdict: drop}
  - {match: {at: 9, size: 1, value: 4}, link: inner, offset: {at: 0, mask: 0x0f00, shift: 6, eat: true}}
  - {table: inner, match: {from: nexthdr, at: 2, size: 2, value: 23}, verdict: {goto: first}}
- name: programs
  type: bpf
  rules:
  - {filter: 'tcp[((tcp[12] & 0xf0) >> 2):4] = 0x47455420 or ip6 protochain 17', verdict: tx}
)";

// The port picks the first list, and the queue the second.
std::string packet_policy() {
  std::string ports;
  std::string first = "- name: first\n  rules:\n";
  std::string second;
  for (unsigned i = 0; i < kLists; ++i) {
    const std::string treatment = fmt::format("actions: [{}], verdict: next", kActionLists[i]);
    ports += fmt::format("- {{name: p{0}, iface: p{0}}}\n", i);
    first += fmt::format("  - {{match: {{in_port: p{}}}, {}}}\n", i, treatment);
    second += fmt::format("- {{name: s{0}, queues: [{0}], rules: [{{{1}}}]}}\n", i, treatment);
  }
  return fmt::format("{}ports:\n{}stages:\n{}{}{}", kPacketSettings, ports, first, second, kReadingStages);
}

class FuzzedWorker {
 public:
  FuzzedWorker() { install(policy_, config_); }

  void run(ByteView input) {
    rest_ = input;
    while (!rest_.empty()) run_burst();
    const PolicyTotals totals = policy_.totals();
    if (totals.received.packets != sent_) throw Error("the counters and the packets differ");
  }

 private:
  uint8_t next_byte() { return rest_.empty() ? 0 : take(1)[0]; }
  ByteView take(size_t size) {
    const ByteView taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void run_burst() {
    burst_.in_port = next_byte() % kLists;
    burst_.queue = next_byte() % kLists;
    std::fill_n(times_, kMaxBurst, times_[0] + next_byte() * uint64_t{1'000'000'000});
    burst_.size = next_byte() % kMaxBurst + 1;
    burst_.nanoseconds = times_;
    burst_.find_headroom = headroom_from_buffer;

    // A block for each frame, with nothing behind it, so that ASan sees every stray byte.
    std::vector<std::vector<uint8_t>> blocks(burst_.size);
    for (unsigned i = 0; i < burst_.size; ++i) {
      const size_t length = next_byte();
      const uint8_t room = next_byte();
      Bytes frame(take(length));
      if (length >= 254) frame.resize(length == 254 ? 600 : 1514);
      blocks[i].resize((room & 0x7f) + frame.size());
      uint8_t* const start = blocks[i].data() + (room & 0x7f);
      std::copy(frame.begin(), frame.end(), start);
      burst_.buffer[i] = blocks[i].data();
      burst_.set_frame(i, start, frame.size(), frame.size() + (room >> 7) * 1400);
    }
    worker_.process(burst_);
    sent_ += burst_.size;
    for (unsigned i = 0; i < burst_.size; ++i) {
      const uint8_t* const block = blocks[i].data();
      if (burst_.data[i] < block || burst_.data[i] + burst_.length[i] > block + blocks[i].size())
        throw Error("a frame has left its buffer");
    }
  }

  const Config config_ = parse_config(packet_policy(), "packet.yaml");
  Policy policy_{{.ports = config_.port_names()}};
  Worker worker_{policy_, 0};
  Burst burst_{};
  uint64_t times_[kMaxBurst] = {};
  uint64_t sent_ = 0;
  ByteView rest_;
};

Bytes one_frame_burst(unsigned first, unsigned second, const Bytes& frame) {
  return test::big_endian(first << 24 | second << 16, 4) + test::big_endian(frame.size() << 8 | 0x7f, 2) +
         frame;
}

}  // namespace

Target packet_target(const std::filesystem::path& /*scratch*/) {
  Target target{[worker = std::make_shared<FuzzedWorker>()](ByteView input) { worker->run(input); }};
  unsigned count = 0;
  for (const Bytes& frame : test::frame_zoo()) {
    target.seeds.push_back(one_frame_burst(count % kLists, count / kLists % kLists, frame));
    ++count;
  }
  using namespace test;
  const Bytes inner = ethernet(ipv4(tcp(1024, 80)));
  const Layer error{1, from_hex("0304000000000500") + ipv4(tcp(80, 1024)).bytes};
  for (const Layer& tunnel :
       {udp(1, 4789, from_hex("0800000000000200") + inner),
        udp(1, 6081, from_hex("010065580000020001020300") + inner),
        Layer{47, from_hex("2000655800000002") + inner}, Layer{41, ipv6(udp(1, 53)).bytes}, error}) {
    for (unsigned list = 0; list < kLists; ++list)
      target.seeds.push_back(one_frame_burst(list, 1, ethernet(ipv4(tunnel))));
  }
  return target;
}

}  // namespace weir::fuzz
