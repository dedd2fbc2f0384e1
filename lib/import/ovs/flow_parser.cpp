#include <fmt/core.h>
#include <netinet/in.h>

#include "weir/import/ovs/bridge.h"
#include "weir/packet/ether.h"

namespace weir::ovs {
namespace {

struct Shorthand {
  std::string_view name;
  uint32_t type;
  unsigned protocol = 0;
};

constexpr Shorthand kShorthands[] = {
    {"ip", ether::kIpv4},
    {"ipv4", ether::kIpv4},
    {"ip4", ether::kIpv4},
    {"ipv6", ether::kIpv6},
    {"ip6", ether::kIpv6},
    {"icmp", ether::kIpv4, IPPROTO_ICMP},
    {"icmp6", ether::kIpv6, IPPROTO_ICMPV6},
    {"tcp", ether::kIpv4, IPPROTO_TCP},
    {"tcp6", ether::kIpv6, IPPROTO_TCP},
    {"udp", ether::kIpv4, IPPROTO_UDP},
    {"udp6", ether::kIpv6, IPPROTO_UDP},
    {"sctp", ether::kIpv4, IPPROTO_SCTP},
    {"sctp6", ether::kIpv6, IPPROTO_SCTP},
    {"arp", ether::kArp},
    {"rarp", 0x8035},
    {"mpls", ether::kMpls},
    {"mplsm", 0x8848},
};

class FlowParser {
 public:
  FlowParser(Bridge& bridge, Listener& listener) : bridge_(bridge), listener_(listener) {}

  Flow parse(Text line) {
    flow_.at = line.at;
    Text rest = line;
    for (Word word; take_word(rest, word);) {
      if (!word.key.is_among({"actions", "action"})) {
        if (!read_property(word)) read_match(word);
        continue;
      }
      for (const auto& [name, needs] : named_) require(name, needs);
      settle_meanings();
      settle_end();
      flow_.actions =
          parse_flow_actions(line.part(word.value.at.column - line.at.column), bridge_, listener_);
      return std::move(flow_);
    }
    line.fail("the flow has no `actions=`");
  }

 private:
  bool read_property(const Word& word) {
    if (word.key.is("table")) {
      flow_.table = word.value.number(254);
    } else if (word.key.is("priority")) {
      flow_.priority = word.value.number(UINT16_MAX);
    } else if (word.key.is("hard_timeout")) {
      hard_.timeout = word.value.number(UINT16_MAX);
    } else if (word.key.is("idle_timeout")) {
      idle_.timeout = word.value.number(UINT16_MAX);
      if (idle_.timeout != 0 && bridge_.options.idle.empty())
        word.key.fail("weir's rules end at a time, and not when idle; choose with --idle keep or --idle end");
    } else if (word.key.is_among({"hard_age", "idle_age"})) {
      (word.key.is("hard_age") ? hard_ : idle_).age = word.value.number(UINT32_MAX);
    } else if (word.key.is("duration")) {
      duration_ = cut(cut(word.value, "s").first, ".").first;
    } else if (word.key.is_among({"delete", "delete_strict", "modify", "modify_strict"})) {
      word.key.fail("only flows that are added can be imported; load the file, and import its dump");
    } else {
      return word.key.is_among({"add", "eth", "cookie", "n_packets", "n_bytes", "importance", "send_flow_rem",
                                "check_overlap", "reset_counts", "no_packet_counts", "no_byte_counts"});
    }
    return true;
  }

  void read_match(const Word& word) {
    for (const Shorthand& shorthand : kShorthands) {
      if (!word.key.is(shorthand.name) || !word.value.chars.empty()) continue;
      add(word.key, slot_of(Field::EthType), {shorthand.type, UINT16_MAX});
      if (shorthand.protocol != 0) add(word.key, slot_of(Field::IpProto), {shorthand.protocol, UINT8_MAX});
      return;
    }
    if (word.key.is_among({"in_port", "in_port_oxm"})) {
      if (word.value.is("LOCAL"))
        word.key.fail("what the host sends does not go through weir; delete the flows from LOCAL");
      if (word.value.chars != "*")
        add(word.key, slot_of(Field::InPort), {bridge_.find_port(word.value), UINT16_MAX});
      return;
    }
    const FieldSpelling field = find_spelling(word.key);
    if (field.slot == Slot::MplsClass || field.slot == Slot::MplsTtl || field.slot == Slot::TunnelDestination)
      word.key.fail("weir cannot match on " + word.key.quoted());
    const Masked bits = field.parse(word.value);
    if (bits.mask == 0) return;
    add(word.key, field.slot, bits);
    named_.emplace_back(word.key, field.needs);
  }

