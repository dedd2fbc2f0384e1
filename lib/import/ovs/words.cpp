#include "weir/import/ovs/words.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "weir/base/text.h"

namespace weir::ovs {
namespace {

// Where the first of `ends` stands outside brackets and quotes.
size_t find_outside(Text text, std::string_view ends) {
  size_t depth = 0;
  bool in_quotes = false;
  for (size_t i = 0; i < text.chars.size(); ++i) {
    const char c = text.chars[i];
    if (c == '"') in_quotes = !in_quotes;
    if (in_quotes) continue;
    if (depth == 0 && ends.find(c) != std::string_view::npos) return i;
    if (c == '(') ++depth;
    if (c == ')' && depth-- == 0) text.part(i).fail("this bracket closes nothing");
  }
  if (in_quotes || depth != 0) text.fail(in_quotes ? "a quote is not closed" : "a bracket is not closed");
  return text.chars.size();
}

}  // namespace

Text Text::part(size_t start, size_t size) const {
  start = std::min(start, chars.size());
  return {chars.substr(start, size), {at.line, at.column + static_cast<uint32_t>(start)}};
}

bool Text::is(std::string_view word) const {
  return chars.size() == word.size() && equals_ignoring_case(chars, word);
}

bool Text::is_among(std::initializer_list<std::string_view> words) const {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) { return is(word); });
}

uint64_t Text::number(uint64_t highest) const {
  const bool is_hex = part(0, 2).is("0x");
  const char* const end = chars.data() + chars.size();
  uint64_t value = 0;
  const auto [stop, error] = std::from_chars(chars.data() + (is_hex ? 2 : 0), end, value,
                                             is_hex                   ? 16
                                             : chars.starts_with('0') ? 8
                                                                      : 10);
  if (error != std::errc() || stop != end || value > highest)
    fail(fmt::format("{} is not a number from 0 to {}", quoted(), highest));
  return value;
}

std::string Text::quoted() const { return quote_for_message(chars); }

void Text::fail(const std::string& message) const { throw InputError(message, at); }

bool take_word(Text& rest, Word& word) {
  rest = rest.part(rest.chars.find_first_not_of(", \t"));
  if (rest.chars.empty()) return false;
  const size_t key_size = find_outside(rest, ", \t:=(");
  word = {rest.part(0, key_size), rest.part(key_size, 0)};
  const std::string_view sign = rest.part(key_size, 1).chars;
  rest = rest.part(key_size + 1);
  if (sign != ":" && sign != "=" && sign != "(") return true;
  const size_t size = find_outside(rest, sign == "(" ? ")" : ", \t");
  if (sign == "(" && size == rest.chars.size()) word.key.fail("a bracket is not closed");
  word.value = rest.part(0, size);
  rest = rest.part(size + 1);
  return true;
}

std::vector<Word> split_words(Text text) {
  std::vector<Word> words;
  for (Word word; take_word(text, word);) words.push_back(word);
  return words;
}

std::pair<Text, Text> cut(Text text, std::string_view mark) {
  const size_t at = std::min(text.chars.find(mark), text.chars.size());
  return {text.part(0, at), text.part(at + mark.size())};
}

}  // namespace weir::ovs
