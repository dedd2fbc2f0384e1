#include "weir/config/odd_masks.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/packet/match_text.h"
#include "weir/packet/term_text.h"

namespace weir {
namespace {

// Empty if the mask looks meant.
std::string doubt_of_mask(Field field, const Node& value) {
  Term term;
  try {
    term = parse_term(field, value);
  } catch (const InputError&) {
    return {};  // an ICMP type's name, which needs the rest of the match
  }
  if (term.form != Term::Form::Masked || (term.first & ~term.second) == 0) return {};
  const Syntax syntax = field_info(field).syntax;
  const bool is_ip = syntax == Syntax::IpAddress || syntax == Syntax::Ipv4Address;
  if (is_ip && term.second >> (term.bits() - 1) == 0) {
    term.second = ~term.second & low_bits(term.bits());
    term.first &= term.second;
    return "looks like a Cisco wildcard, but weir compares the mask's set bits; you may mean " +
           print_term(term);
  }
  if ((term.first & term.second) != 0) return {};
  return "has its value wholly outside its mask, so it asks only that the mask's bits be zero";
}

void warn_of_odd_value(const Node& key, const Node& value, Config& config) {
  if (value.kind() == Node::Kind::List) {
    for (const Node& item : value.items()) warn_of_odd_value(key, item, config);
  }
  if (const Node* negated = value.kind() == Node::Kind::Map ? value.find("not") : nullptr)
    warn_of_odd_value(key, *negated, config);
  if (value.kind() != Node::Kind::Scalar) return;
  const std::string_view text = value.text();
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return;
  // Prefixes are many, and need no second look.
  if (text.find_first_of(".:") < slash &&
      text.find_first_not_of("0123456789", slash + 1) == std::string_view::npos)
    return;
  const std::optional<Field> field = find_field(key.text());
  const std::string doubt = field ? doubt_of_mask(*field, value) : "";
  if (doubt.empty()) return;
  config.warnings.push_back(
      config.warning(value.position(), fmt::format("{}: {} {}", key.text(), quote_for_message(text), doubt)));
}

}  // namespace

void warn_of_odd_masks(const Node& match, Config& config) {
  if (match.kind() != Node::Kind::Map) return;
  for (const Member& member : match.members()) warn_of_odd_value(member.key, member.value, config);
}

}  // namespace weir
