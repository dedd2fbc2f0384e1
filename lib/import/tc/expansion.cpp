#include "weir/import/tc/expansion.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"

namespace weir::tc {
namespace {

using Text = std::optional<std::string>;
constexpr size_t kMaxValueBytes = size_t{8} << 20;
constexpr uint64_t kMaxSequence = 1'000'000;

Text sequence_text(std::optional<uint64_t> first, std::optional<uint64_t> step,
                   std::optional<uint64_t> last) {
  if (!first || !step || !last || *step == 0 || std::max(*step, *last) > UINT32_MAX) return std::nullopt;
  if (*last > *first && (*last - *first) / *step >= kMaxSequence) return std::nullopt;
  std::string out;
  for (uint64_t n = *first; n <= *last; n += *step)
    out.append(out.empty() ? "" : "\n").append(std::to_string(n));
  return out;
}

// Knows %d, %x and %s, with a width that is filled with zeros.
Text printf_text(std::string_view format, std::span<const Word> arguments) {
  std::string out;
  if (format.ends_with("\\n")) format.remove_suffix(2);
  if (format.find('\\') != std::string_view::npos) return std::nullopt;
  for (size_t percent = 0; (percent = format.find('%')) != std::string_view::npos;
       arguments = arguments.subspan(1)) {
    out += format.substr(0, percent);
    const size_t letter = format.find_first_not_of("0123456789", percent + 1);
    if (letter == std::string_view::npos || letter > percent + 3 || arguments.empty()) return std::nullopt;
    const uint64_t width = parse_number(format.substr(percent + 1, letter - percent - 1)).value_or(0);
    if (width != 0 && format[percent + 1] != '0') return std::nullopt;
    const auto number = evaluate(arguments[0].text, {});
    if (format[letter] == 's') {
      out += arguments[0].text;
    } else if (number >= 0 && std::string_view("dxX").find(format[letter]) != std::string_view::npos) {
      out += fmt::format(fmt::runtime(std::string("{:0{}") + format[letter] + '}'), *number, width);
    } else {
      return std::nullopt;
    }
    format.remove_prefix(letter + 1);
  }
  return arguments.empty() ? Text(out.append(format)) : std::nullopt;
}

Text output_of(std::string_view command, const Variables& variables) {
  std::vector<Statement> statements;
  try {
    statements = split_statements(command);
  } catch (const InputError&) {
    return std::nullopt;
  }
  if (statements.size() != 1) return std::nullopt;
  const std::vector<Word> words = expand(statements[0].words, variables);
  if (words.size() < 2 ||
      !std::all_of(words.begin(), words.end(), [](const Word& word) { return word.known; }))
    return std::nullopt;
  const std::string& program = words[0].text;
  if (program == "which" || (program == "command" && words[1].text == "-v")) return words.back().text;
  if (program == "printf") return printf_text(words[1].text, std::span(words).subspan(2));
  if (program == "seq" && words.size() <= 4) {
    return sequence_text(words.size() > 2 ? parse_number(words[1].text) : 1,
                         words.size() > 3 ? parse_number(words[2].text) : 1, parse_number(words.back().text));
  }
  if (program != "echo" || words[1].text.starts_with('-')) return std::nullopt;
  std::string out = words[1].text;
  for (const Word& word : std::span(words).subspan(2)) out.append(" ").append(word.text);
  return out;
}

// For ${X:3}, ${X:3:2}, and ${X#tap} or ${X%/24} without wildcards.
Text part_of_value(std::string_view value, std::string_view how) {
  if (!std::ranges::all_of(value, isascii)) return std::nullopt;
  if (how[0] == ':') {
    const size_t colon = std::min(how.find(':', 1), how.size());
    // Only small numbers, which bash cannot take for octal.
    const auto digit = [](std::string_view text) {
      return text.size() == 1 ? parse_number(text) : std::nullopt;
    };
    const auto start = digit(how.substr(1, colon - 1));
    const auto length = colon == how.size() ? value.size() : digit(how.substr(colon + 1));
    if (!start || !length) return std::nullopt;
    return std::string(value.substr(std::min(*start, value.size()), *length));
  }
  const std::string_view end = how.substr(how.starts_with("##") || how.starts_with("%%") ? 2 : 1);
  if (end.find_first_of("*?[$`'\"\\~(") != std::string_view::npos) return std::nullopt;
  if (how[0] == '#' && value.starts_with(end)) value.remove_prefix(end.size());
  if (how[0] == '%' && value.ends_with(end)) value.remove_suffix(end.size());
  return std::string(value);
}

// What stands between ${ and }.
Text parameter_value(std::string_view inside, const Variables& variables) {
  const size_t length =
      std::max(name_length(inside), std::min(inside.size(), inside.find_first_not_of("0123456789")));
  const auto variable = variables.find(inside.substr(0, length == 0 ? 1 : length));
  const bool is_set = variable != variables.end();
  const std::string_view rest = inside.substr(std::min(inside.size(), std::max<size_t>(length, 1)));
  if (rest.empty() || rest.starts_with(":?")) return is_set ? variable->second : std::nullopt;
  const size_t sign = rest[0] == ':' ? 1 : 0;
  if (rest.find_first_of("-=") != sign) {
    const bool takes_part = length != 0 && is_set && variable->second && rest.find_first_of(":#%") == 0;
    return takes_part ? part_of_value(*variable->second, rest) : std::nullopt;
  }
  if (is_set && (sign == 0 || variable->second != "")) return variable->second;
  return expand_value(rest.substr(sign + 1), variables);
}

// Takes the substitution with which `text` starts.
Text substitute(std::string_view& text, const Variables& variables) {
  const size_t unit = end_of_unit(text, 0);
  if (unit == std::string_view::npos) return std::nullopt;
  const std::string_view whole =
      text.substr(0, unit > 1 ? unit : 1 + std::max<size_t>(1, name_length(text.substr(1))));
  text.remove_prefix(whole.size());
  if (whole.starts_with("$((") && whole.ends_with("))")) {
    const Text expression = expand_value(whole.substr(3, whole.size() - 5), variables);
    const auto value = expression ? evaluate(*expression, variables) : std::nullopt;
    return value ? Text(std::to_string(*value)) : std::nullopt;
  }
  if (whole.starts_with("$(")) return output_of(whole.substr(2, whole.size() - 3), variables);
  if (whole.starts_with('`')) return output_of(whole.substr(1, whole.size() - 2), variables);
  return parameter_value(whole.starts_with("${") ? whole.substr(2, whole.size() - 3) : whole.substr(1),
                         variables);
}

// Whether IFS cuts this value where it would if it were not set.
bool splits_at_blanks(std::string_view value, const Variables& variables) {
  const auto separators = variables.find("IFS");
  if (separators == variables.end()) return true;
  const std::string cuts = separators->second.value_or("");
  return std::all_of(value.begin(), value.end(), [&](char c) {
    return (c == ' ' || c == '\t' || c == '\n') == (cuts.find(c) != std::string::npos);
  });
}

// Gathers the words that one written word becomes.
class Fields {
 public:
  explicit Fields(bool splits) : splits_(splits) {}

