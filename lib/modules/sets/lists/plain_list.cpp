// An entry at the start of each line, perhaps with a label behind it.
#include "weir/modules/sets/lists/formats.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/number_column.h"

namespace weir {
namespace {

// The P2P format, "label:first-last".
std::optional<sets::AnyRange> parse_p2p_line(std::string_view line) {
  const size_t colon = line.rfind(':', line.rfind('-'));
  if (colon == std::string_view::npos || resembles_address(line.substr(0, line.find_first_of(" \t"))))
    return std::nullopt;
  const std::string_view tail =
      before_comment(line.substr(colon + 1, line.find_first_of(",\"", colon) - colon - 1));
  const auto range = tail.find('-') != std::string_view::npos ? parse_entry(tail) : std::nullopt;
  return range && !range->ipv6 ? range : std::nullopt;
}

class PlainReader {
 public:
  PlainReader(std::string_view text, ListBuilder& list) : lines_(text, list), list_(list) {
    constexpr size_t kJudgedWords = 8;
    list.expect(text.size() / sizeof "10.0.10.1");
    for (size_t i = 0; i < kJudgedWords; ++i) label_words_.emplace_back(ColumnName::Unknown, i == 0);
  }

  void read() {
    for (std::string_view line;;) {
      lines_.take_bare_prefixes();
      if (!lines_.next_row(line)) break;
      read_line(line);
    }
    if (list_.entries() == 0 && list_.rejected() != 0) list_.refuse_as_unreadable();
    for (size_t i = 0; i < label_words_.size(); ++i)
      label_words_[i].require_clear("1", std::to_string(i + 2), list_);
    lines_.finish();
  }

 private:
  void read_line(std::string_view line) {
    const std::string_view bare = before_comment(line);
    std::optional<sets::AnyRange> range = parse_entry(bare);
    if (!range) range = parse_p2p_line(line);
    if (range) return list_.add(*range, lines_.number());

    split_words(bare, " \t,;|", words_);
    if (words_.empty()) return lines_.reject(line, bare);
    const bool has_netmask = words_.size() > 1 && is_netmask(words_[1]);
    range = has_netmask ? join_prefix(words_[0], words_[1]) : parse_entry(words_[0]);
    if (!range) return lines_.reject(line, bare);
    const auto label = std::span(words_).subspan(has_netmask ? 2 : 1);
    if (std::ranges::any_of(label, holds_address)) return read_several(line, bare);
    // Half of a broken range, as in "192.0.2.0 - 99", is no host with a label.
    if (!label.empty() && (label[0].starts_with('-') || label[0].starts_with('/')) && resembles_address(bare))
      return lines_.reject(line, bare);

    if (words_[0].find('/') == std::string_view::npos && !has_netmask) {
      for (size_t i = 0; i < std::min(label.size(), label_words_.size()); ++i)
        label_words_[i].read(label[i], *range);
    }
    lines_.look_for_failure(bare);
    list_.add(*range, lines_.number());
  }

  // Two could be a range, or a source and a destination, unless an earlier line had more.
  void read_several(std::string_view line, std::string_view bare) {
    const bool only_entries =
        std::ranges::all_of(words_, [](std::string_view word) { return parse_entry(word).has_value(); });
    has_long_lines_ |= only_entries && words_.size() > 2;
    if (!only_entries || !has_long_lines_)
      return lines_.reject(line, bare,
                           "the line holds several addresses; write one a line, or a range as first-last");
    for (const std::string_view word : words_) list_.add(*parse_entry(word), lines_.number());
  }

  ListLines lines_;
  ListBuilder& list_;
  Words words_;
  std::vector<NumberColumn> label_words_;
  bool has_long_lines_ = false;
};

}  // namespace

void read_plain_list(const ListInput& input, ListBuilder& list) { PlainReader(input.text, list).read(); }

}  // namespace weir
