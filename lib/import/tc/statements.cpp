#include "weir/import/tc/statements.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

namespace weir::tc {
namespace {

constexpr size_t npos = std::string_view::npos;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

class Splitter {
 public:
  Splitter(std::string_view script, uint32_t first_line) : text_(script), line_(first_line) {}

  std::vector<Statement> split() {
    while (at_ < text_.size()) step();
    finish(Statement::After::Line);
    while (!open_.empty()) close();
    return std::move(done_);
  }

 private:
  using Kind = Statement::Kind;
  // A compound statement whose end is still to come.
  struct Open {
    size_t statement = 0;
    std::string_view opener;
    // The rest is for `case`.
    bool is_past_in = false;
    bool awaits_patterns = true;
    bool is_obscure = false;  // which branches run cannot be told
    std::vector<RawWord> patterns;
  };
  struct HereDocument {
    size_t statement;
    std::string delimiter;
  };

  Position position() const { return {line_, static_cast<uint32_t>(at_ - line_start_ + 1)}; }

  void move_to(size_t end) {
    for (end = std::min(end, text_.size()); at_ < end;) {
      if (text_[at_++] == '\n') ++line_, line_start_ = at_;
    }
  }

  bool take(std::string_view expected) {
    if (!text_.substr(at_).starts_with(expected)) return false;
    move_to(at_ + expected.size());
    return true;
  }

  bool take_blank() { return take(" ") || take("\t") || take("\r") || take("\\\n") || take("\\\r\n"); }

  void step() {
    if (take_blank()) return;
    const char next = text_[at_];
    if (next == '#') return move_to(text_.find('\n', at_));
    if (text_.substr(at_, 2) == "&>") move_to(at_ + 1);
    if (text_[at_] == '<' || text_[at_] == '>') return redirect();
    if (in_case_head() && take_in_case_head()) return;
    if (next == '(' || next == ')') return bracket();
    if (is_in("case") && (text_.substr(at_, 2) == ";;" || text_.substr(at_, 2) == ";&"))
      return end_case_branch();
    if (take("&&")) return finish(Statement::After::And);
    if (take("||")) return finish(Statement::After::Or);
    if (take("|&") || take("|")) {
      current_.output_is_kept = current_.in_subshell = true;
      return finish(Statement::After::Pipe);
    }
    if (take("&")) {
      current_.in_background = current_.in_subshell = true;
      return finish(Statement::After::Line);
    }
    if (take(";")) return finish(Statement::After::Line);
    if (take("\n")) {
      if (!current_.words.empty() || closed_) finish(Statement::After::Line);
      return read_here_documents();
    }
    const RawWord word = read_word();
    const bool is_descriptor = word.text.size() == 1 && std::isdigit(static_cast<uint8_t>(next)) != 0 &&
                               at_ < text_.size() && (text_[at_] == '<' || text_[at_] == '>');
    if (!is_descriptor) add_word(word);
  }

  bool is_in(std::string_view opener) const { return !open_.empty() && open_.back().opener == opener; }
  Statement& compound() { return done_[open_.back().statement]; }
  bool in_case_head() const { return is_in("case") && open_.back().awaits_patterns; }

  // Reads the subject, `in` and the patterns. False if it has taken nothing.
  bool take_in_case_head() {
    Open& head = open_.back();
    // A bracket inside a pattern is one of bash's extended ones.
    head.is_obscure |= text_[at_] == '(' && !head.patterns.empty();
    if (take("(") || take("|")) return true;
    if (take(")")) {
      compound().branches.push_back({done_.size(), done_.size(), std::exchange(head.patterns, {})});
      head.awaits_patterns = false;
      return true;
    }
    const RawWord word = read_word();
    if (word.text.empty()) return false;
    if (compound().words.empty()) {
      compound().words.push_back(word);
    } else if (word.text == "esac" && head.patterns.empty()) {
      close();
    } else if (std::exchange(head.is_past_in, true)) {
      head.patterns.push_back(word);
    }
    return true;
  }

  void end_case_branch() {
    if (take(";;&") || take(";&") || !take(";;")) open_.back().is_obscure = true;
    finish(Statement::After::Line);
    open_.back().awaits_patterns = true;
  }

