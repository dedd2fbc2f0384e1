// What the readers of line-based lists share.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "weir/modules/sets/lists/address_list.h"

namespace weir {

// Walks a text whose lines end in LF, CRLF or CR, and watches for the signs of a failed download. A copy can
// look ahead with next(). Belongs to one thread.
class ListLines {
 public:
  ListLines(std::string_view text, ListBuilder& list) : rest_(text), list_(&list) {}

  // Without its line break. False at the end.
  bool next(std::string_view& line);
  // The same, but past blank lines and comments, which it gives to read_remark.
  bool next_row(std::string_view& line);
  uint32_t number() const { return number_; }  // of the last one given
  std::string_view rest() const { return rest_; }

  // Takes every line from here on that is just an IPv4 address or prefix, several times as fast as next and
  // parse_entry would.
  void take_bare_prefixes();

  // Feeds say in comments how long they are, or mark their end.
  void read_remark(std::string_view line);
  // For the last line given, of which `entry` is the part that should have been one.
  void reject(std::string_view line, std::string_view entry, std::string_view cause = {});
  // Call it before a line with other text in it is taken.
  void look_for_failure(std::string_view line);
  void finish();

 private:
  std::string_view rest_;
  ListBuilder* list_;
  uint32_t number_ = 0;
  uint32_t failure_line_ = 0;
  bool needs_end_mark_ = false;
};

// Blank, nothing but separators, or a comment.
bool is_list_remark(std::string_view line);
// The line up to a comment, which starts with #, ; or //.
std::string_view before_comment(std::string_view line);

using Words = std::vector<std::string_view>;
// Splits at runs of `separators`, but not within double quotes, which are left out, or within an entry.
void split_words(std::string_view line, std::string_view separators, Words& words);

bool contains_ignoring_case(std::string_view text, std::string_view part);

// Whether the text has words that servers refuse with.
bool tells_of_failure(std::string_view text);
// For a line that is no entry: suspects the list if a web page begins there.
void suspect_markup(std::string_view line, uint32_t number, ListBuilder& list);

}  // namespace weir
