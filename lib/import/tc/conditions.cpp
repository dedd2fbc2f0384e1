#include "weir/import/tc/conditions.h"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>

#include "weir/import/tc/filter_signs.h"

namespace weir::tc {
namespace {

// `[[` reads a leading zero as octal, and `[` does not.
std::optional<int64_t> plain_integer(const std::string& text) {
  int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return std::to_string(value) == text ? std::optional(value) : std::nullopt;
}

std::optional<bool> compare(const std::string& left, std::string_view how, const std::string& right) {
  // In `[[`, the right side may be a pattern.
  if (is_among(how, {"=", "==", "!="}) && right.find_first_of("*?[(") == std::string::npos)
    return (left == right) == (how != "!=");
  const std::optional<int64_t> a = plain_integer(left);
  const std::optional<int64_t> b = plain_integer(right);
  if (!a || !b || !is_among(how, {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"})) return std::nullopt;
  return *a == *b  ? is_among(how, {"-eq", "-le", "-ge"})
         : *a < *b ? is_among(how, {"-ne", "-lt", "-le"})
                   : is_among(how, {"-ne", "-gt", "-ge"});
}

}  // namespace

std::optional<bool> outcome_of_test(std::span<const Word> words) {
  if (words.size() < 3 || !std::ranges::all_of(words, &Word::known)) return std::nullopt;
  const std::string& program = words[0].text;
  const bool is_closed =
      (program == "[" && words.back().text == "]") || (program == "[[" && words.back().text == "]]");
  if (!is_closed && program != "test") return std::nullopt;
  words = words.subspan(1, words.size() - (is_closed ? 2 : 1));
  if (words.size() == 2 && is_among(words[0].text, {"-z", "-n"}))
    return words[1].text.empty() == (words[0].text == "-z");
  return words.size() == 3 ? compare(words[0].text, words[1].text, words[2].text) : std::nullopt;
}

std::optional<bool> pattern_takes(std::string_view pattern, const std::string& subject) {
  if (pattern.find_first_of("$`~\\") != std::string_view::npos) return std::nullopt;
  if (pattern.find_first_of("'\"") == std::string_view::npos)
    return fnmatch(std::string(pattern).c_str(), subject.c_str(), 0) == 0;
  if (pattern.find_first_of("*?[") != std::string_view::npos) return std::nullopt;
  return expand_value(pattern, {}) == subject;
}

bool reads_only_arguments(std::span<const RawWord> words) {
  return std::ranges::all_of(words, [](const RawWord& word) {
    const std::string_view text = word.text;
    if (text.find('`') != std::string_view::npos) return false;
    for (size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$', at + 1)) {
      if (text.find_first_of("#123456789", at) != at + (text.substr(at).starts_with("${") ? 2 : 1))
        return false;
    }
    return true;
  });
}

}  // namespace weir::tc
