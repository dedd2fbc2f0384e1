#include "weir/cls/u32/layout.h"

#include <algorithm>

namespace weir::u32 {
namespace {

constexpr size_t kCostWithoutColumn = 16;
constexpr size_t kNarrowPlaces = 3;

// A half that is fixed by a prefix is a range, which the engine tests without a column.
void require_halves(engine::Pattern& pattern, const Key& key) {
  for (const unsigned shift : {16U, 0U}) {
    const auto value = static_cast<uint16_t>(key.value >> shift);
    const auto open = static_cast<uint16_t>(~key.mask >> shift);
    if ((open & (open + 1)) == 0) {
      pattern.require_range(shift, value, value | open);
    } else {
      pattern.require(kWordPorts, key.value, key.mask & 0xffffU << shift);
    }
  }
}

void require_key(engine::Pattern& pattern, const Column& column, const Key& key) {
  if (column.word == kWordTag) {
    pattern.require(kWordTag, key.value >> 8 * column.byte, key.mask >> 8 * column.byte);
  } else if (column.word == kWordPorts) {
    require_halves(pattern, key);
  } else {
    pattern.require(column.word, key.value, key.mask);
  }
  if (column.is_narrow()) {
    pattern.require(kWordTag, ~0U, 1U << (flag::kReadableShift + column.word));
  } else if (key.value == 0) {
    pattern.require(kWordReadable, ~0U, 1U << column.word);
  }
}

}  // namespace

void PlaceUsage::add_to_counts(const Rule& rule, size_t step) noexcept {
  for (const Key& key : rule.keys) {
    const auto entry = places_.find(key.place);
    for (unsigned byte = 0; byte < key.place.size; ++byte) {
      if (Column{key.place, kWordTag, static_cast<uint8_t>(byte)}.takes(key))
        entry->second.within_byte[byte] += step;
    }
    entry->second.keys += step;
    if (entry->second.keys == 0) places_.erase(entry);
  }
  keys_ += step * rule.keys.size();
  if ((rule.flag_mask & flag::kTagged) != 0) asking_for_tags_ += step;
}

void PlaceUsage::add(const Rule& rule) {
  for (const Key& key : rule.keys) places_.try_emplace(key.place);
  add_to_counts(rule, 1);
}

void PlaceUsage::remove(const Rule& rule) noexcept { add_to_counts(rule, SIZE_MAX); }

PlaceUsage::Count PlaceUsage::count(Place place) const {
  const auto entry = places_.find(place);
  return entry != places_.end() ? entry->second : Count{};
}

Layout Layout::best_for(const PlaceUsage& usage) {
  using Use = std::pair<Place, PlaceUsage::Count>;
  std::vector<Use> uses(usage.places().begin(), usage.places().end());
  Layout layout;

  // The tag's byte saves a column only if it takes nearly all the keys of its place.
  Column tag_byte;
  size_t best = 0;
  for (const auto& [place, count] : uses) {
    for (uint8_t byte = 0; byte < place.size && place.origin != Origin::Table; ++byte) {
      if (count.within_byte[byte] <= std::max(best, count.keys / 2)) continue;
      best = count.within_byte[byte];
      tag_byte = {place, kWordTag, byte};
    }
  }
  if (best != 0) layout.columns_.push_back(tag_byte);
  for (auto& [place, count] : uses) count.keys -= place == tag_byte.place ? best : 0;

  std::stable_sort(uses.begin(), uses.end(),
                   [](const Use& left, const Use& right) { return left.second.keys > right.second.keys; });
  while (!uses.empty() && uses.back().second.keys == 0) uses.pop_back();
  // In the packet's order, addresses come before ports, which suits the engine's words of those names.
  std::sort(uses.begin(), uses.begin() + static_cast<ptrdiff_t>(std::min(uses.size(), kNarrowPlaces)),
            [](const Use& left, const Use& right) {
              return std::pair(left.first.origin, left.first.at) <
                     std::pair(right.first.origin, right.first.at);
            });
  for (const Use& use : uses) {
    if (!layout.append(use.first)) break;
  }
  return layout;
}

bool Layout::append(Place place) {
  constexpr KeyWord kFirstWords[kNarrowPlaces] = {kWordSrc0, kWordDst0, kWordPorts};
  const size_t taken = columns_.size() - (!columns_.empty() && columns_[0].word == kWordTag ? 1 : 0);
  const KeyWord word = taken < kNarrowPlaces ? kFirstWords[taken] : static_cast<KeyWord>(taken + 1);
  if (word == kWordReadable) return false;
  columns_.push_back({place, word});
  return true;
}

void Layout::extend(const Rule& rule) {
  for (const Key& key : rule.keys) {
    if (column_for(key) == nullptr) append(key.place);
  }
}

const Column* Layout::column_for(const Key& key) const {
  for (const Column& column : columns_) {
    if (column.takes(key)) return &column;
  }
  return nullptr;
}

engine::Pattern Layout::pattern(const Rule& rule) const {
  engine::Pattern pattern;
  pattern.partial = rule.minds_order;
  pattern.require(kWordTag, rule.flags, rule.flag_mask);
  for (const Key& key : rule.keys) {
    if (const Column* column = column_for(key)) {
      require_key(pattern, *column, key);
    } else {
      pattern.partial = true;
    }
  }
  return pattern;
}

size_t Layout::keys_in(const Column& column, const PlaceUsage& usage) const {
  const PlaceUsage::Count count = usage.count(column.place);
  const Column& first = columns_[0];
  const size_t in_tag =
      first.word == kWordTag && first.place == column.place ? count.within_byte[first.byte] : 0;
  return column.word == kWordTag ? in_tag : count.keys - in_tag;
}

std::vector<Column> Layout::columns_in_use(const PlaceUsage& usage) const {
  std::vector<Column> used;
  used.reserve(columns_.size());
  for (const Column& column : columns_) {
    if (keys_in(column, usage) != 0) used.push_back(column);
  }
  return used;
}

size_t Layout::keys_without_column(const PlaceUsage& usage) const {
  size_t keys = usage.keys();
  for (const Column& column : columns_) keys -= keys_in(column, usage);
  return keys;
}

size_t Layout::cost(const PlaceUsage& usage) const {
  size_t cost = kCostWithoutColumn * keys_without_column(usage);
  for (const Column& column : columns_) cost += column.is_narrow() ? 0 : keys_in(column, usage);
  return cost;
}

}  // namespace weir::u32
