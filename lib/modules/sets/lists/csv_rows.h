#pragma once

#include <csv.h>

#include <string>
#include <string_view>
#include <vector>

namespace weir {

using Cells = std::vector<std::string>;

// Splits lines into cells with libcsv, or at runs of blanks if the separator is a space. Belongs to one
// thread.
class CsvRows {
 public:
  explicit CsvRows(char separator);
  ~CsvRows() { csv_free(&parser_); }
  CsvRows(const CsvRows&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;

  // False if the line ends within quotes, so that the row goes on in the next.
  bool add_line(std::string_view line);
  const Cells& cells() const { return cells_; }

 private:
  csv_parser parser_{};
  Cells cells_;
  bool complete_ = true;
};

// Of one line by itself. A quote that is left open ends with it.
Cells cells_of(std::string_view line, char separator);

}  // namespace weir
