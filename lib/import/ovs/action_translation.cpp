#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/import/ovs/rule_writer.h"
#include "weir/packet/address_text.h"
#include "weir/packet/ether.h"
#include "weir/packet/kinds.h"

namespace weir::ovs {
namespace {

// Follows a packet of one case through a flow's actions.
class ActionTranslator {
 public:
  ActionTranslator(const Flow& flow, Cases& cases, const Bridge& bridge, const MarkLayout& marks)
      : actions_(flow.actions), cases_(cases), bridge_(bridge), marks_(marks) {}

  std::optional<Deeds> translate() {
    for (; next_ < actions_.size() && is_possible_;) run(actions_[next_++]);
    if (!is_possible_) return std::nullopt;
    return rule_.finish(table_);
  }

 private:
  using Kind = FlowAction::Kind;

  [[noreturn]] void refuse(const std::string& why) const { throw InputError(why, actions_[next_ - 1].at); }
  bool is_last() const { return next_ == actions_.size(); }

  void run(const FlowAction& action) {
    switch (action.kind) {
      case Kind::Output:
        return output_unless_ingress(action.number);
      case Kind::InPort:
        return output_to_ingress();
      case Kind::Local:
        to_host_ = true;
        return rule_.output_to_host(action.at);
      case Kind::Flood:
      case Kind::All:
        return flood(action);
      case Kind::Choose:
        return choose(action.choices);
      case Kind::Set:
        return set(action.slot, action.bits);
      case Kind::PushVlan:
        return push_vlan(action.number);
      case Kind::PopVlan:
        tags_pushed_ > 0 ? --tags_pushed_ : ++tags_popped_;
        return rule_.change("pop_vlan");
      case Kind::PushMpls:
        return push_mpls();
      case Kind::PopMpls:
        if (!is_mpls()) return;
        new_type_ = action.number;
        written_.erase(Slot::MplsClass);
        written_.erase(slot_of(Field::MplsLabel));
        return rule_.change(fmt::format("{{pop_mpls: {}}}", action.number));
      case Kind::DecTtl:
      case Kind::DecMplsTtl:
        // weir's takes whichever of the two comes first in the frame.
        if (action.kind == Kind::DecTtl ? is_ip() : is_mpls()) rule_.change("dec_ttl");
        return;
      case Kind::Commit:
        require_original_tuple();
        return commit(action.text);
      case Kind::Goto:
        return go_on(action.number);
    }
  }

  bool came_from(PortId port) { return cases_.holds(slot_of(Field::InPort), {port, UINT16_MAX}); }
  bool has_type(uint32_t type) {
    return new_type_ ? new_type_ == type : cases_.holds(slot_of(Field::EthType), {type, UINT16_MAX});
  }
  bool is_mpls() { return has_type(ether::kMpls) || has_type(0x8848); }
  bool is_ip() { return has_type(ether::kIpv4) || has_type(ether::kIpv6); }

  // Unlike weir, Open vSwitch leaves IP alone inside PPPoE and behind labels.
  bool is_out_of_reach(Slot slot) {
    if (slot == slot_of(Field::SrcIp) || slot == slot_of(Field::DstIp)) return !has_type(ether::kIpv4);
    if (slot == Slot::Ipv6Source || slot == Slot::Ipv6Destination) return !has_type(ether::kIpv6);
    return is_weir_field(slot) &&
           (kinds::with_field(field_info(static_cast<Field>(slot))) & ~kinds::kIp) == 0 && !is_ip();
  }
  bool is_tagged() {
    if (tags_pushed_ > 0) return true;
    if (tags_popped_ > 1 || !cases_.holds(Slot::VlanTci, {kTagPresent, kTagPresent})) return false;
    return tags_popped_ == 0 || cases_.holds(Slot::InnerTag, {1, 1});
  }

  void output_unless_ingress(PortId port) {
    if (!came_from(port)) output(bridge_.ports[port]);
  }

  void output(const Port& port) {
    if (!port.tunnel) return rule_.output(yaml_scalar(port.name));
    const Tunnel& tunnel = *port.tunnel;
    const uint64_t key = tunnel.key ? *tunnel.key : tunnel_id();
    const bool is_gre = tunnel.type == "gre";
    const std::string key_text =
        is_gre && !tunnel.sends_key ? "" : fmt::format("{}: {}, ", is_gre ? "key" : "vni", key);
    rule_.change(fmt::format("{{push_{}: {{{}src_ip: {}, dst_ip: {}{}}}}}", tunnel.type, key_text,
                             yaml_quoted(tunnel.local_ip), yaml_quoted(remote_of(tunnel)),
                             tunnel.push_options));
    rule_.output(yaml_scalar(tunnel.via));
    // For the actions that follow. It goes if there are none.
    rule_.change(fmt::format("{{pop_tunnel: {}}}", tunnel.type));
    has_tunnelled_ = true;
  }

