// JSON, as one document or one a line. Every string value that is an address is an entry. It is scanned here
// because each entry needs its line, which JSON libraries do not give.
#include <fmt/core.h>

#include <set>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_length.h"
#include "weir/modules/sets/lists/list_lines.h"

namespace weir {
namespace {

class JsonListScanner {
 public:
  JsonListScanner(const ListOptions& options, ListBuilder& list) : options_(options), list_(list) {}

  void scan(ListLines::Rest start) {
    text_ = start.text;
    line_ = start.line;
    while (at_ < text_.size()) step();
    if (!open_.empty()) list_.suspect(line_, "the JSON ends early, so the file is cut off");
    while (!open_.empty()) close();
    if (failure_line_ != 0 && values_ <= 1 && !has_listed_entry_)
      list_.suspect(failure_line_, "this is an error message in JSON, not a list");
    require_clear_lengths();
    if (records_ && *records_ != values_) {
      list_.suspect(0, fmt::format("its metadata counts {} records, but it has {}, so it is cut off",
                                   *records_, values_));
    } else if (!records_ && needs_metadata_) {
      list_.suspect(0, "its closing metadata line is missing, so it is cut off");
    }
  }

 private:
  struct Container {
    bool is_object;
    std::string_view key;  // of the value at hand; a list has its parent's
    std::optional<std::string_view> address_key;
    size_t first_waiting = 0;
    std::optional<uint64_t> length;  // of the object's own addresses
    bool length_is_certain = false;
  };

  void step() {
    constexpr size_t kDeepest = 64;
    const char c = text_[at_++];
    if (c == '"') {
      read_string();
    } else if (c == '{' || c == '[') {
      if (open_.size() == kDeepest)
        list_.refuse(line_, fmt::format("the JSON is nested deeper than {}", kDeepest));
      open_.push_back({.is_object = c == '{',
                       .key = c == '{' ? std::string_view() : key(),
                       .first_waiting = waiting_.size()});
    } else if (c == '}' || c == ']') {
      if (open_.empty() || open_.back().is_object != (c == '}'))
        list_.refuse(line_, "the JSON's brackets do not match");
      close();
    } else if (c == '<') {
      list_.suspect(line_, "a web page begins here, most likely an error page, so the list is cut off");
      at_ = text_.size();
    } else if (c == '\n' || (c == '\r' && !text_.substr(at_).starts_with('\n'))) {
      ++line_;
    } else if (c == '#' || c == ';' || c == '/') {
      at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
    } else if (c >= '0' && c <= '9') {
      read_number();
    }
  }

  std::string_view key() const { return open_.empty() ? std::string_view() : open_.back().key; }

  bool is_chosen() const {
    return std::find(options_.columns.begin(), options_.columns.end(), key()) != options_.columns.end();
  }

  void close() {
    const Container& object = open_.back();
    for (const ListLine& entry : std::span(waiting_).subspan(object.first_waiting)) {
      if (object.length && !object.length_is_certain) likely_lengths_.count(entry.range, *object.length);
      if (!object.length || (!object.length_is_certain && !fits_length(entry.range, *object.length))) {
        list_.add(entry.range, entry.line);
      } else if (*object.length > entry.range.bits()) {
        list_.reject(entry.line, {}, "the prefix length is too large for the address");
      } else {
        list_.add(widen_to(entry.range, static_cast<unsigned>(*object.length)), entry.line);
      }
    }
    waiting_.resize(object.first_waiting);
    open_.pop_back();
  }

  // Whether the value is the length of its object's address.
  bool read_length(std::string_view value) {
    if (open_.empty() || !open_.back().is_object) return false;
    const std::optional<uint64_t> length = parse_length(value);
    if (!length) return false;
    // A chosen key may hold an address that looks like a netmask.
    const bool chosen = is_chosen() && !parse_entry(value);
    const LengthName name = chosen ? LengthName::Certain : judge_length_name(key());
    Container& object = open_.back();
    if (name == LengthName::Likely && options_.columns.empty() && !object.length_is_certain) {
      likely_key_ = key();
    } else if (name != LengthName::Certain ||
               (parse_entry(value) && !contains_ignoring_case(key(), "mask"))) {
      return false;
    }
    object.length = length;
    object.length_is_certain = name == LengthName::Certain;
    return true;
  }

  void require_clear_lengths() const {
    const LengthTally& tally = likely_lengths_;
    if (tally.all_fit() || (tally.zero_bits == 0 && tally.in_range < tally.pairs)) return;
    list_.refuse(0,
                 fmt::format("{} may or may not hold prefix lengths; with `column` in the rule file, or with "
                             "--column, name the address's key alone, or both keys",
                             quote_for_message(likely_key_)));
  }

  // A refusal often names the client's address.
  void look_for_failure(std::string_view value) {
    if (values_ > 1 || failure_line_ != 0) return;
    const auto key_has = [&](std::string_view word) { return contains_ignoring_case(key(), word); };
    const uint64_t status = key_has("status") || key_has("code") ? parse_number(value).value_or(0) : 0;
    if (key_has("message") || key() == "msg" || key() == "detail" || (status >= 400 && status < 600) ||
        tells_of_failure(value))
      failure_line_ = line_;
  }

