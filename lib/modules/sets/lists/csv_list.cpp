// Tables. The first row with an address, and the heading above it, say where the entries are.
#include <fmt/core.h>

#include <utility>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/csv_rows.h"
#include "weir/modules/sets/lists/formats.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/number_column.h"

namespace weir {
namespace {

std::string_view without_comment(std::string_view cell) {
  return trim_blanks(cell.substr(0, cell.find('#')));
}
bool is_entry_cell(std::string_view cell) { return parse_entry(without_comment(cell)).has_value(); }
bool is_decimal_cell(std::string_view cell) { return parse_decimal_range(cell, cell).has_value(); }
bool starts_with_digit(std::string_view cell) { return !cell.empty() && cell[0] >= '0' && cell[0] <= '9'; }

struct TableStart {
  char separator;
  std::string_view text;  // of the first row
  uint32_t line;
  Cells row;
  Cells headings;             // empty if it has none
  uint32_t heading_line = 0;  // 0 too if the heading is a comment
};

// The lines above a row that may be its heading.
struct Preamble {
  std::string_view title;
  uint32_t title_line = 0;
  std::string_view comment;

  // Words prove little, so a comment, or a title split at blanks, must have as many cells as the row.
  void head(TableStart& table) const {
    Cells cells = cells_of(title, table.separator);
    const bool fits = table.separator == ' ' ? cells.size() == table.row.size() : cells.size() > 1;
    if (fits && !holds_address(title) && std::ranges::none_of(cells, starts_with_digit)) {
      table.headings = std::move(cells);
      table.heading_line = title_line;
      return;
    }
    cells =
        cells_of(comment.substr(std::min(comment.find_first_not_of("#; "), comment.size())), table.separator);
    if (cells.size() == table.row.size() && !holds_address(comment)) table.headings = std::move(cells);
  }
};

// Unless the table is `declared`, a sentence that holds an address is no row of one.
std::optional<TableStart> find_table_start(ListLines lines, bool (*is_value)(std::string_view),
                                           bool declared) {
  constexpr unsigned kMostLines = 200;
  Preamble above;
  unsigned seen = 0;
  for (std::string_view line; seen < kMostLines && lines.next(line);) {
    const bool has_letters = std::ranges::any_of(line, [](unsigned char c) { return std::isalpha(c) != 0; });
    if (is_list_remark(line)) {
      if (has_letters) above.comment = line;
      continue;
    }
    ++seen;
    const std::string_view bare = before_comment(line);
    const bool is_plain = !declared && parse_entry(bare) && above.title.find(';') == std::string_view::npos;
    for (const char separator : {'\t', ',', ';', '|', ' '}) {
      TableStart table{separator, line, lines.number(),
                       cells_of(is_plain || separator == ' ' ? bare : line, separator)};
      const auto value = std::ranges::find_if(table.row, is_value);
      if (value == table.row.end()) continue;
      above.head(table);
      if (separator != ' ' && table.row.size() == 1 && !(declared && table.heading_line != 0)) continue;
      if (separator != ' ' || declared || table.heading_line != 0 ||
          std::all_of(table.row.begin(), value, starts_with_digit))
        return table;
    }
    if (has_letters) above = {line, lines.number()};
  }
  return std::nullopt;
}

class CsvReader {
 public:
  CsvReader(const ListInput& input, TableStart table, bool decimal, ListBuilder& list)
      : options_(input.options),
        table_(std::move(table)),
        decimal_(decimal),
        lines_(input.text, list),
        list_(list) {
    for (const RowFilter& filter : options_.where) filtered_.push_back(find_column(filter.column));
    options_.columns.empty() ? find_columns() : take_named_columns();
  }

  void read() {
    CsvRows rows(table_.separator);
    for (std::string_view line; lines_.next(line);) {
      if (is_list_remark(line) && !has_empty_first_cell(line)) {
        lines_.read_remark(line);
      } else if (lines_.number() >= table_.line || (line.starts_with(';') && holds_address(line))) {
        const uint32_t number = lines_.number();
        if (read_cells(line, rows)) read_row(line, number, rows.cells());
      } else if (lines_.number() != table_.heading_line) {
        lines_.reject(line, line);
      }
    }
    for (size_t i = 0; i < numbers_.size(); ++i)
      numbers_[i].require_clear(name_of(address_), name_of(i), list_);
    lines_.finish();
  }