  void note_part_of_if(std::string_view word) {
    if (!is_in("if") || compound().kind != Kind::Branching) return;
    std::vector<Branch>& branches = compound().branches;
    if (word != "then") branches.push_back({done_.size(), done_.size(), {}});
    if (word == "then") branches.back().body = done_.size();
  }

  RawWord read_word() {
    const Position start = position();
    size_t end = at_;
    while (end < text_.size() && std::string_view(" \t\r\n;&|<>()").find(text_[end]) == npos) {
      end = end_of_unit(text_, end);
      if (end == npos) throw InputError("a quote or a bracket in this word is never closed", start);
    }
    const RawWord word{text_.substr(at_, end - at_), start};
    move_to(end);
    return word;
  }

  void add_word(const RawWord& word) {
    if (current_.words.size() == 2 && current_.words[0].text == "function" && word.text == "{")
      begin_function();
    if (current_.words.empty()) {
      if (word.text == "!") current_.negated = !current_.negated;
      if (is_one_of(word.text, {"then", "else", "elif"})) return note_part_of_if(word.text);
      if (is_one_of(word.text, {"do", "!", "time"})) return;
      if (is_one_of(word.text, {"fi", "done", "esac", "}"})) return close();
      if (is_one_of(word.text, {"if", "while", "until", "case", "select"})) {
        open(Kind::Branching, word.text);
        if (word.text == "if") note_part_of_if(word.text);
        return;
      }
      if (word.text == "{") return open(Kind::Group, word.text);
    }
    current_.words.push_back(word);
  }

  void bracket() {
    if (take(")")) {
      if (!is_in("(")) return current_.words.clear();
      finish(Statement::After::Line);
      return close();
    }
    const size_t next = text_.find_first_not_of(" \t", at_ + 1);
    if (current_.words.empty() && text_.substr(at_, 2) != "((") {
      move_to(at_ + 1);
      return open(Kind::Group, "(");
    }
    if (!current_.words.empty() && next != npos && text_[next] == ')' &&
        !current_.words.back().text.ends_with('=')) {
      move_to(next + 1);
      return begin_function();
    }
    // An array, arithmetic or a process substitution: one word, which cannot be expanded.
    size_t end = at_ + 1;
    for (int depth = 1; depth > 0; end = end_of_unit(text_, end)) {
      if (end >= text_.size()) throw InputError("this bracket is never closed", position());
      depth += text_[end] == '(' ? 1 : text_[end] == ')' ? -1 : 0;
    }
    current_.words.push_back({text_.substr(at_, end - at_), position()});
    move_to(end);
  }

  void begin_function() {
    function_ = current_.words.back();
    current_.words.clear();
  }

  void redirect() {
    const bool here_string = take("<<<");
    const bool here = !here_string && (take("<<-") || take("<<"));
    const bool writes = !here && at_ < text_.size() && text_[at_] == '>';
    const bool duplicates = take(">&") || take("<&");
    while (take(">") || take("<") || take_blank()) continue;
    const RawWord word = read_word();
    const std::string_view target = word.text;
    current_.output_is_kept |=
        writes && !(duplicates ? is_one_of(target, {"1", "2", "-"})
                               : is_one_of(target, {"/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty"}));
    if ((here || here_string) && current_.words.empty()) current_.words.push_back({":", position()});
    if (here_string) current_.here_document = word;
    if (!here) return;
    std::string delimiter(target);
    std::erase_if(delimiter, [](char c) { return c == '\'' || c == '"' || c == '\\'; });
    awaited_.push_back({done_.size(), delimiter});
  }

  void read_here_documents() {
    for (const HereDocument& awaited : std::exchange(awaited_, {})) {
      const size_t start = at_;
      RawWord body{{}, position()};
      while (at_ < text_.size()) {
        std::string_view line = text_.substr(at_, text_.find('\n', at_) - at_);
        move_to(at_ + line.size() + 1);
        line.remove_prefix(std::min(line.size(), line.find_first_not_of('\t')));
        if (line.substr(0, line.find('\r')) == awaited.delimiter) break;
        body.text = text_.substr(start, at_ - start);
      }
      if (awaited.statement < done_.size()) done_[awaited.statement].here_document = body;
    }
  }

