#include "weir/cls/engine/index.h"

#include <algorithm>

namespace weir::engine {
namespace {

// Past this many tables a lookup is better off with long chains, until the next plan sorts things out.
constexpr size_t kManyTables = 48;
// A full key may still take this many times its share before a table is added for its rules.
constexpr unsigned kOverflowFactor = 2;
constexpr size_t kFewestSlots = 16;
constexpr size_t kMostSlots = size_t{1} << 26;
constexpr size_t kExpectedBytesPerEntry = 512;  // generous, since untouched memory costs nothing

// Drops the last bits of each prefix, so that rules of nearby lengths can share the table.
KeyMask relaxed(KeyMask mask) {
  mask[kWordTag] = 0;
  for (const uint32_t half : {0xffffU, 0xffff0000U}) {
    if ((mask[kWordPorts] & half) != half) mask[kWordPorts] &= ~half;
  }
  for (unsigned word = kWordSrc0; word < kKeyWords; ++word) {
    const int length = std::countl_one(mask[word]);
    if (length < 32 && std::popcount(mask[word]) == length) mask[word] = ~(~0U >> (length & ~3));
  }
  return mask;
}

}  // namespace

bool Index::TableState::can_hold(const Pattern& pattern) const {
  uint32_t lacking = pattern.columns & ~plan.columns;
  for (unsigned i = 0; i < table.hashed_count; ++i) {
    lacking |= table.hashed_mask[i] & ~pattern.mask[table.hashed_word[i]];
  }
  return lacking == 0;
}

Index::Index(Plan plan) : arena_(plan.entries * kExpectedBytesPerEntry) {
  level_starts_.fill(~Order{0});
  std::copy(plan.level_starts.begin(), plan.level_starts.end(), level_starts_.begin());
  for (const TablePlan& table : plan.tables) add_table(table);
}

Index::TableState& Index::add_table(const TablePlan& plan) {
  TableState state{.plan = plan};
  Table& table = state.table;
  for (unsigned word = 0; word < kKeyWords; ++word) {
    if (plan.hashed[word] == 0) continue;
    table.hashed_word[table.hashed_count] = word;
    table.hashed_mask[table.hashed_count++] = plan.hashed[word];
  }
  for (const KeyWord filler : {kWordSrc0, kWordDst0}) {
    if (std::popcount(state.plan.columns) < int{kNarrowColumns}) state.plan.columns |= 1U << filler;
  }
  for (const unsigned word : Bits(state.plan.columns)) table.column_word[table.column_count++] = word;

  const size_t slots = std::bit_ceil(std::clamp(plan.keys * 2, kFewestSlots, kMostSlots));
  table.slot_shift = 32 - std::countr_zero(slots);
  table.slots = arena_.extend(slots * sizeof(Slot));
  table.is_plain = state.plan.columns == kNarrowWords;
  table.hasher = ColumnHash();
  ++drift_.added_tables;
  return tables_.emplace_back(state);
}

unsigned Index::rows_of_key(const TableState& state, uint32_t hash, unsigned limit) {
  const Chain chain = versions_.latest(state.table.slot_offset(hash));
  if ((chain.filter & state.table.signature(hash)) == 0) return 0;
  const unsigned rows = editor(state).count_rows(chain.head, limit);
  if (rows < limit || std::has_single_bit(chain.filter & kSignatureBits)) return rows;
  return editor(state).count_rows_of_key(chain.head, hash, limit);
}

// The first table with room under the pattern's key, as the planner assumed.
Index::TableState& Index::choose_table(const Pattern& pattern) {
  size_t crowded = tables_.size();
  for (size_t i = 0; i < tables_.size(); ++i) {
    TableState& state = tables_[i];
    if (!state.can_hold(pattern)) continue;
    if (rows_of_key(state, state.hash(pattern), kRowsPerKey) == kRowsPerKey) continue;
    if (!state.crowded() || state.slot_count() == kMostSlots) return state;
    crowded = i;
  }
  if (crowded < tables_.size()) {
    // Tables never grow, which would stall the writer. A larger twin takes over until the next plan.
    TablePlan twin = tables_[crowded].plan;
    twin.keys = tables_[crowded].slot_count() * 4;
    return add_table(twin);
  }

  size_t emptiest = tables_.size();
  unsigned least = ~0U;
  for (size_t i = 0; i < tables_.size(); ++i) {
    const TableState& state = tables_[i];
    if (!state.can_hold(pattern)) continue;
    const unsigned limit = kRowsPerKey * kOverflowFactor;
    const unsigned rows = rows_of_key(state, state.hash(pattern), limit);
    if (rows < limit && rows < least) least = rows, emptiest = i;
  }
  if (emptiest == tables_.size()) {
    if (TableState* added = add_table_for(pattern)) return *added;
    // Nothing tells this rule from its neighbours, so take the table that spares most other packets the walk.
    int most_bits = -1;
    for (size_t i = 0; i < tables_.size(); ++i) {
      int bits = 0;
      for (const uint32_t mask : tables_[i].plan.hashed) bits += std::popcount(mask);
      if (tables_[i].can_hold(pattern) && bits > most_bits) most_bits = bits, emptiest = i;
    }
  }
  if (emptiest == tables_.size()) return add_table({.columns = kAllWords & ~(1U << kWordTag)});
  ++drift_.overflows;
  return tables_[emptiest];
}

Index::TableState* Index::add_table_for(const Pattern& pattern) {
  if (tables_.size() >= kManyTables) return nullptr;
  for (const KeyMask& hashed : {relaxed(pattern.mask), pattern.mask}) {
    const auto is_same = [&](const TableState& state) {
      return state.plan.hashed == hashed && state.can_hold(pattern);
    };
    if (std::any_of(tables_.begin(), tables_.end(), is_same)) continue;
    return &add_table({.hashed = hashed, .columns = pattern.columns, .keys = drift_.entries / 64 + 32});
  }
  return nullptr;
}

uint32_t Index::level_of(Order order) const {
  uint32_t level = 0;
  for (uint32_t step = kLevels / 2; step != 0; step /= 2) {
    level += level_starts_[level + step - 1] < order ? step : 0;
  }
  return level;
}

// An edit misses the cache on a slot and then on a leaf. Taking each step for many entries overlaps the
// misses.
void Index::prefetch(std::span<const Entry> entries) const {
  constexpr unsigned kMostSlotsFetched = 128;
  constexpr unsigned kTablesFetched = 2;
  uint32_t slots[kMostSlotsFetched];
  unsigned count = 0;
  for (const Entry& entry :
       entries.first(std::min<size_t>(entries.size(), kMostSlotsFetched / kTablesFetched))) {
    const unsigned end = count + kTablesFetched;
    for (auto state = tables_.begin(); state != tables_.end() && count < end; ++state) {
      if (!state->can_hold(entry.pattern)) continue;
      slots[count] = state->table.slot_offset(state->hash(entry.pattern));
      prefetch_for_write(arena_.at<Slot>(slots[count++]));
    }
  }
  for (unsigned i = 0; i < count; ++i) {
    const Ref chain = arena_.at<Slot>(slots[i])->chain;
    // An edit reads eight rows' worth, which reaches into the line behind a short leaf.
    const unsigned units = LeafLayout{rows_of(chain), kNarrowColumns}.units() + 1;
    for (unsigned unit = 0; unit < units; ++unit) {
      weir::prefetch(arena_.at<std::byte>(offset_of(chain)) + unit * kUnitBytes);
    }
  }
}

void Index::insert(std::span<const Entry> entries) {
  prefetch(entries);
  for (const Entry& entry : entries) insert_one(entry);
  few_.insert(entries);
}

void Index::erase(std::span<const Entry> entries) {
  prefetch(entries);
  for (const Entry& entry : entries) erase_one(entry);
  few_.erase(entries);
}

void Index::insert_one(const Entry& entry) {
  TableState& state = choose_table(entry.pattern);
  const uint32_t hash = state.hash(entry.pattern);
  versions_.edit(state.table.slot_offset(hash), state.table.column_count, [&](Chain& chain) {
    const bool was_empty = chain.head == 0;
    editor(state).insert(chain, Row(state.table, entry, level_of(entry.order)), hash);
    state.used_slots += was_empty ? 1 : 0;
  });
  entry.pattern.add_bits_read(bits_read_);
  if (entry.pattern.partial) state.table.is_plain = false;
  ++state.rows;
  ++drift_.entries;
  ++drift_.edits;
}

void Index::erase_one(const Entry& entry) {
  const uint32_t level = level_of(entry.order);
  for (TableState& state : tables_) {
    if (!state.can_hold(entry.pattern)) continue;
    const uint32_t hash = state.hash(entry.pattern);
    const uint32_t slot = state.table.slot_offset(hash);
    const Chain latest = versions_.latest(slot);
    if ((latest.filter & state.table.signature(hash)) == 0) continue;
    const auto place = editor(state).find(latest.head, Row(state.table, entry, level));
    if (!place) continue;

    versions_.edit(slot, state.table.column_count, [&](Chain& chain) {
      editor(state).erase(chain, *place);
      state.used_slots -= chain.head == 0 ? 1 : 0;
    });
    --state.rows;
    --drift_.entries;
    ++drift_.edits;
    return;
  }
  throw Error("a stage gave the lookup engine different patterns for one rule");
}

void Index::begin(Version version) {
  tables_before_ = tables_;
  drift_before_ = drift_;
  few_before_ = few_;
  versions_.begin(version);
}

void Index::commit() noexcept { versions_.commit(); }

void Index::abort() noexcept {
  if (!versions_.abort()) return;
  // Added tables stay, empty, since their slots cannot be given back.
  drift_before_.added_tables = drift_.added_tables;
  drift_ = drift_before_;
  std::swap(few_, few_before_);
  for (size_t i = 0; i < tables_.size(); ++i) {
    tables_[i].rows = i < tables_before_.size() ? tables_before_[i].rows : 0;
    tables_[i].used_slots = i < tables_before_.size() ? tables_before_[i].used_slots : 0;
  }
}

View Index::view(Version version) const {
  View view{.arena = arena_.block(),
            .rows = few_.rows(),
            .version = version,
            .bits_read = bits_read_,
            .words_read = 1U << kWordTag | 1U << kWordPorts,
            .is_large = drift_.entries > kCachedEntries};
  view.tables.reserve(tables_.size());
  for (const TableState& state : tables_) {
    if (state.rows == 0) continue;
    view.tables.push_back(state.table);
    view.words_read |= state.plan.columns;
  }
  return view;
}

}  // namespace weir::engine
