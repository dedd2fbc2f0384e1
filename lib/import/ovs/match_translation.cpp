#include <fmt/core.h>
#include <netinet/in.h>

#include "weir/base/text.h"
#include "weir/import/ovs/translation.h"
#include "weir/packet/ether.h"

namespace weir::ovs {
namespace {

// Some of a rule's match.
struct Condition {
  std::string fields;
  Masked mark;
};
using Alternatives = std::vector<Condition>;

std::string field_text(Slot slot, Masked bits) {
  return fmt::format("{}: {}", weir_name(slot), print_value(slot, bits));
}

bool is_port_or_icmp(Slot slot) {
  return slot == slot_of(Field::SrcPort) || slot == slot_of(Field::DstPort) ||
         slot == slot_of(Field::IcmpType) || slot == slot_of(Field::IcmpCode);
}

class MatchTranslator {
 public:
  MatchTranslator(const Values& match, const Bridge& bridge, const MarkLayout& marks, Position at)
      : match_(match), bridge_(bridge), marks_(marks), at_(at) {}

  std::vector<std::string> translate() {
    for (const auto& [slot, bits] : match_) require_one_of(translate(slot, bits));
    require_one_of(transport());
    require_one_of(connection());
    std::vector<std::string> matches;
    for (Condition& each : whole_) {
      if (each.mark.mask != 0) append_item(each.fields, field_text(slot_of(Field::Mark), each.mark));
      matches.push_back(std::move(each.fields));
    }
    return matches;
  }

 private:
  Masked bits_of(Slot slot) const {
    const auto found = match_.find(slot);
    return found == match_.end() ? Masked{} : found->second;
  }

  void require_one_of(const Alternatives& choices) {
    Alternatives product;
    for (const Condition& so_far : whole_) {
      for (const Condition& choice : choices) {
        Condition& both = product.emplace_back(so_far);
        append_item(both.fields, choice.fields);
        both.mark.overwrite(choice.mark);
      }
    }
    whole_ = std::move(product);
  }

  Alternatives in_mark(Slot slot, Masked bits, const std::string& fields = {}) const {
    const std::optional<Masked> mark = marks_.to_match(slot, bits);
    return mark ? Alternatives{{fields, *mark}} : Alternatives{};
  }

  Alternatives translate(Slot slot, Masked bits) const {
    if (lives_in_mark(slot)) return in_mark(slot, bits);
    if (slot == Slot::VlanTci) return vlan(bits);
    if (slot == Slot::InnerTag) return {{"cvlan_id: 0-4095"}};
    if (slot == Slot::TunnelId) return tunnel_id(bits);
    if (slot == slot_of(Field::InPort)) {
      const Port& port = bridge_.ports[static_cast<PortId>(bits.value)];
      if (port.tunnel) return in_mark(Slot::Tunnel, {port.tunnel->id, UINT32_MAX});
      return {{"in_port: " + yaml_scalar(port.name)}};
    }
    const bool comes_later = is_port_or_icmp(slot) || slot == Slot::CtZone ||
                             slot == slot_of(Field::CtState) || slot == slot_of(Field::IpProto) ||
                             slot == slot_of(Field::IpFlags) || slot == slot_of(Field::TcpFlags);
    return {{comes_later ? "" : field_text(slot, bits)}};
  }

  // A frame without a tag counts as all zeros.
  Alternatives vlan(Masked tci) const {
    Alternatives choices = tci.value == 0 ? in_mark(Slot::Tagged, {0, 1}) : Alternatives{};
    if (tci.contradicts({kTagPresent, kTagPresent})) return choices;
    const Masked id{tci.value & 0xfff, tci.mask & 0xfff};
    std::string fields = id.mask != 0 ? field_text(slot_of(Field::VlanId), id) : "";
    if (tci.mask >> 13 != 0)
      append_item(fields, field_text(slot_of(Field::VlanPrio), {tci.value >> 13, tci.mask >> 13}));
    choices.push_back({fields.empty() ? "vlan_id: 0-4095" : fields});
    return choices;
  }

