// Plain lists and tables.
#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_table.h"

namespace weir {
namespace {

// Whether what follows an address goes on as a sentence about it, and not as a label.
bool is_predicate(std::string_view word) {
  for (const std::string_view verb : {"is", "was", "has", "does", "may", "cannot", "you", "your"}) {
    if (equals_ignoring_case(word, verb)) return true;
  }
  return false;
}

class RowListReader {
 public:
  RowListReader(std::string_view text, const ListOptions& options, ListBuilder& list)
      : lines_(text, list), shape_(find_table_shape(lines_, options, list)), list_(list) {
    if (shape_.kind == Kind::Lines) list.expect(text.size() / sizeof "10.0.10.1");
  }

  std::string_view read() {
    for (std::string_view line;;) {
      if (shape_.kind == Kind::Lines) lines_.take_bare_prefixes(list_);
      if (!lines_.next(line)) break;
      if (!is_list_remark(line) || (shape_.semicolon_starts_rows && is_indented_row(line))) {
        shape_.kind == Kind::Lines ? read_line(line) : read_row(line);
      } else {
        read_remark(line);
      }
    }
    judge();
    return shape_.kind == Kind::Lines || shape_.kind == Kind::AllCells ? "text" : "table";
  }

 private:
  using Kind = TableShape::Kind;

  static bool is_indented_row(std::string_view line) {
    return line.starts_with(';') && !is_list_remark(line.substr(1));
  }

  // Feeds say in comments how long they are, or mark their end.
  void read_remark(std::string_view line) {
    split_cells(line.substr(std::min(line.find_first_not_of("#;\" \t"), line.size())), ' ', cells_);
    std::erase(cells_, ":");
    const auto word_is = [&](size_t at, std::string_view word) {
      return at < cells_.size() &&
             equals_ignoring_case(cells_[at].substr(0, cells_[at].find_first_of(":,;|\"")), word);
    };
    const bool counts = (word_is(0, "entries") && (word_is(2, "subnets") || word_is(2, "unique"))) ||
                        (word_is(0, "end") && word_is(2, "entries"));
    if (counts) promised_ = std::max(promised_, parse_number(cells_[1]).value_or(0));
    if (word_is(0, "eof")) needs_end_mark_ = false;
    if (list_.entries() == 0 && line.starts_with(';') && line.find("DROP ") != std::string_view::npos &&
        contains_ignoring_case(line, "DROP list"))
      needs_end_mark_ = true;
  }

  void read_line(std::string_view line) {
    const std::string_view bare = before_comment(line, "#;");
    if (const auto range = parse_entry(bare)) return list_.add(*range, lines_.number());
    // The P2P format, "label:first-last".
    if (const size_t colon = line.rfind(':', line.rfind('-')); colon != std::string_view::npos) {
      const std::string_view tail = before_comment(line.substr(colon + 1), "#;,\"");
      const auto range = tail.find('-') != std::string_view::npos ? parse_entry(tail) : std::nullopt;
      if (range && !range->ipv6 && !resembles_address(line.substr(0, line.find_first_of(" \t"))))
        return list_.add(*range, lines_.number());
    }
    for (const char separator : {'\t', ',', '|', ';', ' '}) {
      split_cells(separator == ';' || line.starts_with('"') ? line : bare, separator, cells_);
      if (cells_.empty()) continue;
      if (const auto range = parse_entry(before_comment(cells_[0], "#;"))) return read_labelled(*range, bare);
    }
    reject(line, bare);
  }

  // Taking only the first of two addresses, or half of a bad range, would give a wrong set in silence.
  void read_labelled(const sets::AnyRange& range, std::string_view bare) {
    const auto is_entry = [](std::string_view cell) { return parse_entry(cell).has_value(); };
    if (std::any_of(cells_.begin() + 1, cells_.end(), is_entry))
      return list_.reject(lines_.number(), {},
                          "the line holds several addresses; write one a line, or a range as first-last");
    if (cells_.size() > 1 && (cells_[1].starts_with('-') || cells_[1].starts_with('/')) &&
        resembles_address(bare))
      return list_.reject(lines_.number(), bare);
    doubt_first_entry(bare);
    list_.add(range, lines_.number());
  }

