#include "weir/modules/flowspec/receiver/flow_encoder.h"

#include <fmt/core.h>

#include <map>

#include "weir/modules/flowspec/receiver/bgp.h"
#include "weir/modules/flowspec/receiver/cubes.h"
#include "weir/packet/address_text.h"
#include "weir/packet/spans.h"

namespace weir::flowspec {
namespace {

using Operations = std::vector<Operation>;

Operations comparisons_for(const std::function<bool(uint32_t)>& holds, uint32_t most) {
  Operations operations;
  for (uint32_t low = 0; low <= most; ++low) {
    if (!holds(low)) continue;
    uint32_t high = low;
    while (high < most && holds(high + 1)) ++high;
    if (low == high) {
      operations.push_back({op::kEqual, low});
    } else {
      if (low != 0 || high == most) operations.push_back({op::kGreater | op::kEqual, low});
      if (high != most)
        operations.push_back(
            {static_cast<uint8_t>((low != 0 ? op::kAnd : 0) | op::kLess | op::kEqual), high});
    }
    low = high;
  }
  return operations;
}

Operations bit_tests_for(const std::function<bool(uint32_t)>& holds, uint32_t bits) {
  Operations operations;
  for (const auto& [value, mask] : cubes_of(holds, bits)) {
    const bool tests_set = value != 0 || mask == 0;
    if (tests_set) operations.push_back({op::kAll, value});
    if (value != mask)
      operations.push_back({static_cast<uint8_t>((tests_set ? op::kAnd : 0) | op::kNot), mask & ~value});
  }
  return operations;
}

// Some routers refuse a value that is wider than it need be.
Bytes encode_operations(const Operations& operations) {
  Bytes out;
  for (const Operation& operation : operations) {
    const unsigned wide = operation.value > UINT8_MAX ? 1 : 0;
    out += static_cast<char>(operation.bits | wide << op::kSizeShift |
                             (&operation == &operations.back() ? op::kEnd : 0));
    out += encode_number(operation.value, 1 + wide);
  }
  return out;
}

std::pair<ComponentType, Operations> component_for(const std::vector<Term>& terms, bool ipv6) {
  const auto holds = [&](uint32_t value) {
    return std::ranges::any_of(terms, [&](const Term& term) { return term.holds(value); }) !=
           terms.front().negated;
  };
  const auto dscp_holds = [&](uint32_t dscp) {
    return holds(dscp << 2) && (dscp != 0 || (holds(1) && holds(2) && holds(3)));
  };
  const auto fragment_holds = [&](uint32_t bits) {
    const auto when = [&](unsigned bit, unsigned flags) { return (bits & bit) != 0 ? flags : 0; };
    return holds(when(fragment::kDont, kFlagDontFragment) | when(fragment::kLast, kFlagLastFragment) |
                 ((bits & fragment::kLater) != 0 ? kFlagFragment : when(fragment::kFirst, kPlainIpFlags)));
  };
  const FieldInfo& field = field_info(terms.front().field);
  const auto most = static_cast<uint32_t>(low_bits(field.bits));
  switch (field.id) {
    case Field::IpProto:
      return {ComponentType::Protocol, comparisons_for(holds, most)};
    case Field::DstPort:
      return {ComponentType::DestinationPort, comparisons_for(holds, most)};
    case Field::SrcPort:
      return {ComponentType::SourcePort, comparisons_for(holds, most)};
    case Field::IcmpType:
      return {ComponentType::IcmpType, comparisons_for(holds, most)};
    case Field::IcmpCode:
      return {ComponentType::IcmpCode, comparisons_for(holds, most)};
    case Field::TcpFlags:
      return {ComponentType::TcpFlags, bit_tests_for(holds, most)};
    case Field::IpLen:
      return {ComponentType::Length, comparisons_for(holds, most)};
    case Field::IpTos:
      return {ComponentType::Dscp, comparisons_for(dscp_holds, most >> 2)};
    case Field::IpFlags:
      return {ComponentType::Fragment, bit_tests_for(fragment_holds, ipv6 ? most & ~fragment::kDont : most)};
    default:
      throw InputError(fmt::format("FlowSpec has no {}", field.name));
  }
}

}  // namespace

std::vector<Nlri> encode_flows(ByteView match) {
  std::vector<std::vector<Term>> fields = terms_by_field(match);
  const auto destinations =
      std::ranges::find(fields, Field::DstIp, [](const auto& terms) { return terms.front().field; });
  if (destinations == fields.end()) throw InputError("it has no destination");
  const std::vector<Term> prefixes = std::move(*destinations);
  fields.erase(destinations);
  const bool ipv6 = prefixes.front().ipv6;

  std::map<ComponentType, Operations> components;
  for (const std::vector<Term>& terms : fields) {
    if (components.insert(component_for(terms, ipv6)).first->second.empty())
      throw InputError(fmt::format("FlowSpec cannot say its {}", field_info(terms.front().field).name));
  }
  Bytes rest;
  for (const auto& [type, operations] : components)
    rest += static_cast<char>(type) + encode_operations(operations);
  constexpr size_t kLongestSent = 2000;  // well within one UPDATE
  if (rest.size() > kLongestSent) throw InputError("it is too long");

  std::vector<Nlri> flows;
  for (const Term& prefix : prefixes) {
    const std::optional<unsigned> length = prefix_length(prefix.second, prefix.bits());
    if (prefix.form > Term::Form::Masked || prefix.negated || prefix.ipv6 != ipv6 || !length)
      throw InputError("its destination is not a prefix");
    const Bytes head =
        static_cast<char>(ComponentType::Destination) + encode_number(*length, 1) + Bytes(ipv6 ? 1 : 0, '\0');
    flows.push_back(
        make_nlri(ipv6 ? Afi::Ipv6 : Afi::Ipv4,
                  head + encode_number(prefix.first, prefix.bits() / 8).substr(0, (*length + 7) / 8) + rest));
  }
  return flows;
}

}  // namespace weir::flowspec
