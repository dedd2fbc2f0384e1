#include "weir/cls/u32/rule.h"

#include <algorithm>

#include "weir/base/error.h"

namespace weir::u32 {
namespace {

// Keys of one place become one, and so do the two halves of a word, such as a pair of ports.
void add_key(std::vector<Key>& keys, const Key& key) {
  for (auto other = keys.begin(); other != keys.end(); ++other) {
    if (other->place == key.place) {
      other->value |= key.value;
      other->mask |= key.mask;
      return;
    }
    const auto [first, second] =
        other->place.at < key.place.at ? std::pair(*other, key) : std::pair(key, *other);
    if (first.place.origin == second.place.origin && first.place.size == 2 && second.place.size == 2 &&
        first.place.at % 4 == 0 && first.place.at + 2 == second.place.at) {
      keys.erase(other);
      return add_key(keys, {{first.place.origin, 4, first.place.at},
                            first.value << 16 | second.value,
                            first.mask << 16 | second.mask});
    }
  }
  keys.push_back(key);
}

}  // namespace

Rule compile(const Match& match, uint32_t table, uint32_t linked_table) {
  Rule rule{.flag_mask = flag::kInTable, .table = table, .linked_table = linked_table, .link = match.link};
  rule.keys.reserve(match.keys.size() + (table != 0 ? 1 : 0));
  for (const Key& key : match.keys) add_key(rule.keys, key);

  if (table != 0) {
    rule.flags |= flag::kInTable;
    rule.keys.push_back(
        {{Origin::Table}, table_word(table, match.bucket.value_or(0)), match.bucket ? ~0U : ~0xffU});
  }
  if (match.tagged) {
    rule.flags |= *match.tagged ? flag::kTagged : 0;
    rule.flag_mask |= flag::kTagged;
  }
  if (match.eth_type == 0x0800 || match.eth_type == 0x86dd) {
    rule.flags |= match.eth_type == 0x0800 ? tag::kIp : flag::kFamily;
    rule.flag_mask |= flag::kFamily;
  } else if (match.eth_type != 0) {
    rule.keys.push_back({{Origin::EtherType, 2, -2}, match.eth_type, 0xffff});
  }
  rule.minds_order = match.link || std::any_of(rule.keys.begin(), rule.keys.end(), [](const Key& key) {
                       return key.place.origin == Origin::NextHeader;
                     });
  return rule;
}

uint32_t TableNumbers::acquire(std::string_view name) {
  if (name.empty()) return 0;
  auto entry = names_.find(name);
  if (entry == names_.end()) {
    if (free_.empty()) {
      if (by_number_.size() == 0xffffff) throw InputError("the stage has too many tables");
      if (free_.capacity() <= by_number_.size()) free_.reserve(2 * by_number_.size() + 1);
      by_number_.emplace_back();
      free_.push_back(by_number_.size());
    }
    entry = by_number_[free_.back() - 1] = names_.emplace(name, Use{free_.back(), 0}).first;
    free_.pop_back();
  }
  ++entry->second.count;
  return entry->second.number;
}

void TableNumbers::release(uint32_t number) noexcept {
  if (number == 0 || --by_number_[number - 1]->second.count != 0) return;
  names_.erase(by_number_[number - 1]);
  free_.push_back(number);
}

}  // namespace weir::u32
