#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/packet/address_text.h"
#include "weir/packet/ct_state.h"
#include "weir/packet/term_text.h"
#include "weir/packet/value_names.h"

namespace weir {
namespace {

std::string print_operand(const Term& term, FieldValue value) {
  const auto number = static_cast<uint64_t>(value);
  switch (field_info(term.field).syntax) {
    case Syntax::Mac:
      return print_mac(number);
    case Syntax::IpAddress:
    case Syntax::Ipv4Address:
      return term.ipv6 ? print_ipv6(value) : print_ipv4(static_cast<uint32_t>(number));
    case Syntax::EtherType:
    case Syntax::PppProtocol:
      return fmt::format("0x{:04x}", number);
    case Syntax::Tos:
    case Syntax::TcpFlags:
      return fmt::format("0x{:02x}", number);
    default:
      return term.form == Term::Form::Masked ? fmt::format("0x{:x}", number) : std::to_string(number);
  }
}

// An Exact term is what one packet has. It needs no word on each flag that is clear.
std::string print_ip_flags(const Term& term) {
  const FieldValue telling = term.first | ((term.first & kFlagFragment) != 0 ? kPlainIpFlags : kFlagFragment);
  const FieldValue mask = term.form == Term::Form::Exact ? telling : term.second;
  std::string text;
  for (const NamedValue& flag : value_names(Syntax::FragmentFlags)) {
    if ((mask & flag.mask) != 0 && (term.first & flag.mask) == flag.value)
      text.append(text.empty() ? "" : "/").append(flag.name);
  }
  return text.empty() ? "0x0/0x0" : text;
}

// Empty unless a name says it better than a number.
std::string_view name_of_term(const Term& term) {
  const Syntax syntax = field_info(term.field).syntax;
  const bool exact = term.form == Term::Form::Exact;
  if (syntax != Syntax::EtherType && syntax != Syntax::Protocol && syntax != Syntax::ArpOperation &&
      syntax != Syntax::ConnectionState && syntax != Syntax::PppProtocol && syntax != Syntax::TagKind) {
    return {};
  }
  for (const NamedValue& known : value_names(syntax)) {
    const bool same_mask =
        known.mask == 0 ? exact : term.form == Term::Form::Masked && term.second == known.mask;
    if (same_mask && term.first == known.value) return known.name;
  }
  return {};
}

}  // namespace

std::string print_term(const Term& term) {
  if (term.names_set()) return "{set: " + yaml_scalar(term.name) + '}';
  if (term.form == Term::Form::Name) return yaml_scalar(term.name);
  if (const std::string_view name = name_of_term(term); !name.empty()) return std::string(name);

  const Syntax syntax = field_info(term.field).syntax;
  if (syntax == Syntax::FragmentFlags && term.form != Term::Form::Range) return print_ip_flags(term);
  if (syntax == Syntax::ConnectionState && term.form != Term::Form::Range) {
    const FieldValue mask = term.form == Term::Form::Masked ? term.second : low_bits(term.bits());
    std::string flags = print_ct_flags(static_cast<uint32_t>(term.first), static_cast<uint32_t>(mask));
    if (!flags.empty()) return flags;
  }
  std::string text = print_operand(term, term.first);
  if (term.form == Term::Form::Range) {
    text.append("-").append(print_operand(term, term.second));
  } else if (term.form == Term::Form::Masked) {
    const auto length = is_ip_address(syntax) ? prefix_length(term.second, term.bits()) : std::nullopt;
    text.append("/").append(length ? std::to_string(*length) : print_operand(term, term.second));
  }
  // Other YAML readers stumble over bare colons.
  return term.ipv6 || syntax == Syntax::Mac ? '"' + text + '"' : text;
}

}  // namespace weir
