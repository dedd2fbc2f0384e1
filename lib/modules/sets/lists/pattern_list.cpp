// Lines of any shape, whose entries a regular expression picks out. RE2 takes linear time whatever it is
// given.
#include <fmt/core.h>
#include <re2/re2.h>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/formats.h"
#include "weir/modules/sets/lists/list_entry.h"

namespace weir {
namespace {

constexpr size_t kMaxPatternBytes = 1024;
constexpr int kMaxPatternGroups = 16;
// Each search may run to the end of the line.
constexpr size_t kMaxMatchesInLine = 1000;

RE2::Options pattern_options() {
  RE2::Options options(RE2::Latin1);  // so that `.` matches any byte of a label
  options.set_log_errors(false);
  return options;
}

class PatternReader {
 public:
  PatternReader(const ListInput& input, ListBuilder& list)
      : pattern_(input.options.pattern, pattern_options()),
        match_(1 + pattern_.NumberOfCapturingGroups()),
        lines_(input.text, list),
        list_(list) {}

  void read() {
    bool has_rows = false;
    for (std::string_view line; lines_.next_row(line); has_rows = true) {
      if (take_matches(line)) continue;
      suspect_markup(line, lines_.number(), list_);
      if (holds_address(line))
        list_.pass_over(lines_.number(), "it holds an address, but `pattern` does not match");
    }
    if (has_rows && list_.entries() == 0) list_.refuse_as_unreadable();
    lines_.finish();
  }

 private:
  bool find(std::string_view line, size_t from, size_t to) {
    return pattern_.Match({line.data(), line.size()}, from, to, RE2::UNANCHORED, match_.data(),
                          static_cast<int>(match_.size())) &&
           !match_[0].empty();
  }

  bool take_matches(std::string_view line) {
    size_t matches = 0;
    for (size_t at = 0, end = line.size(); at < end && find(line, at, end);) {
      at = match_[0].data() + match_[0].size() - line.data();
      if (matches++ == 0) end = std::min(line.find('#', at), end);
      if (matches > kMaxMatchesInLine)
        list_.refuse(lines_.number(),
                     fmt::format("`pattern` may match at most {} times in a line", kMaxMatchesInLine));
      take_match(line);
    }
    return matches != 0;
  }

  void take_match(std::string_view line) {
    Words parts;
    for (const re2::StringPiece& group : std::span(match_).subspan(match_.size() == 1 ? 0 : 1)) {
      if (!group.empty())
        parts.emplace_back(group.data(), group.size());  // else it is in another alternative
    }
    if (parts.empty() || parts.size() > 2)
      return lines_.reject(line, {}, "one or two groups of `pattern` must match");
    const auto range = parts.size() == 1 ? parse_entry(parts[0]) : join(parts[0], parts[1]);
    if (range) return list_.add(*range, lines_.number());
    lines_.reject(line, parts[0],
                  parts.size() == 1 ? "" : "the two groups of `pattern` make no range or prefix");
  }

  // 255.255.255.255 is a netmask, unless the list has shown that it holds ranges.
  std::optional<sets::AnyRange> join(std::string_view first, std::string_view second) {
    const bool is_end = holds_address(second) && (has_ranges_ || !second.starts_with("255."));
    has_ranges_ |= is_end;
    return is_end ? join_range(first, second) : join_prefix(first, second);
  }

  const RE2 pattern_;
  std::vector<re2::StringPiece> match_;  // the whole match, and then its groups
  ListLines lines_;
  ListBuilder& list_;
  bool has_ranges_ = false;
};

}  // namespace

void require_valid_pattern(const std::string& pattern) {
  if (pattern.size() > kMaxPatternBytes)
    throw InputError(fmt::format("`pattern` may have at most {} bytes", kMaxPatternBytes));
  const RE2 compiled(pattern, pattern_options());
  if (!compiled.ok())
    throw InputError("`pattern` is no regular expression of RE2: " + printable(compiled.error()));
  if (compiled.NumberOfCapturingGroups() > kMaxPatternGroups)
    throw InputError(fmt::format("`pattern` may have at most {} groups; (?:...) is none", kMaxPatternGroups));
}

void read_by_pattern(const ListInput& input, ListBuilder& list) { PatternReader(input, list).read(); }

}  // namespace weir
