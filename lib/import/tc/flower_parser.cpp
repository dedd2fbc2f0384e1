#include <fmt/core.h>

#include <algorithm>

#include "weir/import/tc/filter.h"
#include "weir/packet/address_text.h"
#include "weir/packet/ether.h"
#include "weir/packet/value_names.h"

namespace weir::tc {
namespace {

constexpr uint16_t kIpv4 = 0x0800;
constexpr uint16_t kIpv6 = 0x86dd;

// A field whose value is a number, with an optional /mask.
struct NumberField {
  std::string_view keyword;
  Field field;
  Base base;
};
constexpr NumberField kNumberFields[] = {
    {"vlan_id", Field::VlanId, Base::Decimal},   {"vlan_prio", Field::VlanPrio, Base::Decimal},
    {"cvlan_id", Field::CvlanId, Base::Decimal}, {"mpls_label", Field::MplsLabel, Base::Decimal},
    {"tcp_flags", Field::TcpFlags, Base::Hex},   {"type", Field::IcmpType, Base::Decimal},
    {"code", Field::IcmpCode, Base::Decimal},
};

class FlowerParser {
 public:
  FlowerParser(Arguments& arguments, Filter& filter)
      : arguments_(arguments), filter_(filter), options_(filter.flower) {}

  void parse(uint16_t protocol) {
    if (protocol != kAllProtocols) next_type(protocol);
    while (!arguments_.empty()) {
      if (arguments_.peek() == "mpls") arguments_.refuse_next("a flower field; use mpls_label");
      if (!parse_shared_option(arguments_, filter_) && !arguments_.take("verbose") && !link_field() &&
          !ip_field())
        arguments_.refuse_next("a flower field");
    }
    if (options_.terms.contains(Field::CvlanId)
            ? options_.fewest_tags < 2
            : options_.fewest_tags == 0 && (has(Field::VlanId) || has(Field::VlanPrio))) {
      arguments_.fail(
          "tc takes VLAN fields only after `protocol 802.1Q`, and cvlan_id after `vlan_ethtype 802.1Q`");
    }
    // The kernel would ignore these, and so select more than the filter says.
    if (has(Field::IpTos) || has(Field::IpTtl) || has(Field::TcpFlags) || has(Field::IcmpType) ||
        has(Field::IcmpCode))
      require_ip();
    if (has(Field::IpFlags) && type_ != 0 && type_ != ether::kPppoe) require_ip();
    if (options_.fewest_tags > 1 && !has(Field::CvlanId)) set(Field::CvlanId, 0, 0);
  }

 private:
  bool has(Field field) const { return options_.terms.contains(field); }

  void set(Field field, FieldValue value, FieldValue mask, bool ipv6 = false) {
    options_.terms[field] = {field, Term::Form::Masked, ipv6, value & mask, mask};
  }

  // The type after the tags so far.
  void next_type(uint16_t type) {
    if (type == 0x8100 || type == 0x88a8) {
      if (options_.fewest_tags == 0) set(Field::VlanProto, ether::tag_kind(type), 3);
      if (++options_.fewest_tags > 2) arguments_.fail("weir reads at most two VLAN tags");
      return;
    }
    type_ = type;
    options_.most_tags = options_.fewest_tags;
    set(Field::EthType, type, 0xffff);
  }

  void require(bool met, std::string_view what) const {
    if (!met) arguments_.fail(fmt::format("tc takes this field only after {}", what));
  }
  void require_ip() const { require(type_ == kIpv4 || type_ == kIpv6, "`protocol ip` or `protocol ipv6`"); }

  void masked_number(Field field, std::string_view text, Base value_base, Base mask_base) {
    const auto most = static_cast<uint32_t>(low_bits(field_info(field).bits));
    const auto [value, mask] = split_at(text, '/');
    set(field, arguments_.to_number(value, value_base, most),
        mask ? arguments_.to_number(*mask, mask_base, most) : most);
  }

  bool link_field() {
    for (const NumberField& number : kNumberFields) {
      if (!arguments_.take(number.keyword)) continue;
      masked_number(number.field, arguments_.next("a number"), number.base, number.base);
      return true;
    }
    if (arguments_.take("vlan_ethtype") || arguments_.take("cvlan_ethtype")) {
      require(options_.fewest_tags > 0 && type_ == 0, "a VLAN protocol");
      next_type(arguments_.protocol());
    } else if (arguments_.take_exact("pppoe_sid")) {
      require(type_ == ether::kPppoe, "`protocol ppp_ses`");
      set(Field::PppoeSid, arguments_.to_number(arguments_.next("a session"), Base::Decimal, 0xffff), 0xffff);
    } else if (arguments_.take_exact("ppp_proto")) {
      ppp_protocol();
    } else if (arguments_.take("dst_mac")) {
      mac(Field::DstMac);
    } else if (arguments_.take("src_mac")) {
      mac(Field::SrcMac);
    } else if (arguments_.take("arp_tip")) {
      address(Field::ArpTip);
    } else if (arguments_.take("arp_sip")) {
      address(Field::ArpSip);
    } else if (arguments_.take("arp_op")) {
      const auto [name, mask] = split_at(arguments_.next("an operation"), '/');
      const uint32_t value = name == "request" ? 1
                             : name == "reply" ? 2
                                               : arguments_.to_number(name, Base::Decimal, 2);
      set(Field::ArpOp, value, mask ? arguments_.to_number(*mask, Base::Decimal, 0xff) : 0xffff);
    } else {
      return false;
    }
    return true;
  }