  uint64_t tunnel_id() {
    Masked id = written_[Slot::TunnelId];
    if (id.mask == UINT64_MAX) return static_cast<uint64_t>(id.value);
    const auto matched = cases_.match().find(Slot::TunnelId);
    if (matched != cases_.match().end() && matched->second.mask == UINT64_MAX)
      return static_cast<uint64_t>((matched->second.value & ~id.mask) | id.value);
    for (PortId port = 0; port < bridge_.ports.size(); ++port) {
      const std::optional<Tunnel>& tunnel = bridge_.ports[port].tunnel;
      if (!tunnel || !came_from(port)) continue;
      if (!tunnel->key)
        refuse("weir cannot carry a key from one tunnel to another; match on tun_id, or set it");
      id.value |= *tunnel->key & ~id.mask;
    }
    return static_cast<uint64_t>(id.value);
  }

  std::string remote_of(const Tunnel& tunnel) {
    if (!tunnel.remote_ip.empty()) return tunnel.remote_ip;
    const Masked address = written_[Slot::TunnelDestination];
    if (address.mask != UINT32_MAX)
      refuse("this tunnel has remote_ip=flow, so the same flow must set tun_dst");
    return print_ipv4(static_cast<uint32_t>(address.value));
  }

  void output_to_ingress() {
    const bool is_verdict = is_last() && !to_host_;
    for (PortId port = 0; port < bridge_.ports.size(); ++port) {
      if ((!is_verdict || bridge_.ports[port].tunnel) && came_from(port)) return output(bridge_.ports[port]);
    }
    is_possible_ = is_verdict;
    rule_.end_with("tx");
  }

  void flood(const FlowAction& action) {
    if (!bridge_.lists_ports) refuse("this needs the bridge's ports; add the output of `ovs-ofctl show`");
    const bool to_all = action.kind == Kind::All;
    // The plain ports last, so that they can be the verdict.
    for (const bool tunnels : {true, false}) {
      for (PortId id = 0; id < bridge_.ports.size(); ++id) {
        const Port& port = bridge_.ports[id];
        if (port.tunnel.has_value() == tunnels && (to_all || port.floods)) output_unless_ingress(id);
      }
    }
    if (!(to_all ? bridge_.all_includes_local : bridge_.floods_local)) return;
    to_host_ = true;
    rule_.output_to_host(action.at);
  }

  void choose(const std::vector<PortId>& ports) {
    if (!is_last()) refuse("weir chooses among ports only as the last action");
    std::string names;
    for (const PortId port : ports) {
      if (bridge_.ports[port].tunnel) refuse("weir cannot choose among tunnels");
      if (came_from(port)) {
        refuse(
            fmt::format("weir cannot drop just those packets from {} that hash back to it; match on in_port",
                        quote_for_message(bridge_.ports[port].name)));
      }
      append_item(names, yaml_scalar(bridge_.ports[port].name));
    }
    rule_.end_with("{forward: {one_of: [" + names + "]}}");
  }

  void set(Slot slot, Masked bits) {
    if (is_out_of_reach(slot)) return;
    written_[slot].overwrite(bits);
    if (lives_in_mark(slot)) return rule_.mark(marks_.to_write(slot, bits));
    if (slot == Slot::TunnelId || slot == Slot::TunnelDestination) return;
    if (slot == Slot::VlanTci) return set_tag(bits);
    if (slot == Slot::MplsClass || slot == Slot::MplsTtl)
      refuse("weir sets a label's class and TTL only straight after push_mpls");
    if (slot == slot_of(Field::SrcPort) || slot == slot_of(Field::DstPort)) {
      const auto protocol = cases_.match().find(slot_of(Field::IpProto));
      const FieldValue number = protocol == cases_.match().end() ? 0 : protocol->second.value;
      if (number != 6 && number != 17 && number != 132)
        refuse("setting a port needs the flow to match tcp, udp or sctp");
    }
    rule_.set(slot, bits);
  }

  void set_tag(Masked tci) {
    if (tci.contradicts({kTagPresent, kTagPresent}))
      refuse("this clears the bit 0x1000, which says that there is a tag; set it, or write pop_vlan");
    if ((tci.value & kTagPresent) != 0 && !is_tagged()) push_vlan(0x8100);
    rule_.set(slot_of(Field::VlanId), {tci.value & 0xfff, tci.mask & 0xfff});
    rule_.set(slot_of(Field::VlanPrio), {tci.value >> 13, tci.mask >> 13});
  }

  void push_vlan(size_t type) {
    ++tags_pushed_;
    rule_.push_vlan(type);
  }

