#include "weir/config/yaml_events.h"

#include <fmt/core.h>

#include <algorithm>
#include <new>

#include "weir/base/text.h"
#include "weir/input/unicode.h"

namespace weir {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

// libyaml takes the colons of a bare ::/0 or fe80:: for punctuation. So each colon of a pair passes through
// it as this character, which is otherwise unreadable, and which also takes one column.
constexpr std::string_view kHiddenColon = "\uFDD0";

// libyaml refuses control characters even in a comment, and ends a comment at U+0085, U+2028 and U+2029. They
// pass through it as this character, as do stray bytes, and are refused in a value.
constexpr std::string_view kUnreadableMark = "\uFDD1";
constexpr std::string_view kUnreadableAdvice =
    "this holds an invisible or unreadable character; retype it, and save the file as UTF-8";

std::string with_unreadable_marked(std::string text) {
  const auto is_plain = [](char c) { return (c >= ' ' && c <= '~') || c == '\n' || c == '\r' || c == '\t'; };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string out;
  for (std::string_view rest = text; !rest.empty();) {
    const CodePoint point = first_code_point(rest);
    if (point.value == 0) {
      throw InputError("found a zero byte; this is not a text file, or it is UTF-16: save it as UTF-8",
                       {static_cast<uint32_t>(std::ranges::count(out, '\n') + 1),
                        static_cast<uint32_t>(out.size() - out.rfind('\n'))});
    }
    out += is_plain(rest[0]) || is_printable(point.value) ? rest.substr(0, point.size) : kUnreadableMark;
    rest.remove_prefix(point.size);
  }
  return out;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  size_t at = text.find(from);
  if (at == kNotFound) return;
  std::string out;
  size_t done = 0;
  for (; at != kNotFound; at = text.find(from, done)) {
    out.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  text = std::move(out.append(text, done));
}

// libyaml refuses a tab even on a line that is blank or holds only a comment.
void replace_idle_tabs(std::string& text) {
  for (size_t tab = text.find('\t'); tab != kNotFound;) {
    const size_t before = text.find_last_not_of(' ', tab - 1);
    const size_t end = std::min(text.find_first_not_of(" \t", tab), text.size());
    const bool leading = tab == 0 || before == kNotFound || text[before] == '\n' || text[before] == '\r';
    const bool idle = end == text.size() || text[end] == '#' || text[end] == '\n' || text[end] == '\r';
    if (leading && idle) text.replace(tab, end - tab, end - tab, ' ');
    tab = text.find('\t', end);
  }
}

Position position_of(const yaml_mark_t& mark) {
  return {static_cast<uint32_t>(mark.line + 1), static_cast<uint32_t>(mark.column + 1)};
}

// Behind a key's colon it joins lines, and libyaml stumbles only on a later one. 0 if there is none.
size_t line_with_hard_space(std::string_view text, size_t last_line) {
  for (size_t number = 1; number <= last_line && !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (line.substr(0, line.find_first_of("#\"'")).find("\u00a0") != kNotFound) return number;
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return 0;
}

std::string_view syntax_advice(std::string_view problem, std::string_view line) {
  const std::string_view indentation = line.substr(0, line.find_first_not_of(" \t-"));
  if (indentation.find('\t') != kNotFound) return "; indent with spaces, as YAML allows no tabs there";
  if (line.starts_with("```")) return "; remove the Markdown fence around the file";
  if (problem.starts_with("found character")) return "; put the value in quotes";
  if (problem.starts_with("mapping values") || problem.starts_with("did not find expected key") ||
      problem.starts_with("did not find expected '-'") || problem.starts_with("block sequence entries")) {
    return "; check the indentation here and on the line before";
  }
  return "";
}

}  // namespace

YamlEvents::YamlEvents(std::string_view text) : text_(with_unreadable_marked(to_utf8(text))) {
  replace_idle_tabs(text_);
  replace_all(text_, "::", std::string(kHiddenColon).append(kHiddenColon));
  if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
  yaml_parser_set_encoding(&parser_, YAML_UTF8_ENCODING);
  yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text_.data()), text_.size());
}

YamlEvents::~YamlEvents() {
  yaml_event_delete(&event_);
  yaml_parser_delete(&parser_);
}

void YamlEvents::advance() {
  yaml_event_delete(&event_);
  if (yaml_parser_parse(&parser_, &event_) == 0) fail_syntax();
}

Position YamlEvents::position() const { return position_of(event_.start_mark); }

std::string_view YamlEvents::scalar() {
  const std::string_view text(reinterpret_cast<const char*>(event_.data.scalar.value),
                              event_.data.scalar.length);
  static_assert(kHiddenColon[0] == kUnreadableMark[0]);
  if (text.find(kHiddenColon[0]) == kNotFound) return text;
  if (text.find(kUnreadableMark) != kNotFound) throw InputError(std::string(kUnreadableAdvice), position());
  scalar_ = text;
  replace_all(scalar_, kHiddenColon, ":");
  return scalar_;
}

std::string_view YamlEvents::line_text(size_t index) const {
  std::string_view rest = text_;
  for (; index > 0; --index) {
    const size_t end = rest.find('\n');
    if (end == kNotFound) return {};
    rest.remove_prefix(end + 1);
  }
  return rest.substr(0, rest.find('\n'));
}

void YamlEvents::fail_syntax() const {
  if (parser_.error == YAML_MEMORY_ERROR || parser_.problem == nullptr) throw std::bad_alloc();
  const std::string_view problem = parser_.problem;
  const std::string_view context = parser_.context == nullptr ? "" : parser_.context;
  const Position start = position_of(parser_.context_mark);
  const uint32_t blamed = problem.starts_with("could not find") ? start.line : parser_.problem_mark.line + 1;
  const std::string_view blamed_text = line_text(blamed - 1);
  if (blamed_text.substr(0, blamed_text.find('#')).find(kUnreadableMark) != kNotFound)
    throw InputError(std::string(kUnreadableAdvice), {blamed, 1});
  // These two are noticed only on a later line.
  if (problem == "could not find expected ':'") {
    throw InputError("this is not `key: value`; put a colon and a space behind the key", start);
  }
  if (context == "while scanning a quoted scalar") throw InputError("this quote is never closed", start);

  std::string message = fmt::format("not valid YAML: {}", problem);
  if (problem.starts_with("did not find expected ','")) {
    message += fmt::format(" for the bracket at line {}, column {}", start.line, start.column);
  }
  const size_t line = parser_.problem_mark.line;
  const size_t spaced = line_with_hard_space(text_, line + 1);
  message += spaced != 0 ? fmt::format("; line {} holds a non-breaking space, so retype its blanks", spaced)
                         : std::string(syntax_advice(problem, line_text(line)));
  throw InputError(message, position_of(parser_.problem_mark));
}

}  // namespace weir
