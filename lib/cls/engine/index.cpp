#include "weir/cls/engine/index.h"

#include <algorithm>

#include "weir/cls/engine/steps.h"

namespace weir::engine {
namespace {

// Past this many tables a lookup is better off with bit vectors, until the next plan sorts things out.
constexpr size_t kManyTables = 48;
constexpr size_t kRemainderSlack = 256;
constexpr size_t kEntriesWorthATable = 64;
constexpr size_t kMostShapesCounted = 1024;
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

Index::Index(Plan plan)
    : arena_(plan.tables.empty() ? 0 : plan.entries * kExpectedBytesPerEntry),
      takes_checks_(plan.takes_checks) {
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

  table.slot_shift = 32 - std::countr_zero(plan.slots);
  table.slots = arena_.extend(plan.slots * sizeof(Slot));
  table.is_narrow = state.plan.columns == kNarrowWords;
  table.hasher = plan.hasher;
  return tables_.emplace_back(state);
}

Index::TableState* Index::add_table_for(const Pattern& pattern) {
  if (remainder_->size() < remainder_allowance_ || tables_.size() >= kManyTables) return nullptr;
  if (shapes_without_table_.size() > kMostShapesCounted) shapes_without_table_.clear();
  for (const KeyMask& hashed : {relaxed(pattern.mask), pattern.mask}) {
    const auto is_same = [&](const TableState& state) {
      return state.plan.hashed == hashed && state.can_hold(pattern);
    };
    if (std::any_of(tables_.begin(), tables_.end(), is_same)) continue;
    if (++shapes_without_table_[hashed] < kEntriesWorthATable) return nullptr;
    return &add_table(
        {.hashed = hashed, .columns = pattern.columns, .slots = slots_for(entries() / 64 + 512, 0)});
  }
  return nullptr;
}

Answer Index::answer_of(const Pattern& pattern, const StageRule& rule) const {
  uint32_t level = 0;
  for (uint32_t step = (kLevels + 1) / 2; step != 0; step /= 2) {
    level += level_starts_[level + step - 1] < rule.order ? step : 0;
  }
  return {level << kLevelShift | (pattern.partial ? kResultPartial : 0) | rule.id, rule.order};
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
    const Ref leaf = arena_.at<Slot>(slots[i])->leaf;
    // An edit reads eight rows' worth, which reaches into the line behind a short leaf.
    const unsigned units = LeafLayout{rows_of(leaf), kNarrowColumns}.units() + 1;
    for (unsigned unit = 0; unit < units; ++unit) {
      weir::prefetch(arena_.at<std::byte>(offset_of(leaf)) + unit * kUnitBytes);
    }
  }
}

bool Index::insert_into(TableState& state, const Entry& entry) {
  const Pattern& pattern = entry.pattern;
  const uint32_t hash = state.hash(pattern);
  const uint32_t slot_offset = state.table.slot_offset(hash);
  const Slot slot = versions_.latest(slot_offset);
  LeafEditor editor(arena_, state.table);
  if (LeafEditor::size(slot.leaf) == kLeafRows) return false;
  if (pattern.partial) {
    const unsigned checks = editor.count_partial(slot.leaf);
    if (pattern.stands_in && checks >= kMostChecksInLeaf) return false;
    state.table.most_checks = std::max<uint8_t>(state.table.most_checks, checks + 1);
  }
  const Slot made = editor.with(slot, Row(state.table, pattern, answer_of(pattern, entry.rule)), hash);
  versions_.replace(slot_offset, made, state.table.column_count);
  state.used_slots += slot.leaf == 0 ? 1 : 0;
  pattern.add_bits_read(bits_read_);
  ++state.rows;
  ++rows_;
  ++drift_.edits;
  return true;
}

// Into the first table with room, as the planner assumed.
bool Index::insert(const Entry& entry) {
  if (entry.pattern.partial && entry.pattern.stands_in && !takes_checks_) return false;
  const TableState* crowded = nullptr;
  for (TableState& state : tables_) {
    if (!state.can_hold(entry.pattern)) continue;
    if (state.crowded()) {
      crowded = &state;
    } else if (insert_into(state, entry)) {
      return true;
    } else if (crowded != nullptr && crowded->plan.hashed == state.plan.hashed) {
      crowded = nullptr;
    }
  }
  if (crowded != nullptr && tables_.size() < kManyTables) {
    // Tables never grow, which would stall the writer. A larger twin takes over until the next plan.
    TablePlan twin = crowded->plan;
    twin.slots = slots_for(twin.slots * 4, 0);
    return insert_into(add_table(twin), entry);
  }
  TableState* const added = add_table_for(entry.pattern);
  return added != nullptr && insert_into(*added, entry);
}

bool Index::erase(const Entry& entry) {
  const Answer answer = answer_of(entry.pattern, entry.rule);
  for (TableState& state : tables_) {
    if (!state.can_hold(entry.pattern)) continue;
    const uint32_t hash = state.hash(entry.pattern);
    const uint32_t slot_offset = state.table.slot_offset(hash);
    const Slot slot = versions_.latest(slot_offset);
    if ((slot.filter & state.table.signature(hash)) == 0) continue;
    LeafEditor editor(arena_, state.table);
    const std::optional<unsigned> row = editor.find(slot.leaf, Row(state.table, entry.pattern, answer));
    if (!row) continue;

    const Slot made = editor.without(slot, *row);
    versions_.replace(slot_offset, made, state.table.column_count);
    state.used_slots -= made.leaf == 0 ? 1 : 0;
    --state.rows;
    --rows_;
    ++drift_.edits;
    return true;
  }
  return false;
}

Remainder& Index::remainder_to_edit() {
  if (remainder_ == remainder_before_) remainder_ = std::make_shared<Remainder>(*remainder_);
  ++drift_.edits;
  ++drift_.remainder_edits;
  return *remainder_;
}

void Index::add_to_remainder(Product product, const StageRule& rule) {
  product.add_bits_read(bits_read_);
  const Answer answer = answer_of(product.pattern, rule);
  remainder_to_edit().add(std::make_shared<const Member>(Member{std::move(product), answer}));
}

void Index::erase_from_remainder(const StageRule& rule) { remainder_to_edit().erase(rule.id, rule.order); }

void Index::settle() {
  if (!remainder_->is_settled()) versions_.retire(remainder_->settle());
}

void Index::mark_built() {
  drift_.planned_entries = entries();
  drift_.planned_steps = bound().total();
  remainder_allowance_ = remainder_->size() + remainder_->size() / 4 + kRemainderSlack;
  for (TableState& state : tables_) state.planned_rows = state.rows;
}

bool Index::has_thinned_table() const {
  return std::ranges::any_of(tables_, [](const TableState& state) {
    return state.rows != 0 && state.rows < state.planned_rows / 2;
  });
}

void Index::begin(Version version) {
  tables_before_ = tables_;
  drift_before_ = drift_;
  versions_.begin(version);
  remainder_before_ = remainder_;
}

void Index::commit() noexcept {
  versions_.commit();
  remainder_before_.reset();
}

void Index::abort() noexcept {
  if (!versions_.abort()) return;
  drift_ = drift_before_;
  remainder_ = std::move(remainder_before_);
  // Added tables stay, empty, since their slots cannot be given back.
  rows_ = 0;
  for (size_t i = 0; i < tables_.size(); ++i) {
    tables_[i].rows = i < tables_before_.size() ? tables_before_[i].rows : 0;
    tables_[i].used_slots = i < tables_before_.size() ? tables_before_[i].used_slots : 0;
    rows_ += tables_[i].rows;
  }
}

size_t Index::used_bytes() const {
  size_t bytes = arena_.used_bytes();
  for (const LiveVectors& some : remainder_->vectors()) bytes += some.vectors->bytes;
  return bytes;
}

StepBound Index::bound() const {
  StepBound bound{.in_remainder = remainder_->scan_rows().empty() ? 0 : steps::kScan + steps::kTie};
  for (const TableState& state : tables_) {
    if (state.rows == 0) continue;
    bound.in_tables += steps::kMostInTable;
    bound.in_checks += state.table.most_checks * steps::kCheck;
  }
  for (const LiveVectors& some : remainder_->vectors()) {
    const Vectors& vectors = *some.vectors;
    bound.in_remainder +=
        vectors.search_steps + vectors.blocks.size() * (vectors.axes.size() * steps::kRow + steps::kTie);
    for (const Block& block : vectors.blocks) bound.in_checks += block.most_checks * steps::kCheck;
  }
  return bound;
}

std::vector<Answer> Index::answers_in(Choice tables) const {
  std::vector<const TableState*> chosen;
  for (const TableState& state : tables_) {
    if (state.rows != 0 && (tables != Choice::WithChecks || state.table.most_checks != 0))
      chosen.push_back(&state);
  }
  std::ranges::stable_sort(chosen, {}, &TableState::rows);
  if (tables == Choice::SmallerHalf) chosen.resize(chosen.size() / 2);
  std::vector<Answer> answers;
  for (const TableState* const each : chosen) {
    const TableState& state = *each;
    for (uint32_t slot = 0; slot < state.plan.slots; ++slot) {
      const Ref leaf = versions_.latest(state.table.slots + slot * uint32_t{sizeof(Slot)}).leaf;
      const LeafLayout layout{LeafEditor::size(leaf), state.table.column_count};
      const auto* const first =
          reinterpret_cast<const Answer*>(arena_.at<uint32_t>(offset_of(leaf)) + layout.answer(0));
      answers.insert(answers.end(), first, first + layout.rows);
    }
  }
  return answers;
}

View Index::view(Version version) const {
  View view{.arena = arena_.block(),
            .remainder = remainder_,
            .version = version,
            .bits_read = bits_read_,
            .words_read = 1U << kWordTag | 1U << kWordPorts,
            .bound = bound(),
            .is_large = rows_ > kCachedEntries};
  view.tables.reserve(tables_.size());
  for (const TableState& state : tables_) {
    if (state.rows == 0) continue;
    view.tables.push_back(state.table);
    view.words_read |= state.plan.columns;
  }
  for (const LiveVectors& some : remainder_->vectors()) view.words_read |= some.vectors->words_read;
  for (const ScanRow& row : remainder_->scan_rows()) {
    for (const ScanRow::Test& test : row.tests) view.words_read |= 1U << test.word;
  }
  return view;
}

}  // namespace weir::engine