  bool ip_field() {
    if (arguments_.take("ip_flags")) {
      fragment_flags();
    } else if (arguments_.take("ip_proto")) {
      require_ip();
      set(Field::IpProto, ip_protocol(), 0xff);
    } else if (arguments_.take("ip_tos")) {
      tos_or_ttl(Field::IpTos);
    } else if (arguments_.take("ip_ttl")) {
      tos_or_ttl(Field::IpTtl);
    } else if (arguments_.take("dst_ip")) {
      require_ip();
      address(Field::DstIp);
    } else if (arguments_.take("src_ip")) {
      require_ip();
      address(Field::SrcIp);
    } else if (arguments_.take("dst_port")) {
      port(Field::DstPort);
    } else if (arguments_.take("src_port")) {
      port(Field::SrcPort);
    } else if (arguments_.take_exact("ct_state")) {
      parse_ct_state(arguments_, options_);
    } else {
      return false;
    }
    return true;
  }

  // The fields of IP may follow it.
  void ppp_protocol() {
    require(type_ == ether::kPppoe, "`protocol ppp_ses`");
    const std::string_view text = arguments_.next("a protocol");
    const NamedValue* const named = find_name(value_names(Syntax::PppProtocol), text);
    const auto protocol = named != nullptr ? named->value : arguments_.to_number(text, Base::AsInC, 0xffff);
    if (ppp::is_mpls(protocol)) arguments_.fail("weir cannot express flower's view of labels inside PPPoE");
    set(Field::PppProto, protocol, 0xffff);
    if (protocol == ppp::kIpv4) type_ = kIpv4;
    if (protocol == ppp::kIpv6) type_ = kIpv6;
  }

  void mac(Field field) {
    const auto [address, mask] = split_at(arguments_.next("a MAC address"), '/');
    const bool is_length = mask && mask->find(':') == std::string_view::npos;
    set(field, arguments_.to_mac(address),
        is_length ? prefix_mask(arguments_.to_number(*mask, Base::Decimal, 48), 48)
        : mask    ? arguments_.to_mac(*mask)
                  : low_bits(48));
  }

  void address(Field field) {
    const Prefix prefix = arguments_.prefix(type_ == kIpv6);
    set(field, prefix.address, prefix.mask, type_ == kIpv6 && field_info(field).syntax == Syntax::IpAddress);
  }

  uint32_t ip_protocol() {
    constexpr std::pair<std::string_view, uint32_t> kNames[] = {{"tcp", 6},  {"udp", 17},    {"sctp", 132},
                                                                {"icmp", 1}, {"icmpv6", 58}, {"l2tp", 115},
                                                                {"esp", 50}, {"ah", 51}};
    for (const auto& [name, number] : kNames) {
      if (name.size() > 2 && name[0] != 'e' ? arguments_.take(name) : arguments_.take_exact(name))
        return number;
    }
    const std::string_view text = arguments_.next("a protocol");
    const uint32_t number = arguments_.to_number(text, Base::Hex, 0xff);
    if (number > 9 && is_decimal(text))
      arguments_.warn(fmt::format("tc reads ip_proto as hex, so {} is protocol {}", text, number));
    return number;
  }

  static bool is_decimal(std::string_view text) {
    return text.find_first_not_of("0123456789") == std::string_view::npos;
  }

  void tos_or_ttl(Field field) {
    const std::string_view text = arguments_.next("a number");
    masked_number(field, text, is_decimal(split_at(text, '/').first) ? Base::Decimal : Base::Hex, Base::Hex);
  }

  void port(Field field) {
    require(has(Field::IpProto), "ip_proto tcp, udp or sctp");
    const std::string_view text = arguments_.next("a port");
    const auto [low, high] = split_at(text, '-');
    if (!high) {
      const Base base = split_at(text, '/').second ? Base::AsInC : Base::Decimal;
      return masked_number(field, text, base, base);
    }
    const Term range{field, Term::Form::Range, false, arguments_.to_number(low, Base::Decimal, 0xffff),
                     arguments_.to_number(*high, Base::Decimal, 0xffff)};
    if (range.first >= range.second) arguments_.fail("a range of ports must rise");
    options_.terms[field] = range;
  }

  void fragment_flags() {
    uint32_t value = 0;
    uint32_t mask = 0;
    for (std::optional<std::string_view> rest = arguments_.next("flags"); rest;) {
      const auto [flag, after] = split_at(*rest, '/');
      const std::string_view name = flag.substr(flag.starts_with("no") ? 2 : 0);
      if (name != "frag" && name != "firstfrag")
        arguments_.fail("expected frag, nofrag, firstfrag or nofirstfrag");
      const uint32_t bit = name == "frag" ? kFlagFragment : kFlagFirstFragment;
      value = name == flag ? value | bit : value & ~bit;
      mask |= bit;
      rest = after;
    }
    set(Field::IpFlags, value, mask);
  }

  Arguments& arguments_;
  Filter& filter_;
  FlowerOptions& options_;
  uint16_t type_ = 0;
};

}  // namespace

void parse_flower(Arguments& arguments, uint16_t protocol, Filter& filter) {
  FlowerParser(arguments, filter).parse(protocol);
}

}  // namespace weir::tc
