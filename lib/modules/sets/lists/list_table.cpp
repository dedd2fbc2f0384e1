#include "weir/modules/sets/lists/list_table.h"

#include <fmt/core.h>

#include <map>

#include "weir/base/text.h"
#include "weir/packet/address_text.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_length.h"

namespace weir {
namespace {

using Cells = std::vector<std::string_view>;
using Kind = TableShape::Kind;

// The first rows, as one separator splits them.
struct TableSample {
  char separator = ' ';
  std::vector<Cells> rows;  // those with an address
  uint32_t first_line = 0;
  Cells headings;
  size_t split_rows = 0;                  // of `rows`, those with several cells
  size_t other_lines = 0;                 // without an address, after the first row
  std::map<size_t, size_t> addresses_in;  // by column

  std::vector<size_t> address_columns() const {
    std::vector<size_t> columns;
    for (const auto& [column, count] : addresses_in) {
      if (2 * count >= rows.size()) columns.push_back(column);
    }
    return columns;
  }
  template <class Test>
  bool most_rows(Test test) const {
    return 2 * static_cast<size_t>(std::count_if(rows.begin(), rows.end(), test)) > rows.size();
  }
  bool is_headed(size_t column, std::initializer_list<std::string_view> words) const {
    return column < headings.size() && std::any_of(words.begin(), words.end(), [&](std::string_view word) {
             return word.size() <= 2 ? equals_ignoring_case(headings[column], word) ||
                                           headings[column].ends_with("_" + std::string(word))
                                     : contains_ignoring_case(headings[column], word);
           });
  }
  std::string name_of(size_t column) const {
    return column < headings.size() ? quote_for_message(headings[column]) : std::to_string(column + 1);
  }
};

// A heading may be a comment, but only one with as many cells as the rows.
Cells headings_from(std::string_view title, std::string_view comment, char separator, size_t width) {
  Cells cells;
  split_cells(title, separator, cells);
  if (!title.empty() && cells.size() >= std::min<size_t>(width, 2)) return cells;
  split_cells(comment.substr(std::min(comment.find_first_not_of("#; "), comment.size())), separator, cells);
  return cells.size() == width ? cells : Cells();
}

TableSample sample_rows(ListLines lines, char separator, bool semicolon_starts_rows) {
  constexpr size_t kSampledLines = 200;
  TableSample sample{.separator = separator};
  std::string_view title;
  std::string_view comment;
  Cells cells;
  size_t seen = 0;
  for (std::string_view line; seen < kSampledLines && lines.next(line);) {
    if (is_list_remark(line) && !(semicolon_starts_rows && line.starts_with(';'))) {
      if (line.find_first_not_of(" \t,;|\"#") != std::string_view::npos) comment = line;
      continue;
    }
    ++seen;
    // What follows the entry of a plain list is a comment, whatever it holds.
    const std::string_view bare = before_comment(line, separator == ';' ? "#" : "#;");
    if (parse_entry(bare)) {
      cells = {bare};
    } else {
      split_cells(line, separator, cells);
    }
    bool has_address = false;
    for (size_t column = 0; column < cells.size(); ++column) {
      if (!parse_cell(cells[column])) continue;
      ++sample.addresses_in[column];
      has_address = true;
    }
    if (!has_address) {
      if (line.find_first_not_of(" \t,;|\"-=+:") != std::string_view::npos) title = line;
      sample.other_lines += sample.rows.empty() ? 0 : 1;
      continue;
    }
    if (sample.rows.empty()) {
      sample.first_line = lines.number();
      sample.headings = headings_from(title, comment, separator, cells.size());
    }
    sample.split_rows += cells.size() > 1 ? 1 : 0;
    sample.rows.push_back(cells);
  }
  return sample;
}

TableSample best_sample(const ListLines& lines) {
  TableSample best;
  for (const char separator : {'\t', ',', ';', '|', ' '}) {
    TableSample sample = sample_rows(lines, separator, false);
    if (std::pair(sample.rows.size(), sample.split_rows) > std::pair(best.rows.size(), best.split_rows))
      best = std::move(sample);
  }
  return best;
}

size_t find_column(const TableSample& sample, const std::string& wanted, const ListBuilder& list) {
  for (size_t column = 0; column < sample.headings.size(); ++column) {
    if (equals_ignoring_case(sample.headings[column], wanted)) return column;
  }
  if (const auto number = parse_number(wanted); number && *number > 0) return *number - 1;
  list.refuse(0, fmt::format("it has no column {}{}", quote_for_message(wanted),
                             sample.headings.empty() ? "; without headings, give its number"
                                                     : suggest(wanted, sample.headings)));
}

bool is_netmask(std::string_view cell) {
  const auto mask = parse_ipv4(cell);
  return mask && *mask >> 24 == 0xff && prefix_length(*mask, 32);
}

// How two columns make one entry, if the table shows it.
std::optional<Kind> pair_kind(const TableSample& sample, size_t left, size_t right) {
  if (sample.most_rows([&](const Cells& row) { return right < row.size() && is_netmask(row[right]); }))
    return Kind::WithMask;
  if (sample.is_headed(left, {"start", "first", "from", "begin", "low", "min"}) &&
      sample.is_headed(right, {"end", "last", "to", "stop", "high", "max"})) {
    return Kind::RangeEnds;
  }
  // Without headings, a length behind the two that spans just them tells the same.
  const TableShape ends{.kind = Kind::RangeEnds, .column = left, .second = right};
  const TableShape masked{.kind = Kind::WithMask, .column = left, .second = right + 1};
  const auto agrees = [&](const Cells& row) {
    return ends.entry_in(row) && ends.entry_in(row) == masked.entry_in(row);
  };
  return sample.most_rows(agrees) ? std::optional(Kind::RangeEnds) : std::nullopt;
}

std::optional<uint64_t> length_in(std::span<const std::string_view> row, size_t column) {
  return column < row.size() ? parse_length(before_comment(row[column], "#;")) : std::nullopt;
}

// Null for a prefix or a range, which needs no length.
std::optional<sets::AnyRange> lone_address_in(std::span<const std::string_view> row, size_t column) {
  if (column >= row.size() || row[column].find_first_of("/-") != std::string_view::npos) return std::nullopt;
  return parse_cell(row[column]);
}

enum class Lengths : uint8_t { No, Open, Inferred, Named };

Lengths judge_lengths(const TableSample& sample, size_t address, size_t column) {
  constexpr size_t kConvincingZeroBits = 8;
  LengthTally tally;
  for (const Cells& row : sample.rows) {
    const auto start = lone_address_in(row, address);
    if (const auto length = length_in(row, column); start && length) tally.count(*start, *length);
  }
  const LengthName name =
      column < sample.headings.size() ? judge_length_name(sample.headings[column]) : LengthName::Unknown;
  if (tally.pairs == 0 || name == LengthName::Other) return Lengths::No;
  if (name == LengthName::Certain && 2 * tally.in_range > tally.pairs) return Lengths::Named;
  if (name == LengthName::Likely && tally.in_range == tally.pairs)
    return tally.all_fit() ? Lengths::Inferred : Lengths::Open;
  const bool convincing = tally.all_fit() && tally.zero_bits >= kConvincingZeroBits;
  if (column != address + 1) return convincing ? Lengths::Open : Lengths::No;
  // A list may start with its /32s.
  if (tally.zero_bits == 0)
    return tally.all_fit() && tally.pairs == sample.rows.size() ? Lengths::Inferred : Lengths::No;
  if (convincing) return Lengths::Inferred;
  return 2 * tally.fitting >= tally.pairs ? Lengths::Open : Lengths::No;
}

// Makes the shape WithMask if some column holds the lengths of its addresses.
bool find_length_column(const TableSample& sample, TableShape& shape, const ListBuilder& list) {
  constexpr size_t kMostColumns = 64;
  Lengths best = Lengths::No;
  size_t second = 0;
  for (size_t column = 0; column < kMostColumns; ++column) {
    const auto reaches = [&](const Cells& row) { return column < row.size(); };
    if (column == shape.column || std::none_of(sample.rows.begin(), sample.rows.end(), reaches)) continue;
    if (const Lengths found = judge_lengths(sample, shape.column, column); found > best) {
      best = found;
      second = column;
    }
  }
  if (best == Lengths::No) return false;
  if (best == Lengths::Open) {
    list.refuse(sample.first_line,
                fmt::format("the column {0} may or may not hold prefix lengths; choose with `column` in the "
                            "rule file, or with --column: {1},{2} for prefixes, or {1} for single addresses",
                            sample.name_of(second), shape.column + 1, second + 1));
  }
  shape.kind = Kind::WithMask;
  shape.second = second;
  shape.lengths_inferred = best == Lengths::Inferred;
  return true;
}

// Such as "a, b, c". Two to a line could as well be a range, or a source and a destination.
bool is_heap_of_entries(const TableSample& sample) {
  const auto only_entries = [](const Cells& row) {
    return std::all_of(row.begin(), row.end(),
                       [](std::string_view cell) { return cell.empty() || parse_cell(cell); });
  };
  const auto is_pair = [](const Cells& row) { return row.size() == 2; };
  if (!sample.headings.empty() || !sample.most_rows(only_entries)) return false;
  if (!std::all_of(sample.rows.begin(), sample.rows.end(), is_pair)) return true;
  return sample.rows.size() == 1 &&
         std::any_of(sample.rows[0].begin(), sample.rows[0].end(),
                     [](std::string_view cell) { return cell.find('/') != std::string_view::npos; });
}

void choose_columns(const TableSample& sample, TableShape& shape, const ListBuilder& list) {
  const std::vector<size_t> columns = sample.address_columns();
  if (columns.empty()) return;
  shape.column = columns[0];
  if (columns.size() == 1) {
    // A sentence that holds an address is no table.
    const bool is_prose = sample.separator == ' ' && sample.rows.size() < 2 + sample.other_lines;
    if (find_length_column(sample, shape, list)) return;
    if (shape.column == 0
            ? sample.separator != ' ' && sample.split_rows == sample.rows.size() && !shape.headings.empty()
            : !is_prose) {
      shape.kind = Kind::Column;
    }
    return;
  }
  shape.second = columns[1];
  if (const auto kind = columns.size() == 2 ? pair_kind(sample, columns[0], columns[1]) : std::nullopt) {
    shape.kind = *kind;
  } else if (const auto turned =
                 columns.size() == 2 ? pair_kind(sample, columns[1], columns[0]) : std::nullopt) {
    shape.kind = *turned;
    std::swap(shape.column, shape.second);
  } else if (is_heap_of_entries(sample)) {
    shape.kind = Kind::AllCells;
  } else {
    list.refuse(sample.first_line,
                fmt::format("the columns {} and {} both hold addresses; choose one, or both as the ends of a "
                            "range, with `column` in the rule file, or with --column",
                            sample.name_of(columns[0]), sample.name_of(columns[1])));
  }
}

}  // namespace

std::optional<sets::AnyRange> parse_cell(std::string_view cell) {
  if (const auto range = parse_entry(cell)) return range;
  const size_t mark = cell.find('#');
  return mark == std::string_view::npos ? std::nullopt : parse_entry(cell.substr(0, mark));
}

std::optional<sets::AnyRange> TableShape::entry_in(std::span<const std::string_view> cells) const {
  if (column >= cells.size()) return std::nullopt;
  if (kind == Kind::Column) return parse_cell(cells[column]);
  if (lengths_inferred) {
    const auto start = lone_address_in(cells, column);
    const auto length = length_in(cells, second);
    if (!start || !length) return parse_cell(cells[column]);
    if (!fits_length(*start, *length)) return std::nullopt;
    return widen_to(*start, static_cast<unsigned>(*length));
  }
  if (second >= cells.size()) return std::nullopt;
  std::string joined(cells[column]);
  if (!cells[second].starts_with('/')) joined += kind == Kind::RangeEnds ? '-' : '/';
  return parse_cell(joined.append(cells[second]));
}

TableShape find_table_shape(ListLines lines, const ListOptions& options, const ListBuilder& list) {
  TableSample sample = best_sample(lines);
  bool semicolon_starts_rows = false;
  if (sample.rows.empty()) {
    TableSample indented = sample_rows(lines, ';', true);
    semicolon_starts_rows =
        indented.headings.size() > 2 && indented.headings.size() == indented.rows[0].size();
    if (semicolon_starts_rows) sample = std::move(indented);
  }
  TableShape shape{.separator = sample.separator,
                   .headings = sample.headings,
                   .semicolon_starts_rows = semicolon_starts_rows};
  if (options.columns.empty() || sample.rows.empty()) {
    choose_columns(sample, shape, list);
  } else {
    if (options.columns.size() > 2)
      list.refuse(0, "a table takes one column, or the two that hold a range's ends");
    shape.column = find_column(sample, options.columns.front(), list);
    shape.second = find_column(sample, options.columns.back(), list);
    const auto holds_end = [&](const Cells& row) {
      return shape.second < row.size() && parse_cell(row[shape.second]) && !is_netmask(row[shape.second]);
    };
    shape.kind = options.columns.size() == 1   ? Kind::Column
                 : sample.most_rows(holds_end) ? Kind::RangeEnds
                                               : Kind::WithMask;
  }
  return shape;
}

}  // namespace weir
