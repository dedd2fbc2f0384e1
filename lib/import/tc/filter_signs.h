// Signs of a filter in text that cannot be followed. A false alarm costs a refusal; a miss would lose a
// filter.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace weir::tc {

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

inline bool names_tc(std::string_view program) { return program == "tc" || program.ends_with("/tc"); }

// Cuts at blanks, quotes and the shell's punctuation.
std::vector<std::string_view> loose_words(std::string_view text);

// `filter add dev`, however abbreviated, or another command that changes filters.
bool holds_a_filter_command(std::string_view text);
// That, a kind of filter among a filter's keywords, or tc with a batch.
bool holds_a_filter(std::string_view text);
// A word that a filter could be put together from.
bool holds_part_of_a_filter(std::string_view text);

}  // namespace weir::tc