  // A refusal often names the client's address.
  void doubt_first_entry(std::string_view line) {
    if (list_.entries() != 0 || failure_line_ != 0) return;
    if (tells_of_failure(line) || (cells_.size() > 2 && is_predicate(cells_[1])))
      failure_line_ = lines_.number();
  }

  void read_row(std::string_view line) {
    constexpr unsigned kMostLinesInRow = 100;
    const uint32_t number = lines_.number();
    // A quoted cell may hold line breaks.
    ListLines ahead = lines_;
    std::string_view row = line;
    for (std::string_view more; !split_cells(row, shape_.separator, cells_);) {
      if (ahead.number() - number == kMostLinesInRow || !ahead.next(more)) {
        if (lines_.rest().text.empty()) list_.suspect(number, "a quote is left open, so the file is cut off");
        return list_.reject(number, {}, "a quote is left open");
      }
      row = {line.data(), more.data() + more.size()};
    }
    lines_ = ahead;
    if (shape_.kind == Kind::AllCells) return read_cells(line);
    if (const auto range = shape_.entry_in(cells_)) {
      if (shape_.headings.empty()) doubt_first_entry(before_comment(line, "#"));
      return list_.add(*range, number);
    }
    if (shape_.kind == Kind::WithMask && shape_.column < cells_.size() && parse_cell(cells_[shape_.column])) {
      suspect_markup(line, number, list_);
      return list_.reject(number, {}, "the address lacks a length or netmask that fits it");
    }
    if (cells_ != shape_.headings) reject(line, shape_.column < cells_.size() ? cells_[shape_.column] : "");
  }

  void read_cells(std::string_view line) {
    for (const std::string_view cell : cells_) {
      if (const auto range = parse_cell(cell)) {
        list_.add(*range, lines_.number());
      } else if (!cell.empty() && !cell.starts_with('#')) {
        reject(line, cell);
      }
      if (cell.find('#') != std::string_view::npos) return;
    }
  }

  // Titles and headings come before the first entry, and are no mistakes.
  void reject(std::string_view line, std::string_view entry) {
    constexpr unsigned kMostTitles = 10;
    suspect_markup(line, lines_.number(), list_);
    if (list_.entries() == 0 && failure_line_ == 0 && tells_of_failure(line) && cells_ != shape_.headings)
      failure_line_ = lines_.number();
    const bool is_entry =
        resembles_address(entry) || resembles_address(line.substr(0, line.find_first_of(" \t,;")));
    if (list_.entries() == 0 && !is_entry && ++titles_ <= kMostTitles) return;
    list_.reject(lines_.number(), entry);
  }

  void judge() {
    if (failure_line_ != 0 && list_.entries() <= 1)
      list_.suspect(failure_line_, "this looks like an error page, not a list");
    if (titles_ != 0 && list_.entries() == 0)
      list_.suspect(0, "no line holds an address, so it looks like an error page or another kind of file");
    const size_t rows = list_.entries() + list_.rejected();
    if (rows < promised_)
      list_.suspect(
          0, fmt::format("it says that it has {} entries, but has {}, so it is cut off", promised_, rows));
    if (needs_end_mark_) list_.suspect(0, "its closing `; EOF` is missing, so it is cut off");
  }

  ListLines lines_;
  const TableShape shape_;
  ListBuilder& list_;
  std::vector<std::string_view> cells_;
  size_t titles_ = 0;
  uint32_t failure_line_ = 0;
  uint64_t promised_ = 0;
  bool needs_end_mark_ = false;
};

}  // namespace

std::string_view read_row_list(std::string_view text, const ListOptions& options, ListBuilder& list) {
  return RowListReader(text, options, list).read();
}

}  // namespace weir