  // False if some part cannot be known.
  bool read(std::string_view text, const Variables& variables) {
    for (bool quoted = false; !text.empty();) {
      if (text[0] == '$' || text[0] == '`') {
        const bool is_list = text.starts_with("$@");
        const Text value = substitute(text, variables);
        if (!value) return false;
        size_ += value->size();
        if (size_ > kMaxValueBytes) return false;
        if (splits_ && !quoted && !splits_at_blanks(*value, variables)) return false;
        splits_ && (!quoted || is_list) ? split(*value) : append(*value);
        continue;
      }
      const size_t size = text[0] == '\\' || (text[0] == '\'' && !quoted) ? end_of_unit(text, 0) : 1;
      if (size == std::string_view::npos) return false;
      const std::string_view unit = text.substr(0, size);
      text.remove_prefix(size);
      if (unit == "\"") {
        quoted = !quoted;
        append("");
      } else if (size == 1) {
        append(unit);
      } else if (unit[0] == '\'') {
        append(unit.substr(1, size - 2));
      } else if (!unit.ends_with('\n')) {
        append(unit.substr(quoted && unit.find_first_of("$`\"\\", 1) == std::string_view::npos ? 0 : 1));
      }
    }
    return true;
  }

  void split(std::string_view value) {
    for (const char& c : value) {
      if (c == ' ' || c == '\t' || c == '\n') {
        open_ = false;
      } else {
        append({&c, 1});
      }
    }
  }

