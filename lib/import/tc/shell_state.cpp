#include "weir/import/tc/shell_state.h"

#include <utility>

#include "weir/base/text.h"
#include "weir/import/tc/filter_signs.h"

namespace weir::tc {
namespace {

std::string name_at(std::string_view text) { return std::string(text.substr(0, name_length(text))); }

bool is_assignment(std::string_view word) {
  const std::string_view rest = word.substr(name_length(word));
  return rest.size() < word.size() && (rest.starts_with('=') || rest.starts_with("+=") ||
                                       (rest.starts_with('[') && rest.find('=') != std::string_view::npos));
}

// An array's elements come as a word of their own.
size_t words_in_assignment(std::span<const RawWord> words) {
  return words.size() > 1 && words[1].text.starts_with('(') ? 2 : 1;
}

bool sets_a_variable(std::string_view arithmetic) {
  return arithmetic.find('=') != std::string_view::npos || arithmetic.find("++") != std::string_view::npos ||
         arithmetic.find("--") != std::string_view::npos;
}

}  // namespace

std::vector<Word> ShellState::expand(std::span<const RawWord> words, bool certain) {
  std::vector<Word> out;
  out.reserve(words.size());
  for (const RawWord& word : words) {
    apply_side_effects(word.text, certain);
    if (is_among(word.text, {"\"$@\"", "\"${@}\""})) {
      for (const Word& argument : arguments_)
        out.push_back({argument.text, argument.at.line != 0 ? argument.at : word.at, argument.known});
    } else {
      expand_word(word, variables_, out);
    }
  }
  return out;
}

void ShellState::apply_side_effects(std::string_view word, bool certain) {
  // Programs that are looked for are taken to be there.
  has_assumed_ |=
      word.find("which ") != std::string_view::npos || word.find("command -v") != std::string_view::npos;
  for (size_t at = word.find('$'); at != std::string_view::npos; at = word.find('$', at + 1)) {
    const std::string_view unit = word.substr(at, end_of_unit(word, at) - at);
    if (unit.starts_with("$((") && sets_a_variable(unit)) forget_names_in(unit);
    if (!unit.starts_with("${")) continue;
    const std::string name = name_at(unit.substr(2));
    const std::string_view rest = unit.substr(2 + name.size());
    const bool has_arguments = arguments_.empty() || arguments_[0].known;
    has_assumed_ |= name.empty() ? !has_arguments : !variables_.contains(name) && rest != "}";
    if (name.empty() || !(rest.starts_with(":=") || rest.starts_with('='))) continue;
    // Further into a word, it may be quoted or in a branch that is not taken.
    const bool sure = certain && word.find_first_not_of('"') == at;
    const Value value = expand_value(unit, variables_);
    if (holds_part_of_a_filter(unit)) filter_parts_.insert(name);
    if (sure || value != expand_value("$" + name, variables_)) set(name, sure ? value : std::nullopt);
  }
}

void ShellState::set(const std::string& name, Value value) {
  variables_[name] = opaque_.contains(name) ? std::nullopt : std::move(value);
}

void ShellState::forget_names_in(std::string_view text) {
  while (!text.empty()) {
    const std::string name = name_at(text);
    if (!name.empty()) set(name, std::nullopt);
    text.remove_prefix(std::max<size_t>(name.size(), 1));
  }
}

void ShellState::forget_all() {
  for (auto& [name, value] : variables_) value.reset();
}

std::span<const RawWord> ShellState::assignments(std::span<const RawWord> words) {
  size_t count = 0;
  while (count < words.size() && is_assignment(words[count].text))
    count += words_in_assignment(words.subspan(count));
  return words.first(count);
}

ShellState::Value ShellState::value_of(std::span<const RawWord> words, bool certain) {
  const std::string name = name_at(words[0].text);
  const std::string_view rest = words[0].text.substr(name.size());
  const std::string_view right = rest.substr(rest.find('=') + 1);
  apply_side_effects(right, certain);
  const bool is_array = words_in_assignment(words) == 2;
  Value value = is_array || rest[0] == '['
                    ? std::nullopt
                    : expand_value((rest[0] == '+' ? "${" + name + "-}" : "").append(right), variables_);
  const std::string_view written = is_array ? words[1].text : right;
  if (holds_part_of_a_filter(value ? std::string_view(*value) : written) || may_expand_to_a_filter(written))
    filter_parts_.insert(name);
  return value;
}

bool ShellState::assign(std::span<const RawWord> assignments, bool scoped, bool certain) {
  bool known = true;
  for (; !assignments.empty(); assignments = assignments.subspan(words_in_assignment(assignments))) {
    const std::string name = name_at(assignments[0].text);
    const Value value = value_of(assignments, certain);
    known &= value.has_value();
    if (scoped) make_local(name, true);
    set(name, certain ? value : std::nullopt);
  }
  return known;
}

bool ShellState::declare(std::span<const RawWord> words, bool certain) {
  const std::string_view program = words[0].text;
  if (!is_among(program, {"export", "readonly", "local", "declare", "typeset"})) return false;
  std::string options;
  // All the values are expanded before any is set.
  std::vector<std::pair<std::string, std::optional<Value>>> declared;
  for (words = words.subspan(1); !words.empty(); words = words.subspan(words_in_assignment(words))) {
    const std::string_view text = words[0].text;
    if (text.starts_with('-') || text.starts_with('+')) {
      options += text.substr(1);
    } else if (is_assignment(text)) {
      declared.emplace_back(name_at(text), std::optional<Value>(std::in_place, value_of(words, certain)));
    } else if (name_length(text) == text.size()) {
      declared.emplace_back(text, std::nullopt);
    } else {
      forget_operands(expand(words.first(1), certain));
    }
  }
  const auto has = [&](const char* letters) { return options.find_first_of(letters) != std::string::npos; };
  if (has("fFp")) return true;
  const bool is_local = !is_among(program, {"export", "readonly"}) && !has("g") && !scopes_.empty();
  for (const auto& [name, value] : declared) {
    if (has("n") && program != "export") {
      // A reference: the variable that it names may change at any time.
      const Value target = value.value_or(std::nullopt);
      for (auto& [other, held] : variables_) {
        if (!target || other == *target) held.reset();
      }
      if (target) opaque_.insert(*target);
    }
    if (is_local) make_local(name, certain);
    if (has("ilunaA") && program != "export") opaque_.insert(name);
    const bool sure = certain && (is_local || (program != "local" && !has("g")) || scopes_.size() == 1);
    if (value) set(name, sure ? *value : std::nullopt);
    if (has("g") && value) {
      for (auto& scope : scopes_) {
        if (scope.contains(name)) scope[name].emplace(), set(name, std::nullopt);
      }
    }
  }
  return true;
}

void ShellState::make_local(const std::string& name, bool certain) {
  const auto [hidden, is_new] = scopes_.back().try_emplace(name);
  if (!is_new) return;
  if (!certain) {
    hidden->second.emplace();
    return set(name, std::nullopt);
  }
  if (auto outer = variables_.extract(name)) hidden->second.emplace(std::move(outer.mapped()));
}

void ShellState::leave_scope() {
  for (auto& [name, hidden] : scopes_.back()) {
    variables_.erase(name);
    if (hidden) set(name, std::move(*hidden));
  }
  scopes_.pop_back();
}

std::vector<Word> ShellState::set_arguments(std::vector<Word> arguments) {
  std::erase_if(variables_, [](const auto& entry) { return name_length(entry.first) == 0; });
  // The script's own arguments stay unset, so that ${1:-eth0} takes its default.
  if (arguments.size() != 1 || arguments[0].at.line != 0) {
    Value joined = "";
    for (size_t i = 0; i < arguments.size() || (!joined && i < 9); ++i) {
      if (joined && !arguments[i].known) joined.reset();
      if (joined) joined->append(i == 0 ? "" : " ").append(arguments[i].text);
      variables_[std::to_string(i + 1)] = joined ? Value(arguments[i].text) : std::nullopt;
    }
    variables_["#"] = joined ? Value(std::to_string(arguments.size())) : std::nullopt;
    variables_["@"] = variables_["*"] = joined;
  }
  return std::exchange(arguments_, std::move(arguments));
}

void ShellState::shift(std::span<const Word> words, bool certain) {
  const std::optional<uint64_t> count = words.size() > 1 ? parse_number(words[1].text) : 1;
  std::vector<Word> rest = arguments_;
  const auto known = static_cast<size_t>(
      std::find_if(rest.begin(), rest.end(), [](const Word& word) { return !word.known; }) - rest.begin());
  if (certain && count && *count <= known) {
    rest.erase(rest.begin(), rest.begin() + static_cast<ptrdiff_t>(*count));
  } else {
    for (Word& word : rest) word.known = false;
  }
  set_arguments(std::move(rest));
}

void ShellState::forget_operands(std::span<const Word> words) {
  std::string_view previous;
  for (const Word& word : words) {
    if (previous != "-p" && !word.text.starts_with('-')) {
      // The name itself may be what is not known.
      if (!word.known && word.text.find_first_of("$`") < word.text.find('=')) forget_all();
      forget_names_in(word.text);
    }
    previous = word.text;
  }
}

void ShellState::run_builtin(std::span<const Word> words, bool certain) {
  const std::string& program = words[0].text;
  const std::span<const Word> operands = words.subspan(1);
  if (program == "shift") return shift(words, certain);
  if (program.starts_with("((")) return forget_names_in(program);
  if (operands.empty()) return;
  if (program == "printf" && operands[0].text.starts_with("-v")) {
    if (operands.size() < 3 || operands[0].text != "-v" || name_at(operands[1].text) != operands[1].text) {
      forget_names_in(std::string_view(operands[0].text).substr(2));
      return forget_operands(operands);
    }
    for (const Word& word : operands) {
      if (holds_part_of_a_filter(word.text)) filter_parts_.insert(operands[1].text);
    }
    set(operands[1].text, certain ? printed(operands.subspan(2)) : std::nullopt);
  } else if (is_among(program, {"read", "unset", "let", "eval", "getopts", "mapfile", "readarray", "export",
                                "readonly", "local", "declare", "typeset"})) {
    forget_operands(operands);
    forget_names_in("REPLY OPTARG OPTIND MAPFILE");
  } else if (operands[0].text == "in") {  // of `select`
    if (name_at(program) == program) set(program, std::nullopt);
  } else if (program == "set") {
    auto first = operands.begin();
    while (first != operands.end() && first->text != "--" && first->text.find_first_of("-+") == 0)
      first += first->text.ends_with('o') && first + 1 != operands.end() ? 2 : 1;
    if (first == operands.end()) return;
    std::vector<Word> arguments(first + (first->text == "--" ? 1 : 0), operands.end());
    if (!certain) arguments.insert(arguments.begin(), {"$@", words[0].at, false});
    set_arguments(std::move(arguments));
  } else if (program == "alias") {
    for (const Word& word : operands) {
      const std::vector<std::string_view> parts = loose_words(word.text);
      if (holds_part_of_a_filter(word.text) || std::any_of(parts.begin(), parts.end(), names_tc))
        tc_aliases_.emplace(parts[0]);
    }
  }
}

bool ShellState::may_expand_to_a_filter(std::string_view text) const {
  for (size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$', at + 1)) {
    const std::string_view rest = text.substr(text.substr(at).starts_with("${") ? at + 2 : at + 1);
    if (filter_parts_.contains(name_at(rest))) return true;
    const auto is_part = [&](const Word& word) {
      return holds_part_of_a_filter(word.text) ||
             std::any_of(filter_parts_.begin(), filter_parts_.end(), [&](const std::string& name) {
               return !word.known && word.text.find(name) != std::string::npos;
             });
    };
    if (rest.find_first_of("@*123456789") == 0 && std::any_of(arguments_.begin(), arguments_.end(), is_part))
      return true;
  }
  return false;
}

}  // namespace weir::tc
