#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/cls/u32/match_text.h"
#include "weir/packet/term_text.h"

namespace weir::u32 {
namespace {

void append_item(std::string& list, std::string_view item) {
  list.append(list.empty() ? "" : ", ").append(item);
}

std::string print_place(Place place) {
  std::string out;
  if (place.origin != Origin::Network)
    out = fmt::format("from: {}", kOriginNames[static_cast<unsigned>(place.origin)]);
  append_item(out, fmt::format("at: {}", place.at));
  if (place.size != 4) append_item(out, fmt::format("size: {}", place.size));
  return out;
}

std::string print_bits(uint32_t bits, Place place) { return fmt::format("0x{:0{}x}", bits, 2 * place.size); }

std::string print_keys(const std::vector<Key>& keys) {
  std::string out;
  for (const Key& key : keys) {
    append_item(out, "{" + print_place(key.place) + ", value: " + print_bits(key.value, key.place));
    out += key.mask == key.place.all_bits() ? "}" : ", mask: " + print_bits(key.mask, key.place) + "}";
  }
  return out;
}

std::string print_hash_key(const HashKey& key) {
  const std::string out = print_place(key.place) + ", mask: " + print_bits(key.mask, key.place);
  return key.divisor == kMaxBuckets ? out : fmt::format("{}, divisor: {}", out, key.divisor);
}

std::string print_offset(const Link& link) {
  std::string out;
  if (const auto& offset = link.offset) {
    if (offset->mask != 0)
      out = fmt::format("at: {}, mask: 0x{:04x}, shift: {}", offset->at, offset->mask, offset->shift);
    if (offset->mask == 0 || offset->plus != 0) append_item(out, fmt::format("plus: {}", offset->plus));
  }
  if (link.eats) append_item(out, "eat: true");
  return out;
}

}  // namespace

std::string print_rule(const Match& match) {
  std::string out;
  if (!match.table.empty()) append_item(out, "table: " + yaml_scalar(match.table));
  if (match.bucket) append_item(out, fmt::format("bucket: {}", *match.bucket));
  if (match.eth_type != 0) {
    append_item(
        out, "eth_type: " + print_term({.field = Field::EthType, .first = match.eth_type, .second = 0xffff}));
  }
  if (match.tagged) append_item(out, *match.tagged ? "tagged: true" : "tagged: false");
  if (!match.keys.empty()) append_item(out, "match: [" + print_keys(match.keys) + "]");
  if (const auto& link = match.link) {
    append_item(out, "link: " + yaml_scalar(match.linked_table));
    if (link->hash_key) append_item(out, "hashkey: {" + print_hash_key(*link->hash_key) + "}");
    if (link->offset || link->eats) append_item(out, "offset: {" + print_offset(*link) + "}");
  }
  return out;
}

}  // namespace weir::u32
