#include "weir/import/tc/script.h"

#include "weir/import/tc/conditions.h"
#include "weir/import/tc/filter_signs.h"
#include "weir/import/tc/interpreter.h"

namespace weir::tc {

constexpr unsigned kMaxRecursion = 8;

void Interpreter::read(std::string_view script, std::span<const std::string> arguments) {
  std::vector<Word> words;
  for (const std::string& argument : arguments) words.push_back({argument, {1, 1}});
  if (!words.empty()) shell_.set_arguments(std::move(words));
  has_arguments_ = !arguments.empty();
  const Body body = parse({script, {1, 1}});
  context_.in_batch = body.end != 0 && body.script->kind == Statement::Kind::Simple &&
                      body.script->words.size() > 1 && is_tc_object(body.script->words[0].text);
  run(body, true);

  // Their filters would otherwise go unmentioned.
  context_ = {.uncalled = true};
  for (const auto& [name, function] : decltype(functions_)(functions_)) {
    flow_ = Flow::On;
    if (!functions_[name].called) call(name, std::vector<Word>{{"$@", position_, false}}, position_, false);
  }
}

Interpreter::Body Interpreter::parse(const RawWord& text) {
  const std::pair key(text.text.data(), text.text.size());
  auto found = scripts_.find(key);
  if (found == scripts_.end()) found = scripts_.emplace(key, split_statements(text.text, text.at.line)).first;
  return {found->second.data(), 0, found->second.size()};
}

void Interpreter::run(Body body, bool certain) {
  ++depth_;
  bool sure = certain;
  bool after_tc = false;  // which is taken to succeed
  size_t at = body.begin;
  while (at < body.end && flow_ < Flow::Returned) {
    const Statement& statement = body.script[at++];
    if (!statement.words.empty()) position_ = statement.words[0].at;
    count_step();
    if (statement.after != Statement::After::Pipe) {
      sure = certain && flow_ == Flow::On && statement.after != Statement::After::Or &&
             (statement.after != Statement::After::And || after_tc);
    }
    after_tc = false;
    const Body inner{body.script, at, statement.end};
    if (statement.kind != Statement::Kind::Simple) at = statement.end;
    if (statement.kind == Statement::Kind::Function) {
      define(statement, inner, sure && !context_.in_subshell);
      continue;
    }
    within(statement, [&] {
      if (statement.kind == Statement::Kind::Simple) {
        after_tc = simple(statement, sure) && sure;
      } else if (statement.kind == Statement::Kind::For) {
        loop(statement, inner, sure);
      } else if (statement.kind == Statement::Kind::Branching) {
        choose(statement, inner, sure);
      } else {
        run(inner, sure);
      }
    });
    // In `a && b &`, the variables that `a` set were a subshell's too.
    if (statement.in_background && statement.after != Statement::After::Line) shell_.forget_all();
  }
  if (at < body.end) mention_unreached({body.script, at, body.end});
  --depth_;
}

void Interpreter::mention_unreached(Body body) {
  if (flow_ != Flow::Exited) return;
  within({.in_subshell = true}, [&] {
    context_.exit = exit_;
    run(body, false);
  });
}

void Interpreter::count_step() {
  if (depth_ > 2 * kMaxScriptDepth) throw InputError("the script's calls nest too deep", position_);
  if (++steps_ > kMaxScriptSteps) throw InputError("the script takes more than 8000000 steps", position_);
}

void Interpreter::loop(const Statement& head, Body body, bool certain) {
  const std::vector<Word> words = shell_.expand(head.words, certain);
  const auto is_plain = [](const Word& word) {
    return word.known && word.text.find_first_of("*?") == std::string::npos;
  };
  const auto leaves = [](const Statement& inner) {
    return !inner.words.empty() && is_among(inner.words[0].text, {"break", "continue"});
  };
  const bool listed = words.size() >= 2 && std::all_of(words.begin(), words.end(), is_plain);
  if (!certain || !listed || std::any_of(body.script + body.begin, body.script + body.end, leaves)) {
    if (certain && !listed) context_.unknown_loop = position_;
    if (!listed) run_substitutions(head.words);
    if (!words.empty()) shell_.forget_names_in(words[0].text);
    for (const Word& word : words) {
      if (holds_a_filter(word.known ? word.text : without_substitutions(word.text))) refuse_hidden(word.at);
    }
    return run(body, false);
  }
  for (const Word& value : std::span(words).subspan(2)) {
    if (flow_ >= Flow::Returned) return mention_unreached(body);
    count_step();
    shell_.set(words[0].text, value.text);
    run(body, true);
  }
}

// The words of a condition, or nothing if their values may be other than they seem.
std::optional<std::vector<Word>> Interpreter::trusted(std::span<const RawWord> raw) {
  const auto assigns = [](const RawWord& word) { return word.text.find(":=") != std::string_view::npos; };
  if (std::ranges::any_of(raw, assigns)) return std::nullopt;
  ShellState trial = shell_;
  std::vector<Word> words = trial.expand(raw, true);
  const bool are_given = has_arguments_ && context_.call.line == 0 && reads_only_arguments(raw);
  if ((trial.has_assumed() && !are_given) || !std::ranges::all_of(words, &Word::known)) return std::nullopt;
  return words;
}

std::optional<bool> Interpreter::is_taken(const Statement& head, const Statement* script,
                                          const Branch& branch) {
  if (head.words.empty()) return outcome(std::span(script + branch.start, script + branch.body));
  const auto subject = trusted(head.words);
  if (!subject || subject->size() != 1) return std::nullopt;
  for (const RawWord& pattern : branch.patterns) {
    if (const auto takes = pattern_takes(pattern.text, subject->front().text); takes != false) return takes;
  }
  return false;
}

// Of tests joined by && and ||. An `else` has none.
std::optional<bool> Interpreter::outcome(std::span<const Statement> tests) {
  bool holds = true;
  for (const Statement& test : tests) {
    if (test.kind != Statement::Kind::Simple || test.in_subshell || test.output_is_kept) return std::nullopt;
    if (test.after == (holds ? Statement::After::Or : Statement::After::And)) continue;
    const auto words = trusted(test.words);
    const std::optional<bool> said = words ? outcome_of_test(*words) : std::nullopt;
    if (!said) return std::nullopt;
    holds = *said != test.negated;
  }
  return holds;
}

// Runs the branch that is taken. From the first that cannot be told, all are uncertain.
void Interpreter::choose(const Statement& head, Body body, bool certain) {
  run_substitutions(head.words);
  for (const Branch& branch : head.branches) run_substitutions(branch.patterns);
  for (size_t i = 0; certain && i < head.branches.size(); ++i) {
    const Branch& branch = head.branches[i];
    const size_t end = i + 1 < head.branches.size() ? head.branches[i + 1].start : body.end;
    const std::optional<bool> taken = is_taken(head, body.script, branch);
    if (!taken) break;
    pass_over({body.script, *taken ? end : branch.body, *taken ? body.end : end});
    if (*taken) return run({body.script, branch.body, end}, true);
    body.begin = end;
  }
  run(body, false);
}

// What does not run is no reason to refuse the functions that it would have called.
void Interpreter::pass_over(Body body) {
  std::vector<Body> left = {body};
  while (!left.empty()) {
    body = left.back();
    left.pop_back();
    for (const Statement& statement : std::span(body.script + body.begin, body.script + body.end)) {
      count_step();
      const auto named = functions_.find(statement.words.empty() ? "" : statement.words[0].text);
      if (named == functions_.end() || std::exchange(named->second.called, true)) continue;
      for (const auto& entry : named->second.bodies) left.push_back(entry.second);
    }
  }
}

// $(...) and the like run commands too, and what those print may be run in turn.
void Interpreter::run_substitutions(std::span<const RawWord> words) {
  for (const RawWord& word : words) {
    const bool is_array = &word != words.data() && (&word - 1)->text.ends_with('=') && word.text[0] == '(';
    for (const std::string_view command : substitutions_in(word.text.substr(is_array ? 1 : 0))) {
      within({.output_is_kept = true, .in_subshell = true}, [&] {
        context_.in_batch = false;
        run(parse({command, word.at}), false);
      });
    }
  }
}

void Interpreter::define(const Statement& head, Body body, bool certain) {
  Function& function = functions_[head.words[0].text];
  if (certain) function.bodies.clear();
  function.bodies.emplace(&head, body);
  function.certain = certain;
}

void Interpreter::call(std::string_view name, Words arguments, Position at, bool certain) {
  Function& function = functions_[name];
  // The last round of a recursion is uncertain, so that any filters in it are refused.
  if (function.running == kMaxRecursion) return;
  certain &= function.certain && function.running + 1 < kMaxRecursion;
  function.called = true;
  ++function.running;
  for (const auto& entry : decltype(function.bodies)(function.bodies)) {
    std::vector<Word> outer = shell_.set_arguments({arguments.begin(), arguments.end()});
    shell_.enter_scope();
    const Flow before = std::exchange(flow_, Flow::On);
    within(*entry.first, [&] {
      context_.call = at;
      run(entry.second, certain);
    });
    if (flow_ != Flow::Exited) flow_ = before;
    shell_.leave_scope();
    shell_.set_arguments(std::move(outer));
  }
  --function.running;
}

void read_script(std::string_view script, ScriptListener& listener, std::span<const std::string> arguments) {
  if (script.starts_with("\xef\xbb\xbf")) script.remove_prefix(3);
  Interpreter(listener).read(script, arguments);
}

}  // namespace weir::tc