  Alternatives tunnel_id(Masked id) const {
    if (id.value == 0)
      throw InputError("weir cannot match on a tun_id of 0, which packets from outside tunnels have too",
                       at_);
    if (std::none_of(bridge_.ports.begin(), bridge_.ports.end(),
                     [](const Port& port) { return port.tunnel.has_value(); }))
      throw InputError("tun_id needs a tunnel port; describe each in a line that starts with `tunnel=`", at_);
    if (id.value > UINT32_MAX) return {};
    return {{field_text(slot_of(Field::EncKeyId), {id.value, id.mask & UINT32_MAX})}};
  }

  // Where weir says that a fragment lacks a field, Open vSwitch takes it for zero.
  Alternatives transport() const {
    constexpr std::pair<unsigned, std::string_view> kStates[] = {
        {0, "nofrag"}, {kFragment, "firstfrag"}, {kFragment | kLaterFragment, "frag/nofirstfrag"}};
    std::map<std::string, std::vector<std::string_view>> states_by_fields;
    for (const auto& [state, name] : kStates) {
      if (bits_of(slot_of(Field::IpFlags)).contradicts({state, kFragment | kLaterFragment})) continue;
      if (const auto fields = transport_in(state)) states_by_fields[*fields].push_back(name);
    }
    Alternatives choices;
    for (const auto& [fields, states] : states_by_fields) {
      std::string names;
      for (const std::string_view name : states) append_item(names, name);
      choices.push_back({fields});
      if (states.size() < std::size(kStates))
        append_item(choices.back().fields, "ip_flags: " + (states.size() == 1 ? names : '[' + names + ']'));
    }
    return choices;
  }

  std::optional<std::string> transport_in(unsigned state) const {
    const bool is_later = (state & kLaterFragment) != 0;
    const bool hides_ports = is_later || (state != 0 && bridge_.fragments == Bridge::Fragments::Normal);
    const bool is_ipv6 = bits_of(slot_of(Field::EthType)).value == ether::kIpv6;
    std::string fields;
    for (const auto& [slot, bits] : match_) {
      if (slot == slot_of(Field::IpProto)) {
        // Open vSwitch does not look behind the fragment header of a later fragment.
        if (is_ipv6 && is_later != (bits.value == IPPROTO_FRAGMENT)) return std::nullopt;
        if (!is_ipv6 || !is_later) append_item(fields, field_text(slot, bits));
      } else if (is_port_or_icmp(slot) || slot == slot_of(Field::TcpFlags)) {
        const bool is_hidden = is_port_or_icmp(slot) ? hides_ports : is_later;
        if (is_hidden && bits.value != 0) return std::nullopt;
        if (!is_hidden) append_item(fields, field_text(slot, bits));
      }
    }
    return fields;
  }

  // weir looks every packet up, so the mark tells which ones Open vSwitch would have.
  Alternatives connection() const {
    const Masked state = bits_of(slot_of(Field::CtState));
    const Masked zone = bits_of(Slot::CtZone);
    if (state.mask == 0 && zone.mask == 0) return {{}};
    Alternatives choices =
        state.value == 0 && zone.value == 0 ? in_mark(Slot::Tracked, {0, 1}) : Alternatives{};
    if (state.contradicts({kCtTracked, kCtTracked}) ||
        zone.contradicts({bridge_.zone.value_or(0), UINT16_MAX}))
      return choices;
    std::string flags;
    for (unsigned bit = 0; bit < std::size(kCtFlags); ++bit) {
      if (((state.mask & ~FieldValue{kCtTracked}) >> bit & 1) != 0)
        flags.append((state.value >> bit & 1) != 0 ? "+" : "-").append(kCtFlags[bit]);
    }
    for (Condition& tracked : in_mark(Slot::Tracked, {1, 1}, flags.empty() ? "" : "ct_state: " + flags))
      choices.push_back(std::move(tracked));
    return choices;
  }

  const Values& match_;
  const Bridge& bridge_;
  const MarkLayout& marks_;
  Position at_;
  Alternatives whole_{{}};
};

}  // namespace

void append_item(std::string& list, std::string_view item) {
  if (!item.empty()) list.append(list.empty() ? "" : ", ").append(item);
}

std::vector<std::string> translate_match(const Values& match, const Bridge& bridge, const MarkLayout& marks,
                                         Position at) {
  return MatchTranslator(match, bridge, marks, at).translate();
}

}  // namespace weir::ovs
