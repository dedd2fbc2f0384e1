// Finds out, from the first rows of a list, whether it is a table and where its addresses are.
#pragma once

#include "weir/modules/sets/lists/list_lines.h"

namespace weir {

struct TableShape {
  enum class Kind : uint8_t {
    Lines,      // no table: an entry starts each line
    AllCells,   // every cell is an entry
    Column,     // `column` holds the entry
    RangeEnds,  // `column` holds the first address and `second` the last
    WithMask,   // `column` holds an address and `second` its netmask or length
  };
  Kind kind = Kind::Lines;
  char separator = ' ';
  size_t column = 0;
  size_t second = 0;
  std::vector<std::string_view> headings;  // empty if it has none

  // A row whose first cell is empty starts with the separator, which may also be the mark of a comment.
  bool semicolon_starts_rows = false;

  // For WithMask: only the rows show that `second` holds lengths, so each must fit, and a row may have none.
  bool lengths_inferred = false;

  // For the last three kinds.
  std::optional<sets::AnyRange> entry_in(std::span<const std::string_view> cells) const;
};

// Throws InputError if the choice is open, or `options` names a column that is not there.
TableShape find_table_shape(ListLines lines, const ListOptions& options, const ListBuilder& list);

// The entry in a cell, which may have a comment behind it.
std::optional<sets::AnyRange> parse_cell(std::string_view cell);

}  // namespace weir