 private:
  std::string name_of(size_t column) const {
    return column < table_.headings.size() ? table_.headings[column] : std::to_string(column + 1);
  }
  ColumnName kind_of(size_t column) const { return judge_column_name(name_of(column)); }

  size_t find_column(const std::string& name) const {
    const Words headings(table_.headings.begin(), table_.headings.end());
    const auto is_it = [&](std::string_view heading) { return equals_ignoring_case(heading, name); };
    if (std::ranges::count_if(headings, is_it) > 1)
      list_.refuse(0, fmt::format("several columns are headed {}; give its number", quote_for_message(name)));
    if (const auto found = std::ranges::find_if(headings, is_it); found != headings.end())
      return found - headings.begin();
    if (const auto number = parse_number(name); number && *number > 0) return *number - 1;
    list_.refuse(0, fmt::format("it has no column {}{}", quote_for_message(name),
                                headings.empty() ? "; without headings, give its number"
                                                 : printable(suggest(name, headings))));
  }

  void take_named_columns() {
    if (options_.columns.size() > 2)
      list_.refuse(0, "`column` takes the address's column, and perhaps that of its length or last address");
    address_ = find_column(options_.columns[0]);
    if (options_.columns.size() == 1) return;
    second_ = find_column(options_.columns[1]);
    const std::string_view sample = *second_ < table_.row.size() ? without_comment(table_.row[*second_]) : "";
    has_ends_ = kind_of(*second_) == ColumnName::Last || (holds_address(sample) && !is_netmask(sample));
  }

  void find_columns() {
    constexpr size_t kJudgedColumns = 64;
    const Cells& row = table_.row;
    std::vector<size_t> found;
    for (size_t i = 0; i < row.size(); ++i) {
      if (is_entry_cell(row[i]) && (!is_netmask(row[i]) || kind_of(i) == ColumnName::Last))
        found.push_back(i);
    }
    address_ = found.empty() ? std::ranges::find_if(row, is_entry_cell) - row.begin() : found[0];
    if (found.size() == 2 && are_ends(found[1], found[0])) std::swap(found[0], found[1]);
    if (found.size() == 2 && are_ends(found[0], found[1])) {
      address_ = found[0];
      second_ = found[1];
      has_ends_ = true;
      return;
    }
    for (size_t i = 0; i < std::max(row.size(), table_.headings.size()) && !second_; ++i) {
      const std::string_view cell = i < row.size() ? std::string_view(row[i]) : "";
      if (i != address_ && (is_netmask(cell) || (kind_of(i) == ColumnName::Length && !is_entry_cell(cell))))
        second_ = i;
    }
    for (size_t i = 0; i < kJudgedColumns && !second_; ++i)
      numbers_.emplace_back(kind_of(i), i == address_ + 1);
  }

  // By their headings, or by a length behind them that spans just the two.
  bool are_ends(size_t first, size_t last) const {
    if (kind_of(first) == ColumnName::First && kind_of(last) == ColumnName::Last) return true;
    const Cells& row = table_.row;
    const auto range = join_range(row[first], row[last]);
    return range && last == first + 1 && last + 1 < row.size() &&
           range == join_prefix(row[first], row[last + 1]);
  }

  // Such a row starts as a comment does.
  bool has_empty_first_cell(std::string_view line) const {
    return table_.separator == ';' && address_ != 0 && line.starts_with(';') && !line.starts_with("; ") &&
           holds_address(line) && cells_of(line, ';').size() == table_.row.size();
  }

  // A quoted cell may hold line breaks. But a stray quote looks the same, and would hide the rows behind it.
  bool read_cells(std::string_view line, CsvRows& rows) {
    const uint32_t first = lines_.number();
    bool has_address = holds_address(line.find('"') == std::string_view::npos ? "" : line);
    while (!rows.add_line(line)) {
      if (!lines_.next(line)) {
        list_.suspect(first, "a quote is left open, so the file is cut off or damaged");
        list_.reject(first, {}, "a quote is left open");
        return false;
      }
      if (holds_address(line) && std::exchange(has_address, true))
        list_.reject(lines_.number(), {}, fmt::format("it is within a quoted cell of line {}", first));
    }
    return true;
  }