  void finish(Statement::After next) {
    if (closed_) {
      Statement& compound = done_[*std::exchange(closed_, std::nullopt)];
      compound.output_is_kept |= current_.output_is_kept;
      compound.in_subshell |= current_.in_subshell;
      compound.in_background |= current_.in_background;
    }
    if (!current_.words.empty() && current_.words[0].text == "for") {
      current_.words.erase(current_.words.begin());
      open(Kind::For, "for");
    } else if (current_.words.size() == 2 && current_.words[0].text == "function") {
      begin_function();
    } else if (!current_.words.empty()) {
      done_.push_back(std::move(current_));
    }
    current_ = {.after = next, .in_subshell = next == Statement::After::Pipe};
  }

  void open(Kind kind, std::string_view opener) {
    if (open_.size() == kMaxScriptDepth) throw InputError("the script nests more than 32 deep", position());
    current_.kind = function_.text.empty() ? kind : Kind::Function;
    if (!function_.text.empty()) current_.words = {std::exchange(function_, {})};
    current_.in_subshell |= opener == "(";
    closed_.reset();
    open_.push_back({.statement = done_.size(), .opener = opener});
    done_.push_back(std::exchange(current_, {}));
  }

  void close() {
    if (open_.empty()) return;
    if (closed_) finish(Statement::After::Line);
    compound().end = done_.size();
    if (open_.back().is_obscure) compound().branches.clear();
    closed_ = open_.back().statement;
    open_.pop_back();
  }

  std::string_view text_;
  size_t at_ = 0;
  uint32_t line_;
  size_t line_start_ = 0;
  Statement current_;
  RawWord function_;  // whose body comes next
  std::vector<Statement> done_;
  std::vector<Open> open_;
  std::optional<size_t> closed_;  // the compound that a pipe or a redirection would now belong to
  std::vector<HereDocument> awaited_;
};

size_t end_of_bracket(std::string_view text, size_t at, unsigned depth) {
  const char opener = text[at];
  const char closer = opener == '(' ? ')' : '}';
  for (int open = 0; at < text.size(); at = end_of_unit(text, at, depth + 1)) {
    open += text[at] == opener ? 1 : text[at] == closer ? -1 : 0;
    if (open == 0) return at + 1;
  }
  return npos;
}

}  // namespace

size_t end_of_unit(std::string_view text, size_t at, unsigned depth) {
  if (depth > kMaxScriptDepth) return npos;
  const std::string_view rest = text.substr(at);
  if (rest[0] == '\\') return std::min(text.size(), at + (rest.starts_with("\\\r\n") ? 3 : 2));
  if (rest.starts_with("$(") || rest.starts_with("${")) return end_of_bracket(text, at + 1, depth);
  if (rest[0] == '\'' || rest[0] == '`') {
    const size_t closer = text.find(rest[0], at + 1);
    return closer == npos ? npos : closer + 1;
  }
  if (rest[0] != '"') return at + 1;
  for (++at; at < text.size(); at = text[at] == '\'' ? at + 1 : end_of_unit(text, at, depth + 1)) {
    if (text[at] == '"') return at + 1;
  }
  return npos;
}

std::vector<std::string_view> substitutions_in(std::string_view word) {
  std::vector<std::string_view> commands;
  if (word.starts_with('(') && word.ends_with(')') && !word.starts_with("(("))
    return {word.substr(1, word.size() - 2)};
  bool quoted = false;
  for (size_t at = 0; at < word.size();) {
    const std::string_view rest = word.substr(at);
    const size_t opener = rest[0] == '`' ? 1 : rest.starts_with("$(") && !rest.starts_with("$((") ? 2 : 0;
    quoted ^= rest[0] == '"';
    const size_t end =
        opener != 0 || rest[0] == '\\' || (rest[0] == '\'' && !quoted) ? end_of_unit(word, at) : at + 1;
    if (opener != 0 && end != npos) commands.push_back(rest.substr(opener, end - at - opener - 1));
    at = end;
  }
  return commands;
}

std::string without_substitutions(std::string_view word) {
  std::string rest;
  size_t at = 0;
  for (const std::string_view command : substitutions_in(word)) {
    const auto start = static_cast<size_t>(command.data() - word.data());
    rest += word.substr(at, start - at);
    at = start + command.size();
  }
  return rest.append(word.substr(at));
}

std::vector<Statement> split_statements(std::string_view script, uint32_t first_line) {
  return Splitter(script, first_line).split();
}

}  // namespace weir::tc
