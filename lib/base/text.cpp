#include "weir/base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <vector>

namespace weir {
namespace {

char lower_case(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (lower_case(letter) == lower_case(to[i - 1]) ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

void append_escaped(std::string& out, std::string_view text, std::string_view backslashed) {
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    if (point.size == 0 || !is_printable(point.value)) {
      out += fmt::format("\\u{:04x}", point.size == 0 ? 0xfffdU : point.value);
    } else {
      if (backslashed.find(text[0]) != std::string_view::npos) out += '\\';
      out += text.substr(0, point.size);
    }
    text.remove_prefix(std::max<size_t>(point.size, 1));
  }
}

}  // namespace

bool equals_ignoring_case(std::string_view left, std::string_view right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](char a, char b) { return lower_case(a) == lower_case(b); });
}

std::optional<uint64_t> parse_number(std::string_view text) {
  const bool hex = text.size() > 2 && text[0] == '0' && lower_case(text[1]) == 'x';
  if (hex) text.remove_prefix(2);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, hex ? 16 : 10);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string suggest(std::string_view word, std::span<const std::string_view> choices) {
  constexpr size_t kMostListed = 32;
  constexpr size_t kLongestCompared = 64;
  std::string_view nearest;
  size_t least = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string_view choice : choices) {
    const size_t distance = edit_distance(word.substr(0, kLongestCompared), choice);
    if (distance < least && distance < choice.size()) {
      least = distance;
      nearest = choice;
    }
  }
  if (!nearest.empty()) return fmt::format("; did you mean {}?", quote_for_message(nearest));
  if (choices.empty()) return "; none is defined";
  const auto listed = choices.first(std::min(choices.size(), kMostListed));
  return fmt::format("; expected one of: {}{}", fmt::join(listed, ", "),
                     listed.size() < choices.size() ? ", ..." : "");
}

bool is_printable(uint32_t point) {
  if (point < 0xa0) return point >= ' ' && point <= '~';
  const bool no_character = (point >= 0xfdd0 && point <= 0xfdef) || (point >= 0xfffd && point <= 0xffff);
  return !no_character && point != 0x2028 && point != 0x2029 && point != 0xfeff;
}

std::string printable(std::string_view text) {
  std::string out;
  append_escaped(out, text, "");
  return out;
}

std::string quote_for_message(std::string_view text) {
  constexpr size_t kLongest = 80;
  std::string out = "'";
  append_escaped(out, text.substr(0, kLongest), "");
  return out + (text.size() > kLongest ? "...'" : "'");
}

CodePoint first_code_point(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < size) return {};
  uint32_t value = lead & (0x7fU >> size);
  for (size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xc0) != 0x80) return {};
    value = value << 6 | (text[i] & 0x3f);
  }
  const bool overlong = value < (size == 4 ? 0x10000U : size == 3 ? 0x800U : 0x80U);
  if (overlong || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff)) return {};
  return {value, size};
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t size = first_code_point(text).size;
    if (size == 0) return false;
    text.remove_prefix(size);
  }
  return true;
}

std::string as_utf8(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t size = first_code_point(text).size;
    out += size == 0 ? "\ufffd" : text.substr(0, size);
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return out;
}

std::string yaml_quoted(std::string_view text) {
  std::string out = "\"";
  append_escaped(out, text, "\"\\");
  return out + '"';
}

std::string yaml_value(std::string_view text) {
  const auto is_word_start = [](char c) {
    return (lower_case(c) >= 'a' && lower_case(c) <= 'z') || (c >= '0' && c <= '9') || c == '_';
  };
  const auto is_word_part = [&](char c) { return is_word_start(c) || c == '-' || c == '.' || c == '/'; };
  const bool plain = !text.empty() && is_word_start(text[0]) && std::ranges::all_of(text, is_word_part) &&
                     !equals_ignoring_case(text, "null");
  return plain ? std::string(text) : yaml_quoted(text);
}

// weir reads every scalar as text, but other readers of YAML take some for switches, numbers or dates.
std::string yaml_scalar(std::string_view text) {
  constexpr std::string_view kSwitches[] = {"true", "false", "yes", "no", "on", "off"};
  const auto is_it = [&](std::string_view word) { return equals_ignoring_case(text, word); };
  const bool is_numeric = !text.empty() && text[0] >= '0' && text[0] <= '9' &&
                          std::ranges::count(text, '.') <= 1 &&
                          text.find_first_not_of("0123456789abcdefABCDEFxo_.-") == std::string_view::npos;
  return is_numeric || std::ranges::any_of(kSwitches, is_it) ? yaml_quoted(text) : yaml_value(text);
}

}  // namespace weir
