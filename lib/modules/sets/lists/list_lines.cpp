#include "weir/modules/sets/lists/list_lines.h"

#include <fmt/core.h>

#include "weir/modules/sets/lists/list_entry.h"

namespace weir {
namespace {

// Up to three digits. Above any valid value if there are none.
[[gnu::always_inline]] inline unsigned take_small_number(const char*& at) {
  const unsigned first = static_cast<unsigned char>(at[0]) - '0';
  const unsigned second = static_cast<unsigned char>(at[1]) - '0';
  const unsigned third = static_cast<unsigned char>(at[2]) - '0';
  // Lengths are as good as random, so this does without branches.
  const unsigned two = second < 10 ? 1 : 0;
  const unsigned three = two & (third < 10 ? 1 : 0);
  at += 1 + two + three;
  const unsigned value = first + two * (9 * first + second);
  return (value + three * (9 * value + third)) | (first < 10 ? 0 : 1024);
}

}  // namespace

bool ListLines::next(std::string_view& line) {
  if (rest_.empty()) return false;
  const size_t size =
      std::find_if(rest_.begin(), rest_.end(), [](char c) { return c == '\n' || c == '\r'; }) - rest_.begin();
  line = rest_.substr(0, size);
  rest_.remove_prefix(size);
  rest_.remove_prefix(rest_.starts_with("\r\r\n") ? 3
                      : rest_.starts_with("\r\n") ? 2
                      : rest_.empty()             ? 0
                                                  : 1);
  ++number_;
  if (size > kMaxListLineBytes)
    errors_->refuse(number_,
                    fmt::format("the line is longer than the limit of {} MiB", kMaxListLineBytes >> 20));
  return true;
}

void ListLines::take_bare_prefixes(ListBuilder& list) {
  constexpr size_t kLongest = 24;
  while (rest_.size() >= kLongest) {
    const char* at = rest_.data();
    uint32_t address = 0;
    for (unsigned part = 0; part < 4; ++part) {
      const unsigned octet = take_small_number(at);
      if (octet > 255 || (part < 3 && *at++ != '.')) return;
      address = address << 8 | octet;
    }
    const unsigned length = *at == '/' ? take_small_number(++at) : 32;
    if (*at == '\r') ++at;
    if (length > 32 || *at != '\n') return;
    const auto open = static_cast<uint32_t>(uint64_t{UINT32_MAX} >> length);
    list.add(sets::Range4{address & ~open, address | open}, ++number_);
    rest_.remove_prefix(at + 1 - rest_.data());
  }
}

bool is_list_remark(std::string_view line) {
  if (line.find_first_not_of(" \t,;|\"") == std::string_view::npos) return true;
  line = trim_blanks(line);
  if (line.starts_with('"')) line = trim_blanks(line.substr(1));  // a spreadsheet has made a cell of it
  return line.starts_with('#') || line.starts_with(';') || line.starts_with("//");
}

std::string_view before_comment(std::string_view line, std::string_view marks) {
  return trim_blanks(line.substr(0, std::min(line.find_first_of(marks), line.find("//"))));
}

bool split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  constexpr size_t kNone = std::string_view::npos;
  const auto is_break = [&](char c) { return c == separator || (separator == ' ' && c == '\t'); };
  cells.clear();
  for (size_t at = 0; at <= line.size();) {
    while (at < line.size() && (line[at] == ' ' || (line[at] == '\t' && separator != '\t'))) ++at;
    if (at == line.size() ? separator == ' ' : line[at] == '#' && separator == ' ') break;
    if (line.substr(at).starts_with("=\"")) ++at;  // keeps a spreadsheet from reading it as a number
    size_t close = kNone;
    if (at < line.size() && line[at] == '"') {
      close = line.find('"', at + 1);
      while (close != kNone && line.substr(close).starts_with("\"\"")) close = line.find('"', close + 2);
      if (close == kNone) return false;
    }
    const size_t end =
        std::find_if(line.begin() + (close == kNone ? at : close), line.end(), is_break) - line.begin();
    std::string_view cell =
        trim_blanks(close == kNone ? line.substr(at, end - at) : line.substr(at + 1, close - at - 1));
    if (cell.starts_with('\'')) cell = cell.substr(1, cell.size() - (cell.ends_with('\'') ? 2 : 1));
    cells.push_back(cell);
    at = end + 1;
  }
  return true;
}

bool contains_ignoring_case(std::string_view text, std::string_view part) {
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  return std::search(text.begin(), text.end(), part.begin(), part.end(), same) != text.end();
}

bool tells_of_failure(std::string_view text) {
  for (const std::string_view phrase : {"error", "denied", "forbidden", "unauthorized", "not authorized",
                                        "not allowed", "not found", "unavailable", "too many requests",
                                        "rate limit", "exceeded", "try again", "bad gateway", "timed out"}) {
    if (contains_ignoring_case(text, phrase)) return true;
  }
  return false;
}

void suspect_markup(std::string_view line, uint32_t number, ListBuilder& list) {
  line = trim_blanks(line);
  if ((line.starts_with('<') && line.ends_with('>')) || line.starts_with("HTTP/") ||
      contains_ignoring_case(line, "<html") || contains_ignoring_case(line, "<!doctype"))
    list.suspect(number, "a web page begins here, most likely an error page, so the list is cut off");
}

}  // namespace weir
