#include "weir/config/section.h"

#include <fmt/core.h>

#include <algorithm>
#include <bitset>

#include "weir/base/text.h"
#include "weir/packet/match_text.h"
#include "weir/packet/port_spec.h"
#include "weir/pipeline/spec.h"

namespace weir {

Section::Section(const Node& node, std::string_view what, std::span<const std::string_view> keys)
    : node_(node), what_(what) {
  if (node.kind() != Node::Kind::Map) {
    node.fail(fmt::format("{} must be a mapping, with keys such as `{}:`", what, *keys.begin()));
  }
  for (const Member& member : node.members()) {
    const std::string_view key = member.key.text();
    if (key.starts_with("x-")) continue;
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) refuse_unknown_key(member, what, keys);
    if (member.value.kind() == Node::Kind::Empty) refuse_empty_key(member);
  }
}

const Node& Section::require(std::string_view key, std::string_view example) const {
  const Node* value = find(key);
  if (value == nullptr) node_.fail(fmt::format("{} needs `{}`, as in `{}: {}`", what_, key, key, example));
  return *value;
}

void refuse_unknown_key(const Member& member, std::string_view where,
                        std::span<const std::string_view> keys) {
  const std::string_view key = member.key.text();
  std::string advice = suggest(key, keys);
  if (key.find(':') != std::string_view::npos) advice = "; put a space behind the colon";
  if (find_field(key) && std::find(keys.begin(), keys.end(), "match") != keys.end()) {
    advice = fmt::format("; fields go under match, as in `match: {{{}: ...}}`", key);
  }
  member.key.fail(fmt::format("unknown key {} in {}{}", quote_for_message(key), where, advice));
}

void refuse_empty_key(const Member& member) {
  member.key.fail(fmt::format("the key {} is empty; give it a value, or leave it out",
                              quote_for_message(member.key.text())));
}

std::string_view parse_name(const Node& node, std::string_view what) {
  const std::string_view name = node.text();
  try {
    require_valid_name(what, name);
  } catch (const InputError& error) {
    node.fail(error.what());
  }
  return name;
}

std::string_view parse_port_reference(const Node& node, std::span<const std::string> ports) {
  const std::string_view name = node.text();
  if (std::find(ports.begin(), ports.end(), name) != ports.end()) return name;
  const std::vector<std::string_view> choices(ports.begin(), ports.end());
  node.fail(fmt::format("unknown port {}{}", quote_for_message(name), suggest(name, choices)));
}

size_t parse_choice(const Node& node, std::string_view key, std::span<const std::string_view> names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (equals_ignoring_case(node.text(), names[i])) return i;
  }
  node.fail(
      fmt::format("`{}` cannot be {}{}", key, quote_for_message(node.text()), suggest(node.text(), names)));
}

std::vector<uint16_t> parse_queues(const Node& node) {
  // Taken for a number when a count was meant, it would leave the other queues unfiltered.
  if (node.kind() == Node::Kind::Scalar && parse_number(node.text())) {
    node.fail(
        "queues lists the queues by number and is not a count; write [4] for one queue, or 0-3 for four");
  }
  std::bitset<kMaxQueues> listed;
  for (const Node& item : node.one_or_more()) {
    const std::string_view text = item.text();
    const size_t dash = text.find('-');
    const auto first = parse_number(text.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_number(text.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= kMaxQueues) {
      item.fail(fmt::format("{} is not a queue from 0 to {}, or a rising range of them",
                            quote_for_message(text), kMaxQueues - 1));
    }
    for (uint64_t queue = *first; queue <= *last; ++queue) listed.set(queue);
  }
  if (listed.none()) node.fail("the list of queues is empty; leave it out to mean every queue");
  std::vector<uint16_t> queues;
  for (unsigned queue = 0; queue < kMaxQueues; ++queue) {
    if (listed[queue]) queues.push_back(queue);
  }
  return queues;
}

}  // namespace weir
