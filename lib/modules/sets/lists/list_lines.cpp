#include "weir/modules/sets/lists/list_lines.h"
#include "weir/base/text.h"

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
    list_->refuse(number_,
                  fmt::format("the line is longer than the limit of {} MiB", kMaxListLineBytes >> 20));
  return true;
}

void ListLines::take_bare_prefixes() {
  ListBuilder& list = *list_;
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

bool ListLines::next_row(std::string_view& line) {
  while (next(line)) {
    if (!is_list_remark(line)) return true;
    read_remark(line);
  }
  return false;
}

// "Entries : 2 subnets" is FireHOL's, "END 2 entries" is abuse.ch's, and "DROP list" and "EOF" are
// Spamhaus's.
void ListLines::read_remark(std::string_view line) {
  Words words;
  split_words(line, " \t#;:,|\"", words);
  const auto word_is = [&](size_t at, std::string_view word) {
    return at < words.size() && equals_ignoring_case(words[at], word);
  };
  if ((word_is(0, "entries") && (word_is(2, "subnets") || word_is(2, "unique"))) ||
      (word_is(0, "end") && word_is(2, "entries")))
    list_->promise(parse_number(words[1]).value_or(0));
  if (word_is(0, "eof")) needs_end_mark_ = false;
  if (list_->entries() == 0 && line.starts_with(';') && line.find("DROP ") != std::string_view::npos &&
      contains_ignoring_case(line, "DROP list"))
    needs_end_mark_ = true;
}

void ListLines::reject(std::string_view line, std::string_view entry, std::string_view cause) {
  constexpr size_t kMostTitles = 10;
  suspect_markup(line, number_, *list_);
  look_for_failure(line);
  if (list_->rows() == 0 && list_->rejected() < kMostTitles && !holds_address(line))
    return list_->pass_over(number_, "found no address; if this is a title, put # before it");
  list_->reject(number_, entry, cause);
}

// A server's refusal often names the client's address.
void ListLines::look_for_failure(std::string_view line) {
  if (list_->entries() != 0 || failure_line_ != 0) return;
  Words words;
  split_words(line, " \t", words);
  const auto is_verb = [&](std::string_view verb) { return equals_ignoring_case(words[1], verb); };
  constexpr std::string_view kVerbs[] = {"is", "was", "has", "does", "may", "cannot", "you", "your"};
  if (tells_of_failure(line) ||
      (words.size() > 2 && parse_entry(words[0]) && std::ranges::any_of(kVerbs, is_verb)))
    failure_line_ = number_;
}

void ListLines::finish() {
  if (failure_line_ != 0 && list_->rows() - list_->faults() <= 1)
    list_->suspect(failure_line_, "this looks like an error page, not a list");
  if (needs_end_mark_) list_->suspect(0, "its closing `; EOF` is missing, so it is cut off");
}

bool is_list_remark(std::string_view line) {
  if (line.find_first_not_of(" \t,;|\"") == std::string_view::npos) return true;
  line = trim_blanks(line);
  if (line.starts_with('"')) line = trim_blanks(line.substr(1));  // a spreadsheet has made a cell of it
  return line.starts_with('#') || line.starts_with(';') || line.starts_with("//");
}

std::string_view before_comment(std::string_view line) {
  size_t end = std::min(line.find('#'), line.find("//"));
  if (const size_t mark = line.find(';'); mark < end) {
    // In "192.0.2.0;24" the semicolon parts two cells.
    const std::string_view next = line.substr(mark + 1, line.find_first_of(";#", mark + 1) - mark - 1);
    const bool after_blank = mark == 0 || line[mark - 1] == ' ' || line[mark - 1] == '\t';
    if (after_blank || !(parse_length(trim_blanks(next)) || parse_entry(next))) end = mark;
  }
  return trim_blanks(line.substr(0, end));
}

void split_words(std::string_view line, std::string_view separators, Words& words) {
  words.clear();
  for (size_t at = 0; (at = line.find_first_not_of(separators, at)) != std::string_view::npos;) {
    const bool quoted = line[at] == '"';
    const size_t start = at + (quoted ? 1 : 0);
    const size_t end = std::min(line.find_first_of(quoted ? "\"" : separators, start), line.size());
    words.push_back(line.substr(start, end - start));
    at = end + 1;
    // "a - b" and "a /24" are one entry.
    for (size_t parts = 2; parts <= std::min<size_t>(words.size(), 3); ++parts) {
      const std::string_view first = words[words.size() - parts];
      const std::string_view second = words[words.size() - parts + 1];
      if (!second.starts_with('-') && !second.starts_with('/') && !first.ends_with('-')) continue;
      const std::string_view whole(first.data(), line.data() + end);
      if (!parse_entry(whole)) continue;
      words.resize(words.size() - parts + 1);
      words.back() = whole;
      break;
    }
  }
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
