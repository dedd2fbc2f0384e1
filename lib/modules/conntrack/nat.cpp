#include "weir/modules/conntrack/nat.h"

#include <fmt/format.h>

#include "weir/base/text.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/modules/route/table/routes.h"
#include "weir/packet/address_text.h"
#include "weir/packet/term_text.h"
#include "weir/pipeline/argument.h"
#include "weir/pipeline/bare_type.h"
#include "weir/pipeline/outputs.h"

namespace weir {
namespace {

using conntrack::NatRange;

class Translate final : public Action {
 public:
  Translate(conntrack::Side side, const NatRange& range, std::optional<PortIndex> at)
      : side_(side), range_(range), at_(at) {}
  void apply(Burst& /*burst*/, PacketMask packets, ActionRun& run) const noexcept override {
    conntrack::Tracker& tracker = hook_of<conntrack::TrackingHook>(run).tracker();
    tracker.translate(at_ ? tracker.addressed_to(packets, *at_) : packets, side_, range_, run.drops);
  }

 private:
  const conntrack::Side side_;
  const NatRange range_;
  const std::optional<PortIndex> at_;
};

// An argument is a range, and then the name of the port in `at`, if any.
NatRange range_in(ByteView argument) {
  return decode_argument<NatRange>(argument.substr(0, sizeof(NatRange)));
}
std::string_view port_name_in(ByteView argument) { return argument.substr(sizeof(NatRange)); }

class CommitConnection final : public Action {
 public:
  void apply(Burst& /*burst*/, PacketMask packets, ActionRun& run) const noexcept override {
    hook_of<conntrack::TrackingHook>(run).tracker().commit(packets);
  }
};

class NatType final : public ActionType {
 public:
  NatType(std::string_view name, conntrack::Side side) : name_(name), side_(side) {}

  std::string_view name() const override { return name_; }
  bool needs_connections() const override { return true; }

  Bytes parse(const Node& argument) const override {
    NatRange range;
    std::string at;
    if (argument.kind() == Node::Kind::Scalar) {
      read_addresses(argument, range);
    } else if (argument.kind() == Node::Kind::Map && !argument.members().empty()) {
      std::vector<std::string_view> keys = {"ip", "port"};
      if (side_ == conntrack::kDestination) keys.emplace_back("at");
      require_action_keys(argument, name_, keys);
      if (const Node* port = argument.find("at")) {
        at = port->text();
        if (at.empty() || argument.members().size() == 1)
          port->fail("`at` names a port, beside `ip` or `port`; write {dnat: {at: wan, ip: 10.0.0.2}}");
      }
      if (const Node* ip = argument.find("ip")) read_addresses(*ip, range);
      if (const Node* port = argument.find("port")) read_ports(*port, range);
    } else {
      argument.fail(fmt::format(
          "{0} needs an address; write {{{0}: 192.0.2.1}} or {{{0}: {{ip: 192.0.2.1, port: 8000-8999}}}}",
          name_));
    }
    return encode_argument(range) + at;
  }

  void check_names(const Node& argument, const ActionContext& context) const override {
    const Node* const at = argument.kind() == Node::Kind::Map ? argument.find("at") : nullptr;
    if (at != nullptr) check_port_list(*at, context.ports);
  }

  std::string print(ByteView argument) const override {
    const NatRange range = range_in(argument);
    const std::string_view at = port_name_in(argument);
    const auto span = [&](Field field, FieldValue first, uint32_t count) {
      return print_term({field, count == 1 ? Term::Form::Exact : Term::Form::Range,
                         field == Field::SrcIp && range.kind == NatRange::Ipv6, first, first + count - 1});
    };
    std::string addresses = range.kind == NatRange::Masquerade ? "masquerade" : "";
    if (range.addresses != 0)
      addresses = span(Field::SrcIp, address_number(range.first_address, range.kind == NatRange::Ipv6),
                       range.addresses);
    if (range.ports == 0 && at.empty()) return addresses;
    std::vector<std::string> members;
    if (!at.empty()) members.push_back("at: " + yaml_scalar(at));
    if (!addresses.empty()) members.push_back("ip: " + addresses);
    if (range.ports != 0) members.push_back("port: " + span(Field::SrcPort, range.first_port, range.ports));
    return fmt::format("{{{}}}", fmt::join(members, ", "));
  }

  std::unique_ptr<Action> create(ByteView argument, const ActionContext& context) const override {
    const NatRange range = range_in(argument);
    std::optional<PortIndex> at;
    if (!port_name_in(argument).empty()) at = require_port(context.ports, port_name_in(argument));
    if (!context.parts.empty())
      find_part<conntrack::Tracking>(context.parts)
          .follow_addresses(find_part<route::Routes>(context.parts).use());
    return std::make_unique<Translate>(side_, range, at);
  }

 private:
  void read_addresses(const Node& node, NatRange& range) const {
    const std::string_view text = node.text();
    if (text == "masquerade") {
      if (side_ != conntrack::kSource) node.fail("only snat can masquerade; dnat needs an address");
      range.kind = NatRange::Masquerade;
      return;
    }
    const size_t colon = text.rfind(':');
    if (text.starts_with('[') || (colon != text.npos && parse_ipv4(text.substr(0, colon))))
      node.fail(fmt::format("{0} takes the port apart; write {{{0}: {{ip: ADDRESS, port: PORT}}}}", name_));
    const Term term = parse_term(side_ == conntrack::kSource ? Field::SrcIp : Field::DstIp, node);
    if (term.form == Term::Form::Masked)
      node.fail(fmt::format("{} takes an address or a range a-b, not a prefix", name_));
    const FieldValue more = term.highest() - term.first;
    if (more >= conntrack::kMostNatAddresses)
      node.fail(
          fmt::format("the range of {} may have at most {} addresses", name_, conntrack::kMostNatAddresses));
    range.first_address = address_words(term.first, term.ipv6);
    range.addresses = static_cast<uint32_t>(more) + 1;
    range.kind = term.ipv6 ? NatRange::Ipv6 : NatRange::Ipv4;
  }

  void read_ports(const Node& node, NatRange& range) const {
    const Term term = parse_term(side_ == conntrack::kSource ? Field::SrcPort : Field::DstPort, node);
    if (term.form == Term::Form::Masked || term.first == 0)
      node.fail(fmt::format("{} takes a port from 1 to 65535, or a range a-b of them", name_));
    range.first_port = static_cast<uint32_t>(term.first);
    range.ports = static_cast<uint32_t>(term.highest() - term.first) + 1;
  }

  const std::string_view name_;
  const conntrack::Side side_;
};

class CommitType final : public BareActionType<CommitConnection> {
 public:
  using BareActionType::BareActionType;
  bool needs_connections() const override { return true; }
};

}  // namespace

const ActionType& snat_type() {
  static const NatType type("snat", conntrack::kSource);
  return type;
}

const ActionType& dnat_type() {
  static const NatType type("dnat", conntrack::kDestination);
  return type;
}

const ActionType& ct_commit_type() {
  static const CommitType type("ct_commit", ActionType::Offloadable::Yes);
  return type;
}

}  // namespace weir
