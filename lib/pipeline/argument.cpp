#include "weir/pipeline/argument.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"

namespace weir {
namespace {

// Moves the decimal point, so that nothing is rounded.
std::optional<uint64_t> number_with_multiplier(std::string_view text) {
  const size_t multiplier = text.empty() ? text.npos : std::string_view("kKmMgG").find(text.back());
  if (multiplier == text.npos) return parse_number(text);
  text.remove_suffix(1);
  const size_t zeros = (multiplier / 2 + 1) * 3;
  const size_t point = std::min(text.find('.'), text.size());
  const std::string_view fraction = text.substr(std::min(point + 1, text.size()));
  if (point == 0 || fraction.size() > zeros) return std::nullopt;
  std::string digits(text.substr(0, point));
  digits.append(fraction).append(zeros - fraction.size(), '0');
  return digits.find_first_not_of("0123456789") == digits.npos ? parse_number(digits) : std::nullopt;
}

}  // namespace

void require_action_keys(const Node& mapping, std::string_view action,
                         const std::vector<std::string_view>& keys) {
  for (const Member& member : mapping.members()) {
    const std::string_view key = member.key.text();
    const std::string quoted = quote_for_message(key);
    if (std::find(keys.begin(), keys.end(), key) == keys.end())
      member.key.fail(fmt::format("unknown key {} in {}{}", quoted, action, suggest(key, keys)));
    if (mapping.find(key) != &member.value) member.key.fail(fmt::format("the key {} is repeated", quoted));
    if (member.value.kind() == Node::Kind::Empty)
      member.key.fail(fmt::format("the key {} has no value", quoted));
  }
}

uint64_t parse_action_number(const Node& node, std::string_view what, uint64_t least, uint64_t most) {
  const std::optional<uint64_t> value = parse_number(node.text());
  if (value && *value >= least && *value <= most) return *value;
  node.fail(fmt::format("{} is {}; expected a number from {} to {}", what, quote_for_message(node.text()),
                        least, most));
}

uint64_t parse_action_amount(const Node& node, std::string_view what, uint64_t least, uint64_t most) {
  const std::optional<uint64_t> value = number_with_multiplier(node.text());
  if (value && *value >= least && *value <= most) return *value;
  node.fail(fmt::format("{} is {}; expected a whole number from {} to {}, which may end in k, M or G", what,
                        quote_for_message(node.text()), least, most));
}

}  // namespace weir
