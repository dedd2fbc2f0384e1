#include "weir/cls/engine/leaf.h"

#include <algorithm>
#include <cstring>

namespace weir::engine {

Row::Row(const Table& table, const Pattern& pattern, Answer of_rule) : answer(of_rule) {
  const LeafLayout layout{1, table.column_count};
  cell[layout.tags()] = tag_cell(pattern.value[kWordTag], pattern.mask[kWordTag]);
  cell[layout.lows()] = pattern.low;
  cell[layout.highs()] = pattern.high;
  for (unsigned column = 0; column < layout.columns; ++column) {
    cell[layout.values(column)] = pattern.value[table.column_word[column]];
    cell[layout.masks(column)] = pattern.mask[table.column_word[column]];
  }
}

unsigned LeafEditor::count_partial(Ref leaf) const {
  unsigned count = 0;
  for (unsigned row = 0; row < size(leaf); ++row) count += answer(leaf, row).is_partial() ? 1 : 0;
  return count;
}

unsigned LeafEditor::rows_before(Ref leaf, Order order) const {
  unsigned count = 0;
  for (unsigned row = 0; row < size(leaf); ++row) count += answer(leaf, row).order < order ? 1 : 0;
  return count;
}

std::optional<unsigned> LeafEditor::find(Ref leaf, const Row& row) const {
  const unsigned rows = size(leaf);
  const unsigned row_cells = LeafLayout{1, table_.column_count}.answer(0);
  // One rule may have several patterns in a leaf.
  for (unsigned i = rows_before(leaf, row.answer.order);
       i < rows && answer(leaf, i).order == row.answer.order; ++i) {
    uint32_t different = answer(leaf, i).result ^ row.answer.result;
    for (unsigned cell = 0; cell < row_cells; ++cell)
      different |= cells(leaf)[cell * rows + i] ^ row.cell[cell];
    if (different == 0) return i;
  }
  return std::nullopt;
}

Slot LeafEditor::with(Slot slot, const Row& row, uint32_t hash) {
  const uint32_t level = row.answer.result & kResultLevel;
  if (slot.leaf == 0) {
    const LeafLayout single{1, table_.column_count};
    const Ref made = arena_.allocate(single.units());
    uint32_t* const out = cells(made);
    for (unsigned cell = 0; cell < single.answer(0); ++cell) out[cell] = row.cell[cell];
    std::memcpy(out + single.answer(0), &row.answer, sizeof(Answer));
    out[single.answer(1)] = kNoResult;
    return {level | table_.signature(hash), made};
  }
  const unsigned place = rows_before(slot.leaf, row.answer.order);
  const Ref made = (slot.leaf & kRefTall) != 0 ? copy<kLeafRows>(slot.leaf, place, &row)
                                               : copy<kShortLeafRows>(slot.leaf, place, &row);
  return {
      std::min(level, slot.filter & kResultLevel) | (slot.filter & kSignatureBits) | table_.signature(hash),
      made};
}

Slot LeafEditor::without(Slot slot, unsigned row) {
  if (rows_of(slot.leaf) == 1) return {};
  const Ref made = (slot.leaf & kRefTall) != 0 ? copy<kLeafRows>(slot.leaf, row, nullptr)
                                               : copy<kShortLeafRows>(slot.leaf, row, nullptr);
  uint32_t signature = slot.filter & kSignatureBits;
  if (!std::has_single_bit(signature)) {
    signature = 0;
    for (unsigned i = 0; i < rows_of(made); ++i) signature |= table_.signature(hash_of(made, i));
  }
  return {(answer(made, 0).result & kResultLevel) | signature, made};
}

// Copies a leaf of up to `Width` rows with one row more, or without the row at `place`. Each column is copied
// whole, and then its end again, one cell along. What spills over is overwritten by the next column, so no
// branch depends on the rows.
template <unsigned Width>
Ref LeafEditor::copy(Ref leaf, unsigned place, const Row* inserted) {
  const LeafLayout from = layout(leaf);
  const LeafLayout to{inserted != nullptr ? from.rows + 1 : from.rows - 1, from.columns};
  const Ref made = arena_.allocate(to.units()) | (to.rows - 1);

  const unsigned skip_from = inserted != nullptr ? place : place + 1;
  const unsigned skip_to = inserted != nullptr ? place + 1 : place;
  uint32_t scratch[kMaxLeafUnits * kUnitBytes / 4 + (kAnswerCells + 1) * kLeafRows];
  const uint32_t* in = cells(leaf);
  uint32_t* out = scratch;
  for (unsigned cell = 0; cell < LeafLayout{1, from.columns}.answer(0);
       ++cell, in += from.rows, out += to.rows) {
    std::memcpy(out, in, Width * sizeof *in);
    std::memcpy(out + skip_to, in + skip_from, Width * sizeof *in);
    if (inserted != nullptr) out[place] = inserted->cell[cell];
  }
  std::memcpy(out, in, Width * sizeof(Answer));
  std::memcpy(out + skip_to * kAnswerCells, in + skip_from * kAnswerCells, Width * sizeof(Answer));
  if (inserted != nullptr) std::memcpy(out + place * kAnswerCells, &inserted->answer, sizeof(Answer));
  scratch[to.answer(to.rows)] = kNoResult;

  constexpr unsigned kUnitCells = kUnitBytes / sizeof(uint32_t);
  uint32_t* const target = cells(made);
  for (unsigned at = 0, end = to.units() * kUnitCells; at < end; at += kUnitCells)
    std::memcpy(target + at, scratch + at, kUnitBytes);
  return made;
}

// A row holds every bit that its table hashes, so its hash need not be stored.
uint32_t LeafEditor::hash_of(Ref leaf, unsigned row) const {
  const LeafLayout shape = layout(leaf);
  const uint32_t* const cell = cells(leaf) + row;
  return table_.hash([&](unsigned word) {
    for (unsigned column = 0; column < shape.columns; ++column) {
      if (table_.column_word[column] == word) return cell[shape.values(column)];
    }
    return cell[word == kWordTag ? shape.tags() : shape.lows()];
  });
}

}  // namespace weir::engine
