#include "weir/import/tc/filter_signs.h"

#include "weir/import/tc/script.h"

namespace weir::tc {
namespace {

using LooseWords = std::vector<std::string_view>;

bool has_any(const LooseWords& words, std::initializer_list<std::string_view> wanted) {
  return std::find_first_of(words.begin(), words.end(), wanted.begin(), wanted.end()) != words.end();
}

bool has_a_kind(const LooseWords& words) { return has_any(words, {"u32", "flower", "matchall", "bytecode"}); }

bool has_an_edit(const LooseWords& words) {
  const auto edits = [](std::string_view object, std::string_view verb) {
    return abbreviates(object, "filter") && (abbreviates(verb, "add") || abbreviates(verb, "replace") ||
                                             abbreviates(verb, "change") || abbreviates(verb, "delete"));
  };
  return std::adjacent_find(words.begin(), words.end(), edits) != words.end();
}

}  // namespace

std::vector<std::string_view> loose_words(std::string_view text) {
  LooseWords words;
  while (!text.empty()) {
    const size_t end = std::min(text.size(), text.find_first_of(" \t\r\n'\"`\\;&|()<>="));
    if (end != 0) words.push_back(text.substr(0, end));
    text.remove_prefix(std::min(text.size(), end + 1));
  }
  return words;
}

bool holds_a_filter_command(std::string_view text) {
  const LooseWords words = loose_words(text);
  return has_an_edit(words) && has_any(words, {"dev", "block"});
}

bool holds_a_filter(std::string_view text) {
  const LooseWords words = loose_words(text);
  const auto is_batch = [](std::string_view word) { return is_among(word, {"-b", "-batch", "--batch"}); };
  return (has_an_edit(words) && has_any(words, {"dev", "block"})) ||
         (has_a_kind(words) && has_any(words, {"dev", "block", "match", "action"})) ||
         std::any_of(std::find_if(words.begin(), words.end(), names_tc), words.end(), is_batch);
}

bool holds_part_of_a_filter(std::string_view text) {
  const LooseWords words = loose_words(text);
  return has_a_kind(words) || has_an_edit(words) || has_any(words, {"filter", "-batch"}) ||
         holds_a_filter(text);
}

}  // namespace weir::tc
