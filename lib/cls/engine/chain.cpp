#include "weir/cls/engine/chain.h"

#include <emmintrin.h>

#include <algorithm>
#include <cstring>

namespace weir::engine {
namespace {

void copy_units(uint32_t* to, const uint32_t* from, unsigned units) {
  for (const uint32_t* const end = from + units * kUnitBytes / sizeof *from; from != end;
       from += 16, to += 16) {
    std::memcpy(to, from, kUnitBytes);
  }
}

}  // namespace

Row::Row(const Table& table, const Entry& entry, uint32_t level) : order(entry.order) {
  const Pattern& pattern = entry.pattern;
  const LeafLayout layout{1, table.column_count};
  cell[layout.tags()] = tag_cell(pattern.value[kWordTag], pattern.mask[kWordTag]);
  cell[layout.lows()] = pattern.low;
  cell[layout.highs()] = pattern.high;
  for (unsigned column = 0; column < layout.columns; ++column) {
    cell[layout.values(column)] = pattern.value[table.column_word[column]];
    cell[layout.masks(column)] = pattern.mask[table.column_word[column]];
  }
  cell[layout.results()] = level << kLevelShift | (pattern.partial ? kResultPartial : 0) | entry.id;
}

// The rows of two neighbouring leaves: all that an edit moves, however long the chain.
struct ChainEditor::Window {
  unsigned size = 0;
  Row rows[2 * kLeafRows];
};

std::optional<ChainEditor::Place> ChainEditor::find(Ref head, const Row& row) const {
  const unsigned result_cell = LeafLayout{1, table_.column_count}.results();
  const __m128i wanted = _mm_set1_epi32(static_cast<int>(row.cell[result_cell]));
  unsigned leaves_before = 0;
  for (Ref ref = head; ref != 0; ref = next_of(ref), ++leaves_before) {
    const LeafLayout shape = layout(ref);
    const uint32_t* const leaf = cells(ref);
    const auto* const results = reinterpret_cast<const __m128i*>(leaf + shape.results());
    const unsigned same_rule =
        _mm_movemask_ps(_mm_castsi128_ps(_mm_cmpeq_epi32(_mm_loadu_si128(results), wanted))) |
        _mm_movemask_ps(_mm_castsi128_ps(_mm_cmpeq_epi32(_mm_loadu_si128(results + 1), wanted))) << 4;
    for (const unsigned i : Bits(same_rule & ((1U << shape.rows) - 1))) {
      // One rule may have several patterns in a chain.
      uint64_t different = order_at(ref, i) ^ row.order;
      for (unsigned cell = 0; cell < result_cell; ++cell)
        different |= leaf[cell * shape.rows + i] ^ row.cell[cell];
      if (different == 0) return Place{ref, leaves_before, i};
    }
    if (order_at(ref, shape.rows) > row.order) break;
  }
  return std::nullopt;
}

void ChainEditor::insert(Chain& chain, const Row& row, uint32_t hash) {
  Place place{chain.head, 0, 0};
  while ((place.leaf & kRefMore) != 0 && order_at(place.leaf, rows_of(place.leaf) - 1) < row.order) {
    place = {next_of(place.leaf), place.leaves_before + 1, 0};
  }
  const unsigned rows = place.leaf == 0 ? 0 : rows_of(place.leaf);
  if (rows != 0) {
    for (unsigned i = 0; i < kLeafRows; ++i) place.row += (i < rows) & (order_at(place.leaf, i) < row.order);
  }
  if (rows == 0) {
    chain.head = arena_.allocate(LeafLayout{1, table_.column_count}.units());
    chain.fresh_leaves += 1;
    const Row* const only = &row;
    pack(chain.head, &only, 0);
  } else if (rows < kLeafRows) {
    edit_one_leaf(chain, place, &row);
  } else {
    edit_two_leaves(chain, place, &row);
  }
  const uint32_t level = row.cell[LeafLayout{1, table_.column_count}.results()] & kResultLevel;
  const uint32_t best_level = rows == 0 ? level : std::min(level, chain.filter & kResultLevel);
  chain.filter = best_level | (chain.filter & kSignatureBits) | table_.signature(hash);
}

void ChainEditor::erase(Chain& chain, Place place) {
  const unsigned rows_left = rows_of(place.leaf) - 1;
  const Ref next = next_of(place.leaf);
  if (rows_left == 0) {
    prepare_splice(chain, place);
    splice(chain, place, 1, next, 0);
  } else if (next != 0 && rows_left + rows_of(next) <= kLeafRows) {
    edit_two_leaves(chain, place, nullptr);
  } else {
    edit_one_leaf(chain, place, nullptr);
  }

  uint32_t signature = chain.filter & kSignatureBits;
  if ((signature & (signature - 1)) != 0 && chain.head != 0 && (chain.head & kRefMore) == 0) {
    signature = 0;
    const unsigned rows = rows_of(chain.head);
    for (unsigned i = 0; i < rows; ++i) signature |= table_.signature(hash_of(cells(chain.head) + i, rows));
  }
  chain.filter = chain.head == 0 ? 0 : level_of(chain.head) | signature;
}

// Copies the leaf with one row more, or without the row at `place`. Each column is copied whole, and then its
// end again, one cell along. What spills over is overwritten by the next column, so no branch depends on the
// rows.
void ChainEditor::edit_one_leaf(Chain& chain, Place place, const Row* inserted) {
  prepare_splice(chain, place);
  const LeafLayout from = layout(place.leaf);
  const LeafLayout to{inserted != nullptr ? from.rows + 1 : from.rows - 1, from.columns};
  const Ref made = arena_.allocate(to.units()) | (place.leaf & kRefMore) | (to.rows - 1);

  const unsigned skip_from = inserted != nullptr ? place.row : place.row + 1;
  const unsigned skip_to = inserted != nullptr ? place.row + 1 : place.row;
  uint32_t scratch[kMaxLeafUnits * kUnitBytes / 4 + 4 * kLeafRows];
  const uint32_t* in = cells(place.leaf);
  uint32_t* out = scratch;
  for (unsigned cell = 0; cell < LeafLayout{1, from.columns}.next();
       ++cell, in += from.rows, out += to.rows) {
    std::memcpy(out, in, kLeafRows * sizeof *in);
    std::memcpy(out + skip_to, in + skip_from, kLeafRows * sizeof *in);
    if (inserted != nullptr) out[place.row] = inserted->cell[cell];
  }
  *out++ = *in++;  // the link
  std::memcpy(out, in, kLeafRows * sizeof(Order));
  std::memcpy(out + 2 * skip_to, in + 2 * skip_from, kLeafRows * sizeof(Order));
  if (inserted != nullptr) std::memcpy(out + 2 * place.row, &inserted->order, sizeof(Order));
  copy_units(cells(made), scratch, to.units());
  splice(chain, place, 1, made, 1);
}

// The same for a leaf that must split or merge, which takes the next leaf along.
void ChainEditor::edit_two_leaves(Chain& chain, Place place, const Row* inserted) {
  const Ref second = next_of(place.leaf);
  const Ref tail = next_of(second);
  Window window;
  unpack(place.leaf, window);
  unpack(second, window);
  const Row* order[2 * kLeafRows + 1];
  unsigned size = 0;
  for (unsigned i = 0; i <= window.size; ++i) {
    if (i == place.row && inserted != nullptr) order[size++] = inserted;
    if (i < window.size && (i != place.row || inserted != nullptr)) order[size++] = &window.rows[i];
  }

  prepare_splice(chain, place);
  const unsigned leaves = (size + kLeafRows - 1) / kLeafRows;
  Ref made[4] = {};
  for (unsigned i = 0, left = size; i < leaves; ++i) {
    // Full leaves first make the shortest lookups, but inside a long chain they would leave tiny leaves
    // behind.
    const unsigned rows = tail == 0 ? std::min(left, kLeafRows) : left / (leaves - i);
    left -= rows;
    made[i] = arena_.allocate(LeafLayout{rows, table_.column_count}.units()) | (rows - 1) |
              (left != 0 || tail != 0 ? kRefMore : 0);
  }
  made[leaves] = tail;
  for (unsigned i = leaves; i-- > 0;) {
    size -= rows_of(made[i]);
    pack(made[i], order + size, made[i + 1]);
  }
  splice(chain, place, second != 0 ? 2 : 1, made[0], leaves);
}

// Makes every allocation that splice needs, so that splice cannot fail. It copies the leaves before `place`,
// but for those that no reader has seen.
void ChainEditor::prepare_splice(Chain& chain, Place place) {
  const size_t room = place.leaves_before + 2;
  if (retired_.capacity() - retired_.size() < room) retired_.reserve(2 * retired_.size() + room);
  if (place.leaves_before <= chain.fresh_leaves) return;
  Ref previous = 0;
  Ref leaf = chain.head;
  for (unsigned i = 0; i < place.leaves_before; ++i, previous = leaf, leaf = next_of(leaf)) {
    if (i < chain.fresh_leaves) continue;
    const unsigned units = layout(leaf).units();
    const Ref copy = arena_.allocate(units) | (leaf & (kUnitBytes - 1));
    retired_.push_back({offset_of(leaf), units});
    copy_units(cells(copy), cells(leaf), units);
    (previous == 0 ? chain.head : cells(previous)[layout(previous).next()]) = copy;
    leaf = copy;
    ++chain.fresh_leaves;
  }
}

// Puts the leaves from `first_made` on, which already lead to the rest of the chain, where the old ones were.
void ChainEditor::splice(Chain& chain, Place place, unsigned old_leaves, Ref first_made,
                         unsigned made_leaves) noexcept {
  const unsigned fresh_before = chain.fresh_leaves;
  Ref old = place.leaf;
  for (unsigned i = 0; i < old_leaves; ++i) {
    const LeafBlock block{offset_of(old), layout(old).units()};
    old = next_of(old);
    if (place.leaves_before + i < fresh_before) {
      arena_.release(block.offset, block.units);
      --chain.fresh_leaves;
    } else {
      retired_.emplace_back() = block;
    }
  }
  chain.fresh_leaves += made_leaves;

  if (place.leaves_before == 0) {
    chain.head = first_made;
    return;
  }
  Ref* to_previous = &chain.head;
  for (unsigned i = 1; i < place.leaves_before; ++i)
    to_previous = cells(*to_previous) + layout(*to_previous).next();
  link(*to_previous, first_made);
  // A Ref tells whether its leaf is the last.
  if (first_made == 0) *to_previous &= ~kRefMore;
}

void ChainEditor::unpack(Ref ref, Window& window) const {
  if (ref == 0) return;
  const unsigned rows = rows_of(ref);
  const unsigned row_cells = LeafLayout{1, table_.column_count}.next();
  const uint32_t* const leaf = cells(ref);
  for (unsigned i = 0; i < rows; ++i) {
    Row& row = window.rows[window.size++];
    for (unsigned cell = 0; cell < row_cells; ++cell) row.cell[cell] = leaf[cell * rows + i];
    row.order = order_at(ref, i);
  }
}

void ChainEditor::pack(Ref ref, const Row* const* rows, Ref next) const {
  const LeafLayout shape = layout(ref);
  const unsigned row_cells = LeafLayout{1, table_.column_count}.next();
  uint32_t* const leaf = cells(ref);
  for (unsigned i = 0; i < shape.rows; ++i) {
    for (unsigned cell = 0; cell < row_cells; ++cell) leaf[cell * shape.rows + i] = rows[i]->cell[cell];
    std::memcpy(leaf + shape.orders() + 2 * i, &rows[i]->order, sizeof(Order));
  }
  link(ref, next);
}

void ChainEditor::link(Ref ref, Ref next) const {
  cells(ref)[layout(ref).next()] = next;
  const Order next_order = next == 0 ? kLastOrder : order_at(next, 0);
  std::memcpy(cells(ref) + layout(ref).next_order(), &next_order, sizeof next_order);
}

unsigned ChainEditor::count_rows(Ref head, unsigned limit) const {
  unsigned count = 0;
  for (Ref leaf = head; leaf != 0 && count < limit; leaf = next_of(leaf)) count += rows_of(leaf);
  return std::min(count, limit);
}

unsigned ChainEditor::count_rows_of_key(Ref head, uint32_t hash, unsigned limit) const {
  unsigned count = 0;
  for (Ref leaf = head; leaf != 0 && count < limit; leaf = next_of(leaf)) {
    const unsigned rows = rows_of(leaf);
    for (unsigned i = 0; i < rows; ++i) count += hash_of(cells(leaf) + i, rows) == hash ? 1 : 0;
  }
  return std::min(count, limit);
}

void ChainEditor::release_fresh(const Chain& chain) noexcept {
  Ref leaf = chain.head;
  for (unsigned i = 0; i < chain.fresh_leaves && leaf != 0; ++i) {
    const Ref next = next_of(leaf);
    arena_.release(offset_of(leaf), layout(leaf).units());
    leaf = next;
  }
}

// A row holds every bit that its table hashes, so its hash need not be stored.
uint32_t ChainEditor::hash_of(const uint32_t* cells, unsigned stride) const {
  const LeafLayout shape{stride, table_.column_count};
  return table_.hash([&](unsigned word) {
    for (unsigned column = 0; column < shape.columns; ++column) {
      if (table_.column_word[column] == word) return cells[shape.values(column)];
    }
    return cells[word == kWordTag ? shape.tags() : shape.lows()];
  });
}

}  // namespace weir::engine
