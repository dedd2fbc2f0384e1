#pragma once

#include <string>
#include <vector>

namespace weir {

// Columns of text for a terminal.
class Table {
 public:
  // The first `left_columns` are aligned left, and the others, which hold numbers, right.
  Table(std::vector<std::string> headings, size_t left_columns) : left_columns_(left_columns) {
    add(std::move(headings));
  }

  void add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }

  // Ends with a newline.
  std::string text() const;

 private:
  std::vector<std::vector<std::string>> rows_;
  size_t left_columns_;
};

}  // namespace weir