  void add(Text name, Slot slot, Masked bits) {
    Masked& held = flow_.match[slot];
    if (held.contradicts(bits)) name.fail(name.quoted() + " contradicts an earlier part of the match");
    held.overwrite(bits);
  }

  // Zero if the flow leaves it open.
  uint32_t exactly(Field field) const {
    const auto found = flow_.match.find(slot_of(field));
    const bool is_exact =
        found != flow_.match.end() && found->second.mask == low_bits(field_info(field).bits);
    return is_exact ? static_cast<uint32_t>(found->second.value) : 0;
  }
  bool is_icmp() const {
    const uint32_t type = exactly(Field::EthType);
    const uint32_t protocol = exactly(Field::IpProto);
    return (type == ether::kIpv4 && protocol == IPPROTO_ICMP) ||
           (type == ether::kIpv6 && protocol == IPPROTO_ICMPV6);
  }

  // ovs-ofctl would leave the field out, and so widen the flow.
  void require(Text name, Needs needs) const {
    const uint32_t type = exactly(Field::EthType);
    const bool ip = type == ether::kIpv4 || type == ether::kIpv6;
    const bool arp = type == ether::kArp;
    const uint32_t protocol = ip ? exactly(Field::IpProto) : 0;
    const bool ports = protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
    // In the order of Needs.
    const std::pair<bool, std::string_view> conditions[] = {{true, ""},
                                                            {type == ether::kIpv4 || arp, "ip or arp"},
                                                            {type == ether::kIpv6, "ipv6"},
                                                            {ip, "ip or ipv6"},
                                                            {ip || arp, "ip, ipv6 or arp"},
                                                            {arp, "arp"},
                                                            {ether::is_mpls(type), "mpls"},
                                                            {ports || is_icmp(), "tcp, udp or sctp"},
                                                            {protocol == IPPROTO_TCP, "tcp"},
                                                            {is_icmp(), "icmp or icmp6"}};
    const auto& [met, what] = conditions[static_cast<unsigned>(needs)];
    if (!met) name.fail(fmt::format("{} needs the flow to match {}", name.quoted(), what));
  }

  // A dump leaves hard_age out unless the flow has been modified.
  void settle_end() {
    if (hard_.timeout != 0 && !hard_.age && !duration_.chars.empty())
      hard_.age = duration_.number(UINT32_MAX);
    if (bridge_.options.idle != "end") idle_ = {};
    for (const Timer& timer : {hard_, idle_}) {
      if (timer.timeout == 0) continue;
      const unsigned left = timer.timeout - std::min(timer.timeout, timer.age.value_or(0));
      flow_.seconds_left = std::min(left, flow_.seconds_left.value_or(left));
    }
  }

  // OpenFlow 1.0 has no fields of their own for ARP and ICMP.
  void settle_meanings() {
    const auto rename = [&](Field from, Field to) {
      const auto entry = flow_.match.extract(slot_of(from));
      if (!entry) return;
      const FieldValue all = low_bits(field_info(to).bits);
      const Text name{field_info(to).name, flow_.at};
      if (entry.mapped().value > all) name.fail(name.quoted() + " is too large");
      add(name, slot_of(to), {entry.mapped().value, to == Field::ArpOp ? all : entry.mapped().mask & all});
    };
    if (exactly(Field::EthType) == ether::kArp) {
      rename(Field::SrcIp, Field::ArpSip);
      rename(Field::DstIp, Field::ArpTip);
      rename(Field::IpProto, Field::ArpOp);
    } else if (is_icmp()) {
      rename(Field::SrcPort, Field::IcmpType);
      rename(Field::DstPort, Field::IcmpCode);
    }
  }

  struct Timer {
    unsigned timeout = 0;  // 0 for none
    std::optional<unsigned> age;
  };

  Timer hard_;
  Timer idle_;
  Text duration_;  // its whole seconds
  Bridge& bridge_;
  Listener& listener_;
  Flow flow_;
  std::vector<std::pair<Text, Needs>> named_;
};

}  // namespace

Flow parse_flow(Text line, Bridge& bridge, Listener& listener) {
  return FlowParser(bridge, listener).parse(line);
}

}  // namespace weir::ovs