  void read_row(std::string_view line, uint32_t number, const Cells& cells) {
    const auto cell = [&](size_t column) {
      return column < cells.size() ? std::string_view(cells[column]) : "";
    };
    if (cells == table_.headings) return;  // files have been joined
    for (size_t i = 0; i < filtered_.size(); ++i) {
      if (filtered_[i] >= cells.size())
        return lines_.reject(line, {}, "the row lacks a column that `where` names");
      if (!admits(options_.where[i], cells[filtered_[i]])) return list_.skip();
    }
    const std::string_view address = without_comment(cell(address_));
    const std::string_view second = second_ ? without_comment(cell(*second_)) : address;
    std::optional<sets::AnyRange> range = decimal_    ? parse_decimal_range(address, second)
                                          : has_ends_ ? join_range(address, second)
                                          : second_   ? join_prefix(address, second)
                                                      : parse_entry(address);
    if (!range && !has_ends_ && !parse_length(second) && !parse_single_address(address))
      range = parse_entry(address);
    if (!range && parse_entry(address))
      return lines_.reject(line, second, "the address lacks a length, netmask or last address that fits it");
    if (!range) return lines_.reject(line, address);
    if (options_.columns.empty()) require_one_address(cells, number);
    if (address.find('/') == std::string_view::npos) {
      for (size_t i = 0; i < std::min(cells.size(), numbers_.size()); ++i) {
        if (i != address_) numbers_[i].read(without_comment(cells[i]), *range);
      }
    }
    if (table_.headings.empty()) lines_.look_for_failure(line);
    list_.add(*range, number);
  }

  void require_one_address(const Cells& cells, uint32_t line) const {
    for (size_t i = 0; i < cells.size(); ++i) {
      if (i == address_ || i == second_ || cells[i] == cells[address_] || !is_entry_cell(cells[i])) continue;
      if (second_ && is_netmask(cells[i])) continue;
      list_.refuse(line,
                   fmt::format("the columns {} and {} both hold addresses; choose one, or both as the ends "
                               "of a range, with `column` (--column)",
                               quote_for_message(name_of(address_)), quote_for_message(name_of(i))));
    }
  }

  const ListOptions& options_;
  const TableStart table_;
  const bool decimal_;
  ListLines lines_;
  ListBuilder& list_;
  size_t address_ = 0;
  std::optional<size_t> second_;       // the column of its length or last address
  bool has_ends_ = false;              // it is the latter
  std::vector<size_t> filtered_;       // the column of each of options_.where
  std::vector<NumberColumn> numbers_;  // by column; empty where the entry's columns are known
};

// It is an empty table if its only line is a heading with the named column.
void read_without_rows(const ListInput& input, ListBuilder& list) {
  ListLines lines(input.text, list);
  const std::vector<std::string>& columns = input.options.columns;
  Words words;
  for (std::string_view line; lines.next_row(line);) {
    split_words(line, " \t,;|", words);
    if (columns.empty() || parse_number(columns[0]) || std::ranges::count(words, columns[0]) == 0)
      lines.reject(line, line);
  }
  if (list.rejected() != 0) list.refuse_as_unreadable();
}

}  // namespace

bool is_table(std::string_view text, ListBuilder& list) {
  const std::optional<TableStart> table = find_table_start({text, list}, is_entry_cell, false);
  if (!table || table->row.size() == 1) return false;
  const auto entries = static_cast<size_t>(std::ranges::count_if(table->row, is_entry_cell));
  const auto filled = table->row.size() - std::ranges::count(table->row, "");
  if (table->headings.empty() && entries > 2 && entries == filled &&
      std::ranges::none_of(table->row, is_netmask))
    return false;
  if (entries > 1 || !is_entry_cell(table->row[0])) return true;
  if (table->separator != ' ')
    return !table->headings.empty() || table->text.find('"') != std::string_view::npos;
  return std::ranges::any_of(table->headings, [](const std::string& heading) {
    return judge_column_name(heading) != ColumnName::Unknown;
  });
}

void read_csv_list(const ListInput& input, ListBuilder& list) {
  const ListOptions& options = input.options;
  const bool declared =
      options.format == ListFormat::Csv || !options.columns.empty() || !options.where.empty();
  std::optional<TableStart> table = find_table_start({input.text, list}, is_entry_cell, declared);
  // Any number could be an address, so only those in a named column of a table without others are taken so.
  const bool decimal = !table && !options.columns.empty();
  if (decimal) table = find_table_start({input.text, list}, is_decimal_cell, true);
  if (!table) return read_without_rows(input, list);
  CsvReader(input, std::move(*table), decimal, list).read();
}

}  // namespace weir