  void read_number() {
    const size_t start = at_ - 1;
    at_ = std::min(text_.find_first_not_of("0123456789.", at_), text_.size());
    const std::string_view digits = text_.substr(start, at_ - start);
    if (key() == "records" && open_.size() == 1) count_records(digits);
    if (resembles_address(digits)) return list_.reject(line_, {}, "an address in JSON needs quotes");
    look_for_failure(digits);
    read_length(digits);
  }

  // Files that were joined have a count each.
  void count_records(std::string_view digits) {
    if (const auto count = parse_number(digits.substr(0, digits.find('.'))))
      records_ = records_.value_or(0) + *count;
  }

  void read_string() {
    const size_t start = at_;
    while (at_ < text_.size() && text_[at_] != '"' && text_[at_] != '\n') at_ += text_[at_] == '\\' ? 2 : 1;
    if (at_ >= text_.size() || text_[at_] != '"')
      return list_.suspect(line_, "a JSON string has no end, so the file is cut off or damaged");
    const std::string_view string = text_.substr(start, at_++ - start);
    const size_t next = text_.find_first_not_of(" \t\r\n", at_);
    if (open_.empty()) return;
    if (next == std::string_view::npos || text_[next] != ':') return read_value(string);
    open_.back().key = string;
    needs_metadata_ |= string == "sblid" && open_.size() == 1;
  }

  static std::string unescaped(std::string_view value) {
    std::string plain(value);
    for (size_t at = 0; (at = plain.find('\\', at)) != std::string::npos; ++at) {
      const auto code =
          plain.compare(at, 4, "\\u00") == 0 ? parse_number("0x" + plain.substr(at + 4, 2)) : std::nullopt;
      if (code) plain.replace(at, 6, 1, static_cast<char>(*code));
      if (plain.compare(at, 2, "\\/") == 0) plain.erase(at, 1);
    }
    return plain;
  }

  void read_value(std::string_view value) {
    constexpr size_t kLongestEntry = 1024;
    if (open_.size() == 1 && key() == "records") return count_records(value);
    if (open_.size() == 1 && (key() == "error" || key() == "errors") && !value.empty() && values_ == 0)
      list_.suspect(line_, "this is an error message in JSON, not a list");
    look_for_failure(value);
    if (read_length(value)) return;
    const bool chosen = is_chosen();
    if ((!chosen && !options_.columns.empty()) || value.size() > kLongestEntry) return;

    const auto range =
        value.find('\\') == std::string_view::npos ? parse_entry(value) : parse_entry(unescaped(value));
    if (!range && !chosen && !address_keys_.contains(key()) && (!resembles_address(value) || key() != "cidr"))
      return;
    ++values_;
    if (!range) return list_.reject(line_, value);
    if (!chosen) require_one_key();
    if (values_ == 1)
      has_listed_entry_ =
          std::any_of(open_.begin(), open_.end(), [](const Container& c) { return !c.is_object; });
    if (!open_.back().is_object || range->first != range->last) return list_.add(*range, line_);
    waiting_.push_back({*range, line_});
  }

  void require_one_key() {
    address_keys_.insert(key());
    const auto object =
        std::find_if(open_.rbegin(), open_.rend(), [](const Container& c) { return c.is_object; });
    if (object == open_.rend()) return;
    if (object->address_key && *object->address_key != key()) {
      list_.refuse(
          line_, fmt::format(
                     "both {} and {} hold addresses; choose with `column` in the rule file, or with --column",
                     quote_for_message(*object->address_key), quote_for_message(key())));
    }
    object->address_key = key();
  }

  const ListOptions& options_;
  ListBuilder& list_;
  std::string_view text_;
  size_t at_ = 0;
  uint32_t line_ = 1;
  std::vector<Container> open_;
  std::set<std::string_view> address_keys_;
  std::vector<ListLine> waiting_;  // single addresses of open objects, whose length may still come
  LengthTally likely_lengths_;
  std::string_view likely_key_;
  size_t values_ = 0;
  uint32_t failure_line_ = 0;
  bool has_listed_entry_ = false;  // the first entry is within an array
  std::optional<uint64_t> records_;
  bool needs_metadata_ = false;  // Spamhaus ends its lists with some
};

bool starts_json(std::string_view text) {
  if (text.empty() || (text[0] != '{' && text[0] != '[')) return false;
  const size_t next = text.find_first_not_of(" \t\r\n", 1);
  return next == std::string_view::npos ||
         std::string_view("\"{[]}").find(text[next]) != std::string_view::npos;
}

}  // namespace

bool read_json_list(std::string_view text, const ListOptions& options, ListBuilder& list) {
  constexpr unsigned kMostTitles = 5;
  ListLines lines(text, list);
  for (unsigned titles = 0; titles <= kMostTitles;) {
    // A whole document may be one long line, so it must not be taken as a line.
    ListLines::Rest rest = lines.rest();
    rest.text = trim_blanks(rest.text);
    if (starts_json(rest.text)) {
      JsonListScanner(options, list).scan(rest);
      return true;
    }
    std::string_view line;
    if (!lines.next(line) || parse_entry(before_comment(line, "#;"))) return false;
    titles += is_list_remark(line) ? 0 : 1;
  }
  return false;
}

}  // namespace weir
