#include "weir/modules/sets/lists/csv_rows.h"

#include <new>
#include <utility>

#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_lines.h"

namespace weir {

CsvRows::CsvRows(char separator) {
  csv_init(&parser_, CSV_REPALL_NL);
  csv_set_delim(&parser_, separator);
  csv_set_blk_size(&parser_, 64 << 10);
}

bool CsvRows::add_line(std::string_view line) {
  if (csv_get_delim(&parser_) == ' ') {
    Words words;
    split_words(line, " \t", words);
    cells_.assign(words.begin(), words.end());
    return true;
  }
  if (std::exchange(complete_, false)) cells_.clear();
  const auto end_cell = [](void* text, size_t size, void* self) {
    static_cast<CsvRows*>(self)->cells_.emplace_back(trim_blanks({static_cast<char*>(text), size}));
  };
  const auto end_row = [](int, void* self) { static_cast<CsvRows*>(self)->complete_ = true; };
  for (const std::string_view part : {line, std::string_view("\n")}) {
    if (csv_parse(&parser_, part.data(), part.size(), end_cell, end_row, this) != part.size())
      throw std::bad_alloc();
  }
  return complete_;
}

Cells cells_of(std::string_view line, char separator) {
  CsvRows rows(separator);
  if (!rows.add_line(line)) rows.add_line("\"");
  return rows.cells();
}

}  // namespace weir