  std::vector<std::string> words;

 private:
  void append(std::string_view text) {
    if (!open_) words.emplace_back();
    open_ = true;
    words.back() += text;
  }

  bool splits_;
  bool open_ = false;
  size_t size_ = 0;
};

// What stands between { and }. Empty if it is too hard, such as nested braces or letters in a range.
std::vector<std::string> brace_choices(std::string_view inside) {
  std::vector<std::string> choices;
  if (inside.find_first_of("{$`'\"\\") != std::string_view::npos) return choices;
  if (inside.find(',') != std::string_view::npos) {
    choices.emplace_back();
    for (const char c : inside) c == ',' ? void(choices.emplace_back()) : choices.back().push_back(c);
    return choices;
  }
  const auto plain_number = [](std::string_view text) {
    const auto number = parse_number(text);
    return number && std::to_string(*number) == text ? number : std::nullopt;
  };
  const size_t dots = inside.find("..");
  const auto first = plain_number(inside.substr(0, dots));
  const auto last = plain_number(inside.substr(dots + 2));
  if (!first || !last || std::max(*first, *last) - std::min(*first, *last) >= kMaxSequence) return choices;
  for (uint64_t n = *first; n != *last; *first < *last ? ++n : --n) choices.push_back(std::to_string(n));
  choices.push_back(std::to_string(*last));
  return choices;
}

// The words that braces make of one, still with their quotes. Empty if they cannot be told.
std::vector<std::string> expand_braces(std::string_view text) {
  std::vector<std::string> words(1);
  const size_t written = text.size();
  for (size_t at = 0; at < text.size();) {
    const size_t close = text[at] == '{' ? text.find('}', at) : std::string_view::npos;
    const std::string_view inside =
        close == std::string_view::npos ? "" : text.substr(at + 1, close - at - 1);
    if (inside.find(',') == std::string_view::npos && inside.find("..") == std::string_view::npos) {
      at = end_of_unit(text, at);
      continue;
    }
    const std::vector<std::string> choices = brace_choices(inside);
    if (words.size() * choices.size() * written > 4 * kMaxValueBytes) return {};
    std::vector<std::string> longer;
    for (const std::string& start : words) {
      for (const std::string& choice : choices)
        longer.push_back(std::string(start).append(text, 0, at) + choice);
    }
    words = std::move(longer);
    text.remove_prefix(close + 1);
    at = 0;
  }
  for (std::string& word : words) word += text;
  return words;
}

}  // namespace

size_t name_length(std::string_view text) {
  size_t length = 0;
  while (length < text.size() &&
         (std::isalpha(static_cast<uint8_t>(text[length])) != 0 || text[length] == '_' ||
          (length > 0 && std::isdigit(static_cast<uint8_t>(text[length])) != 0))) {
    ++length;
  }
  return length;
}

void expand_word(const RawWord& word, const Variables& variables, std::vector<Word>& out) {
  const size_t before = out.size();
  const auto add = [&](std::string_view written) {
    Fields fields(true);
    if (!fields.read(written, variables)) return false;
    for (std::string& text : fields.words) out.push_back({std::move(text), word.at});
    return true;
  };
  if (!word.text.starts_with('(')) {
    if (word.text.find('{') == std::string_view::npos) {
      if (add(word.text)) return;
    } else if (const auto words = expand_braces(word.text);
               !words.empty() && std::all_of(words.begin(), words.end(), add)) {
      return;
    }
  }
  out.resize(before);
  out.push_back({std::string(word.text), word.at, false});
}

std::vector<Word> expand(std::span<const RawWord> words, const Variables& variables) {
  std::vector<Word> out;
  for (const RawWord& word : words) expand_word(word, variables, out);
  return out;
}

std::optional<std::string> printed(std::span<const Word> words) {
  const bool known = std::all_of(words.begin(), words.end(), [](const Word& word) { return word.known; });
  return known && !words[0].text.ends_with("\\n") ? printf_text(words[0].text, words.subspan(1))
                                                  : std::nullopt;
}

std::optional<std::string> expand_value(std::string_view text, const Variables& variables) {
  Fields fields(false);
  if (!fields.read(text, variables)) return std::nullopt;
  return fields.words.empty() ? "" : fields.words[0];
}

}  // namespace weir::tc