  // What the flow does not set, a new label takes from the label or the IP header behind it.
  void push_mpls() {
    const auto type = cases_.match().find(slot_of(Field::EthType));
    const auto behind = static_cast<uint32_t>(new_type_                      ? *new_type_
                                              : type != cases_.match().end() ? type->second.value
                                                                             : 0);
    const bool on_ip = behind == ether::kIpv4 || behind == ether::kIpv6;
    if (!on_ip && !ether::is_mpls(behind)) refuse("push_mpls needs the flow to match ip, ipv6 or mpls");
    Masked& label = written_[slot_of(Field::MplsLabel)];
    Masked& traffic_class = written_[Slot::MplsClass];
    Masked& ttl = written_[Slot::MplsTtl] = {};
    if (on_ip) {
      label = {behind == ether::kIpv6 ? 2U : 0U, low_bits(20)};
      traffic_class = {};
    }
    for (; !is_last() && actions_[next_].kind == Kind::Set; ++next_) {
      const FlowAction& action = actions_[next_];
      if (action.slot != slot_of(Field::MplsLabel) && action.slot != Slot::MplsClass &&
          action.slot != Slot::MplsTtl)
        break;
      written_[action.slot].overwrite(action.bits);
    }
    for (unsigned bit = 0; bit < 3 && on_ip && !new_type_; ++bit) {
      if ((traffic_class.mask >> bit & 1) == 0)
        traffic_class.overwrite({FieldValue{has_tos_bit(4U << bit)} << bit, 1U << bit});
    }
    if (label.mask != low_bits(20) || traffic_class.mask != 7)
      refuse(
          "weir does not copy from the header behind a new label; set mpls_label and mpls_tc straight after "
          "the push");
    if (ttl.mask != 0 && (ttl.mask != UINT8_MAX || ttl.value == 0))
      refuse("weir sets a label's whole TTL, from 1 to 255");
    rule_.change(
        fmt::format("{{push_mpls: {{label: {}, tc: {}{}}}}}", static_cast<uint32_t>(label.value),
                    static_cast<unsigned>(traffic_class.value),
                    ttl.mask != 0 ? fmt::format(", ttl: {}", static_cast<unsigned>(ttl.value)) : ""));
    new_type_ = ether::kMpls;
  }

  bool has_tos_bit(unsigned bit) {
    const Masked tos = written_[slot_of(Field::IpTos)];
    return (tos.mask & bit) != 0 ? (tos.value & bit) != 0 : cases_.holds(slot_of(Field::IpTos), {bit, bit});
  }

  // weir looks a connection up once, wherever that is, so all its tables must see the same one.
  void require_original_tuple() {
    for (const Slot slot : {slot_of(Field::SrcIp), slot_of(Field::DstIp), Slot::Ipv6Source,
                            Slot::Ipv6Destination, slot_of(Field::SrcPort), slot_of(Field::DstPort)}) {
      if (written_.contains(slot))
        refuse(
            "where connections are tracked, addresses and ports can be set only in the last table, behind "
            "any ct()");
    }
    if (has_tunnelled_) refuse("an output to a tunnel must come behind ct()");
  }

  void commit(const std::string& action) {
    if (action.empty()) {
      // weir translates a packet that leaves without being told.
      if (rule_.has_output() || actions_.back().kind == Kind::Goto)
        refuse("only outputs may follow a ct(nat) without table=, and none come before");
    } else if (action == "ct_commit") {
      rule_.commit();
    } else {
      if (rule_.has_output()) refuse("weir translates a packet before all its outputs; put ct() first");
      rule_.change(action);
    }
  }

  void go_on(size_t table) {
    if (has_tunnelled_) refuse("weir cannot go on to another table behind an output to a tunnel");
    if (written_[Slot::TunnelId].mask != 0 || written_[Slot::TunnelDestination].mask != 0)
      refuse("weir does not carry tun_id and tun_dst to another table; set them in the flow that outputs");
    if (bridge_.zone) require_original_tuple();
    table_ = table;
  }

  const std::vector<FlowAction>& actions_;
  Cases& cases_;
  const Bridge& bridge_;
  const MarkLayout& marks_;
  RuleWriter rule_;
  size_t next_ = 0;

  // What the actions so far have done.
  Values written_;
  std::optional<size_t> new_type_;
  unsigned tags_pushed_ = 0;
  unsigned tags_popped_ = 0;  // of those that the frame came with
  bool has_tunnelled_ = false;
  bool to_host_ = false;
  std::optional<unsigned> table_;
  bool is_possible_ = true;
};

}  // namespace

std::optional<Deeds> translate_actions(const Flow& flow, Cases& cases, const Bridge& bridge,
                                       const MarkLayout& marks) {
  return ActionTranslator(flow, cases, bridge, marks).translate();
}

}  // namespace weir::ovs
