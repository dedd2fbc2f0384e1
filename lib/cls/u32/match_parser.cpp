#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "weir/base/text.h"
#include "weir/cls/u32/match_text.h"
#include "weir/packet/address_text.h"
#include "weir/packet/term_text.h"

namespace weir::u32 {
namespace {

void require_keys(const Node& map, std::string_view what, std::string_view example,
                  std::initializer_list<std::string_view> known) {
  if (map.kind() != Node::Kind::Map) map.fail(fmt::format("{} must be a mapping, as in {}", what, example));
  for (const Member& member : map.members()) {
    const std::string_view key = member.key.text();
    if (std::find(known.begin(), known.end(), key) == known.end()) {
      member.key.fail(fmt::format("{} has no {}{}", what, quote_for_message(key),
                                  suggest(key, std::span(known.begin(), known.size()))));
    }
    if (map.find(key) != &member.value) member.key.fail(fmt::format("`{}` is repeated", key));
    if (member.value.kind() == Node::Kind::Empty) member.key.fail(fmt::format("`{}` needs a value", key));
  }
}

const Node& required(const Node& map, std::string_view key, std::string_view what) {
  const Node* const value = map.find(key);
  if (value == nullptr) map.fail(fmt::format("{} needs `{}`", what, key));
  return *value;
}

int64_t number_within(const Node& node, std::string_view key, int64_t least, int64_t most) {
  const std::string_view text = node.text();
  const bool negative = text.starts_with('-');
  if (const auto size = parse_number(text.substr(negative ? 1 : 0)); size && *size <= UINT32_MAX) {
    const int64_t value = negative ? -static_cast<int64_t>(*size) : static_cast<int64_t>(*size);
    if (least <= value && value <= most) return value;
  }
  node.fail(fmt::format("{}: {} is not a number from {} to {}", key, quote_for_message(text), least,
                        most > INT16_MAX ? fmt::format("{:#x}", most) : std::to_string(most)));
}

int64_t optional_number(const Node& map, std::string_view key, int64_t least, int64_t most, int64_t absent) {
  const Node* const node = map.find(key);
  return node != nullptr ? number_within(*node, key, least, most) : absent;
}

bool parse_switch(const Node& node, std::string_view key) {
  if (equals_ignoring_case(node.text(), "true")) return true;
  if (equals_ignoring_case(node.text(), "false")) return false;
  node.fail(fmt::format("{}: found {}; expected true or false", key, quote_for_message(node.text())));
}

std::string_view parse_table_name(const Node& node) {
  const std::string_view name = node.text();
  if (name.empty() || name.size() > UINT8_MAX || !is_utf8(name))
    node.fail("a table's name must be 1 to 255 bytes of UTF-8");
  return name;
}

Origin parse_origin(const Node& node) {
  for (unsigned origin = 0; origin < std::size(kOriginNames); ++origin) {
    if (equals_ignoring_case(kOriginNames[origin], node.text())) return static_cast<Origin>(origin);
  }
  node.fail(fmt::format("from: unknown header {}{}", quote_for_message(node.text()),
                        suggest(node.text(), kOriginNames)));
}

Place parse_place(const Node& map, std::string_view what) {
  Place place;
  if (const Node* from = map.find("from")) place.origin = parse_origin(*from);
  place.size = optional_number(map, "size", 1, 4, 4);
  if (place.size == 3) map.find("size")->fail("size: expected 1, 2 or 4 bytes");
  const int least = place.origin == Origin::Link ? 0 : INT16_MIN;
  place.at = static_cast<int16_t>(number_within(required(map, "at", what), "at", least, INT16_MAX));
  return place;
}

uint32_t parse_bits(const Node& node, std::string_view key, Place place) {
  if (place.size == 4 && node.text().find('.') != std::string_view::npos) {
    if (const auto address = parse_ipv4(node.text())) return *address;
    node.fail(fmt::format("{}: {} is not an IPv4 address", key, quote_for_message(node.text())));
  }
  return number_within(node, key, 0, place.all_bits());
}

Key parse_key(const Node& node) {
  require_keys(node, "a u32 key", "{at: 8, value: 0x01000000, mask: 0xff000000}",
               {"at", "value", "mask", "from", "size"});
  Key key{parse_place(node, "a u32 key")};
  const Node& value = required(node, "value", "a u32 key");
  const Node* const mask = node.find("mask");
  const std::string_view text = value.text();
  if (const size_t slash = text.find('/'); slash != std::string_view::npos) {
    const auto address = parse_ipv4(text.substr(0, slash));
    const auto length = parse_number(text.substr(slash + 1));
    if (!address || !length || *length > 32 || key.place.size != 4)
      value.fail(
          "value: only an IPv4 prefix in a key of four bytes takes a /; write other masks under `mask`");
    if (mask != nullptr) mask->fail("mask: the prefix already gives one");
    key.value = *address;
    key.mask = static_cast<uint32_t>(prefix_mask(*length, 32));
  } else {
    key.value = parse_bits(value, "value", key.place);
    key.mask = mask != nullptr ? parse_bits(*mask, "mask", key.place) : key.place.all_bits();
    if ((key.value & ~key.mask) != 0) {
      value.fail(
          fmt::format("value: {:#x} has bits outside the mask {:#x}; move it under the mask, or write {:#x}",
                      key.value, key.mask, key.value & key.mask));
    }
  }
  key.value &= key.mask;
  return key;
}

std::vector<Key> parse_keys(const Node& list) {
  std::vector<Key> keys;
  keys.reserve(std::min(list.one_or_more().size(), kMaxKeys));
  for (const Node& node : list.one_or_more()) {
    if (keys.size() == kMaxKeys) node.fail(fmt::format("a rule may have at most {} keys", kMaxKeys));
    const Key key = parse_key(node);
    for (const Key& earlier : keys) {
      if (!contradict(earlier, key)) continue;
      node.fail(
          fmt::format("no packet can match: this key contradicts the one at {}; for either of two "
                      "values, write two rules",
                      earlier.place.at));
    }
    keys.push_back(key);
  }
  return keys;
}

uint16_t parse_eth_type(const Node& node) {
  const Term term = parse_term(Field::EthType, node);
  const bool exact =
      term.form == Term::Form::Exact || (term.form == Term::Form::Masked && term.second == 0xffff);
  if (!exact || term.first < 0x600) node.fail("eth_type: expected one type from 0x600 up, such as ipv4");
  if (names_a_tag(static_cast<uint16_t>(term.first)))
    node.fail("eth_type is the type behind any VLAN tags; write `tagged: true`");
  return static_cast<uint16_t>(term.first);
}

HashKey parse_hash_key(const Node& node) {
  require_keys(node, "hashkey", "{at: 16, mask: 0x000000ff}", {"at", "mask", "from", "size", "divisor"});
  HashKey key{parse_place(node, "hashkey")};
  const Node& mask = required(node, "mask", "hashkey");
  key.mask = parse_bits(mask, "mask", key.place);
  if (key.mask == 0) mask.fail("mask: no bits to hash; leave `hashkey` out");
  key.divisor = optional_number(node, "divisor", 1, kMaxBuckets, kMaxBuckets);
  if (!std::has_single_bit(key.divisor)) node.find("divisor")->fail("divisor: expected a power of two");
  return key;
}

void parse_offset(const Node& node, Link& link) {
  require_keys(node, "offset", "{at: 0, mask: 0x0f00, shift: 6}", {"at", "mask", "shift", "plus", "eat"});
  if (const Node* eat = node.find("eat")) link.eats = parse_switch(*eat, "eat");
  Offset offset{.plus = static_cast<uint16_t>(optional_number(node, "plus", 0, UINT16_MAX, 0))};
  if (node.find("at") != nullptr || node.find("mask") != nullptr || node.find("shift") != nullptr) {
    const Node& at = required(node, "at", "an offset with `mask` or `shift`");
    offset.at = static_cast<int16_t>(number_within(at, "at", INT16_MIN, INT16_MAX));
    offset.mask = optional_number(node, "mask", 1, UINT16_MAX, UINT16_MAX);
    offset.shift = optional_number(node, "shift", 0, 15, 0);
  }
  if (offset.mask != 0 || node.find("plus") != nullptr) link.offset = offset;
}

}  // namespace

Match parse_rule(const Node& rule) {
  Match match;
  if (const Node* keys = rule.find("match")) match.keys = parse_keys(*keys);
  if (const Node* type = rule.find("eth_type")) match.eth_type = parse_eth_type(*type);
  if (const Node* tagged = rule.find("tagged")) match.tagged = parse_switch(*tagged, "tagged");
  if (const Node* table = rule.find("table")) match.table = parse_table_name(*table);
  if (const Node* bucket = rule.find("bucket")) {
    if (match.table.empty()) bucket->fail("only linked tables have buckets; name one with `table`");
    match.bucket = number_within(*bucket, "bucket", 0, kMaxBuckets - 1);
  }

  const Node* const hash_key = rule.find("hashkey");
  const Node* const offset = rule.find("offset");
  if (const Node* link = rule.find("link")) {
    match.linked_table = parse_table_name(*link);
    match.link = Link{.has_verdict = rule.find("verdict") != nullptr};
    if (hash_key != nullptr) match.link->hash_key = parse_hash_key(*hash_key);
    if (offset != nullptr) parse_offset(*offset, *match.link);
  } else if (hash_key != nullptr || offset != nullptr) {
    (hash_key != nullptr ? hash_key : offset)->fail("this is for a linked table; name one with `link`");
  }
  if (reads_behind_ip_in_other_frames(match))
    rule.find("eth_type")
        ->fail(
            "no packet can match: only ipv4, ipv6, pppoe and mpls have an `ip`, a `transport` or a "
            "`payload`");
  return match;
}

}  // namespace weir::u32
