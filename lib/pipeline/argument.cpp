#include "weir/pipeline/argument.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/amount.h"
#include "weir/base/text.h"

namespace weir {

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
  const std::optional<uint64_t> value = parse_amount(node.text());
  if (value && *value >= least && *value <= most) return *value;
  node.fail(fmt::format("{} is {}; expected a whole number from {} to {}, which may end in k, M or G", what,
                        quote_for_message(node.text()), least, most));
}

}  // namespace weir
