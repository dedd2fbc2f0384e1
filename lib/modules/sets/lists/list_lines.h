// What the readers of line-based lists share.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "weir/modules/sets/lists/address_list.h"
#include "weir/modules/sets/lists/set_spec.h"

namespace weir {

// Walks a text whose lines end in LF, CRLF or CR.
class ListLines {
 public:
  ListLines(std::string_view text, const ListBuilder& errors) : rest_(text), errors_(&errors) {}

  // Without its line break. False at the end.
  bool next(std::string_view& line);
  uint32_t number() const { return number_; }  // of the last one given

  struct Rest {
    std::string_view text;
    uint32_t line;  // the number of its first
  };
  Rest rest() const { return {rest_, number_ + 1}; }

  // Takes every line from here on that is just an IPv4 address or prefix, several times as fast as next and
  // parse_entry would.
  void take_bare_prefixes(ListBuilder& list);

 private:
  std::string_view rest_;
  const ListBuilder* errors_;
  uint32_t number_ = 0;
};

// Blank, nothing but separators, or a comment.
bool is_list_remark(std::string_view line);
// The line up to a comment that starts with one of `marks` or with //.
std::string_view before_comment(std::string_view line, std::string_view marks);

// Splits at `separator`, or at runs of blanks if it is a space. Cells lose their blanks and quotes.
// False if a quote is left open.
bool split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells);

bool contains_ignoring_case(std::string_view text, std::string_view part);

// Whether the text has words that servers refuse with.
bool tells_of_failure(std::string_view text);
// For a line that is no entry: suspects the list if a web page begins there.
void suspect_markup(std::string_view line, uint32_t number, ListBuilder& list);

// Each reads one shape. The first two return false, with nothing done, for text of another shape.
bool read_json_list(std::string_view text, const ListOptions& options, ListBuilder& list);
bool read_ipset_list(std::string_view text, std::string_view set_name, const ListOptions& options,
                     ListBuilder& list);
// Returns the format's name.
std::string_view read_row_list(std::string_view text, const ListOptions& options, ListBuilder& list);

}  // namespace weir
