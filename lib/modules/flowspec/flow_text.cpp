#include <fmt/core.h>

#include <bit>

#include "weir/base/error.h"
#include "weir/modules/flowspec/flow.h"
#include "weir/packet/address_text.h"
#include "weir/packet/value_names.h"

namespace weir::flowspec {
namespace {

constexpr std::string_view kComponentNames[] = {"",       "dst",   "src",       "proto",     "port",
                                                "dport",  "sport", "icmp-type", "icmp-code", "tcp-flags",
                                                "length", "dscp",  "fragment",  "label"};

std::string comparison_text(ComponentType type, Operation operation) {
  constexpr std::string_view kSigns[] = {"false", "", ">", ">=", "<", "<=", "!=", "true"};
  const unsigned sign = operation.bits & 7;
  if (sign == 0 || sign == 7) return std::string(kSigns[sign]);
  if (type == ComponentType::Protocol) {
    for (const NamedValue& known : value_names(Syntax::Protocol)) {
      if (known.value == operation.value) return fmt::format("{}{}", kSigns[sign], known.name);
    }
  }
  return fmt::format("{}{}", kSigns[sign], operation.value);
}

std::string bit_test_text(ComponentType type, Operation operation) {
  constexpr std::string_view kTcpFlags[] = {"fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"};
  constexpr std::string_view kFragmentBits[] = {"dont-fragment", "is-fragment", "first-fragment",
                                                "last-fragment"};
  const bool all = (operation.bits & op::kAll) != 0;
  const bool negated = (operation.bits & op::kNot) != 0;
  if (operation.value == 0) return all != negated ? "true" : "false";
  const std::span<const std::string_view> names =
      type == ComponentType::TcpFlags ? std::span<const std::string_view>(kTcpFlags) : kFragmentBits;
  std::string text;
  for (unsigned bit = 0; bit < 16; ++bit) {
    if ((operation.value >> bit & 1) == 0) continue;
    if (!text.empty()) text += all ? '+' : '|';
    text += bit < names.size() ? std::string(names[bit]) : fmt::format("{:#x}", 1U << bit);
  }
  if (!std::has_single_bit(operation.value)) text = '(' + text + ')';
  return negated ? '!' + text : text;
}

std::string operations_text(const Component& component) {
  const std::vector<Operation>& all = component.operations;
  std::string text;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i != 0) text += (all[i].bits & op::kAnd) != 0 ? '&' : ',';
    if (component.is_bitmask()) {
      text += bit_test_text(component.type, all[i]);
    } else if (i + 1 < all.size() && (all[i].bits & ~op::kAnd) == (op::kGreater | op::kEqual) &&
               all[i + 1].bits == (op::kAnd | op::kLess | op::kEqual)) {
      text += fmt::format("{}..{}", all[i].value, all[i + 1].value);
      ++i;
    } else {
      text += comparison_text(component.type, all[i]);
    }
  }
  return text;
}

}  // namespace

std::string prefix_text(const Component& prefix, bool ipv6) {
  const std::string address =
      ipv6 ? print_ipv6(prefix.address) : print_ipv4(static_cast<uint32_t>(prefix.address));
  return prefix.offset == 0 ? fmt::format("{}/{}", address, prefix.length)
                            : fmt::format("{}/{}-{}", address, prefix.offset, prefix.length);
}

std::string hex_text(ByteView bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return text;
}

std::string flow_text(ByteView nlri) {
  try {
    const Flow flow(nlri);
    std::string text = flow.components.front().is_prefix() ? "" : flow.ipv6 ? "ipv6" : "ipv4";
    for (const Component& component : flow.components) {
      text += fmt::format(
          "{}{} {}", text.empty() ? "" : " ", kComponentNames[static_cast<unsigned>(component.type)],
          component.is_prefix() ? prefix_text(component, flow.ipv6) : operations_text(component));
    }
    return text;
  } catch (const InputError&) {
    return (afi_of(nlri) == Afi::Ipv6 ? "ipv6 0x" : "ipv4 0x") + hex_text(nlri.substr(1));
  }
}

}  // namespace weir::flowspec
