#include "weir/import/tc/script.h"

#include <utility>

#include "weir/import/tc/conditions.h"
#include "weir/import/tc/filter_signs.h"
#include "weir/import/tc/shell_state.h"

namespace weir::tc {
namespace {

using Words = std::span<const Word>;
constexpr unsigned kMaxRecursion = 8;

bool is_tc_object(std::string_view word) {
  return abbreviates(word, "filter") || abbreviates(word, "qdisc") || abbreviates(word, "chain");
}

bool starts_tc_command(Words words) {
  return words.size() > 1 && words[0].known && is_tc_object(words[0].text);
}

// Drops what only leads up to the program: sudo, `ip netns exec NAME` and the like.
Words without_launchers(Words words, std::string& netns) {
  while (words.size() > 1) {
    const std::string_view program = std::string_view(words[0].text).substr(words[0].text.rfind('/') + 1);
    if (program == "ip" && words.size() > 4 && words[1].text == "netns" && words[2].text == "exec") {
      netns = words[3].text;
      words = words.subspan(4);
    } else if (is_among(program, {"sudo", "doas", "env", "exec", "command", "builtin", "nice"})) {
      words = words.subspan(1);
      while (words.size() > 1 && words[0].text.starts_with('-')) words = words.subspan(1);
    } else {
      break;
    }
  }
  return words;
}

// Whether it hands on its function's arguments, as a wrapper does.
bool forwards(const Statement& statement) {
  return std::any_of(statement.words.begin(), statement.words.end(), [](const RawWord& word) {
    return word.text.size() <= 6 && is_among(word.text, {"\"$@\"", "\"${@}\"", "$@", "${@}", "$*", "${*}"});
  });
}

class Interpreter {
 public:
  explicit Interpreter(ScriptListener& listener) : listener_(listener) {}

  void read(std::string_view script, std::span<const std::string> arguments) {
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

 private:
  struct Body {
    const Statement* script;
    size_t begin;
    size_t end;
  };
  struct Function {
    std::map<const Statement*, Body> bodies;  // by their heads; several if a condition picks one
    bool certain = false;
    bool called = false;
    unsigned running = 0;
  };
  // What a statement takes from those around it.
  struct Context {
    bool in_batch = false;
    bool in_subshell = false;
    bool output_is_kept = false;
    bool uncalled = false;
    Position call;          // of the function, through any wrappers
    Position unknown_loop;  // whose values cannot be told
    Position exit;          // that keeps the statement from running
  };
  enum class Flow : uint8_t { On, MayHaveReturned, Returned, Exited };

  Body parse(const RawWord& text) {
    const std::pair key(text.text.data(), text.text.size());
    auto found = scripts_.find(key);
    if (found == scripts_.end())
      found = scripts_.emplace(key, split_statements(text.text, text.at.line)).first;
    return {found->second.data(), 0, found->second.size()};
  }

  void run(Body body, bool certain) {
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

  template <class Work>
  void within(const Statement& statement, Work work) {
    const Context outer = context_;
    context_.output_is_kept |= statement.output_is_kept;
    if (statement.in_subshell) {
      ShellState shell = shell_;
      const Flow flow = std::exchange(flow_, Flow::On);
      context_.in_subshell = true;
      work();
      flow_ = flow;
      shell_ = std::move(shell);
    } else {
      work();
    }
    context_ = outer;
  }

  void mention_unreached(Body body) {
    if (flow_ != Flow::Exited) return;
    within({.in_subshell = true}, [&] {
      context_.exit = exit_;
      run(body, false);
    });
  }

  void count_step() {
    if (depth_ > 2 * kMaxScriptDepth) throw InputError("the script's calls nest too deep", position_);
    if (++steps_ > kMaxScriptSteps) throw InputError("the script takes more than 8000000 steps", position_);
  }

  void loop(const Statement& head, Body body, bool certain) {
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
  std::optional<std::vector<Word>> trusted(std::span<const RawWord> raw) {
    const auto assigns = [](const RawWord& word) { return word.text.find(":=") != std::string_view::npos; };
    if (std::ranges::any_of(raw, assigns)) return std::nullopt;
    ShellState trial = shell_;
    std::vector<Word> words = trial.expand(raw, true);
    const bool are_given = has_arguments_ && context_.call.line == 0 && reads_only_arguments(raw);
    if ((trial.has_assumed() && !are_given) || !std::ranges::all_of(words, &Word::known)) return std::nullopt;
    return words;
  }

  std::optional<bool> is_taken(const Statement& head, const Statement* script, const Branch& branch) {
    if (head.words.empty()) return outcome(std::span(script + branch.start, script + branch.body));
    const auto subject = trusted(head.words);
    if (!subject || subject->size() != 1) return std::nullopt;
    for (const RawWord& pattern : branch.patterns) {
      if (const auto takes = pattern_takes(pattern.text, subject->front().text); takes != false) return takes;
    }
    return false;
  }

  // Of tests joined by && and ||. An `else` has none.
  std::optional<bool> outcome(std::span<const Statement> tests) {
    bool holds = true;
    for (const Statement& test : tests) {
      if (test.kind != Statement::Kind::Simple || test.in_subshell || test.output_is_kept)
        return std::nullopt;
      if (test.after == (holds ? Statement::After::Or : Statement::After::And)) continue;
      const auto words = trusted(test.words);
      const std::optional<bool> said = words ? outcome_of_test(*words) : std::nullopt;
      if (!said) return std::nullopt;
      holds = *said != test.negated;
    }
    return holds;
  }

  // Runs the branch that is taken. From the first that cannot be told, all are uncertain.
  void choose(const Statement& head, Body body, bool certain) {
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
  void pass_over(Body body) {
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
  void run_substitutions(std::span<const RawWord> words) {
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

  // Whether the statement was a call of tc.
  bool simple(const Statement& statement, bool certain) {
    const Position at = position_;
    const std::span<const RawWord> assignments = ShellState::assignments(statement.words);
    const std::span<const RawWord> command = std::span(statement.words).subspan(assignments.size());
    if (!command.empty() && shell_.declare(command, certain)) {
      run_substitutions(command);
      return false;
    }
    const std::vector<Word> words = shell_.expand(command, certain);
    const bool scoped = !assignments.empty() && !words.empty();
    if (scoped) shell_.enter_scope();
    if (!shell_.assign(assignments, scoped, certain)) {
      for (const RawWord& word : assignments) {
        if (holds_a_filter_command(word.text)) refuse_hidden(word.at);
      }
      run_substitutions(assignments);
    }
    if (std::any_of(words.begin(), words.end(), [](const Word& word) { return !word.known; }))
      run_substitutions(command);
    position_ = at;
    const bool is_tc = !words.empty() && dispatch(statement, words, certain);
    if (scoped) shell_.leave_scope();
    return is_tc;
  }

  bool dispatch(const Statement& statement, Words all, bool certain) {
    const Position call_at = context_.call.line != 0 && forwards(statement) ? context_.call : Position{};
    if (context_.in_batch) {
      const std::string& object = all[0].text;
      if (all[0].known && is_tc_object(object)) {
        report(all, netns_, {}, certain);
      } else if (!abbreviates(object, "class") && !abbreviates(object, "actions")) {
        refuse(
            "cannot tell what this line of the batch does; expected `filter`, `qdisc`, `class`, `chain` or "
            "`actions`",
            all[0].at);
      }
      return true;
    }
    if (const auto function = functions_.find(all[0].text);
        function != functions_.end() && (function->second.running == 0 || all[0].text != "tc")) {
      call(function->first, all.subspan(1), call_at.line != 0 ? call_at : position_, certain);
      if (function->second.certain || all[0].text != "tc") return false;
      certain = false;
    }
    std::string netns = netns_;
    const Words words = without_launchers(all, netns);
    if (shell_.is_alias_for_tc(all[0].text)) {
      refuse_hidden(position_);
    } else if (starts_tc_command(words)) {
      report(words, netns, call_at, certain);
      return true;
    } else if (names_tc(words[0].text) || (!words[0].known && starts_tc_command(words.subspan(1)))) {
      tc(statement, words.subspan(1), netns, call_at, certain);
      return true;
    } else {
      other(statement, words, certain);
    }
    return false;
  }

  void tc(const Statement& statement, Words words, std::string netns, Position call_at, bool certain) {
    bool batch = false;
    for (; !words.empty() && words[0].text.starts_with('-'); words = words.subspan(1)) {
      const std::string_view option =
          std::string_view(words[0].text).substr(words[0].text.starts_with("--") ? 2 : 1);
      const bool is_batch = abbreviates(option, "batch");
      if (words.size() == 1 || !(is_batch || abbreviates(option, "netns") || option == "cf")) continue;
      words = words.subspan(1);
      batch |= is_batch;
      if (abbreviates(option, "netns")) netns = words[0].text;
    }
    if (batch && statement.here_document.at.line == 0) {
      refuse("cannot see what this batch holds; import the batch file itself", position_);
    } else if (batch) {
      std::swap(netns_, netns);
      context_.in_batch = true;
      run(parse(statement.here_document), certain);
      netns_ = netns;
    } else if (!words.empty()) {
      report(words, netns, call_at, certain);
    }
  }

  void define(const Statement& head, Body body, bool certain) {
    Function& function = functions_[head.words[0].text];
    if (certain) function.bodies.clear();
    function.bodies.emplace(&head, body);
    function.certain = certain;
  }

  void call(std::string_view name, Words arguments, Position at, bool certain) {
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

  void other(const Statement& statement, Words words, bool certain) {
    const std::string& program = words[0].text;
    const Position at = position_;
    // An exit that hangs on a condition is taken for a guard that does not fire.
    if (program == "exit" && certain) flow_ = Flow::Exited, exit_ = at;
    if (program == "return") flow_ = certain ? Flow::Returned : Flow::MayHaveReturned;
    if (program == "exec" && statement.output_is_kept) all_output_is_kept_ = true;
    if ((program == "." || program == "source") && context_.exit.line == 0) {
      listener_.warning(at, "the file that is read here is passed over, with any filters in it");
      shell_.assume();
    }
    // These change the arguments to what may itself be assumed.
    if (program == "set" || program == "eval") has_arguments_ &= !shell_.has_assumed();
    shell_.run_builtin(words, certain);
    if (is_among(program, {"echo", "printf", "logger", "cat"}) && !context_.output_is_kept &&
        !all_output_is_kept_)
      return;
    if (is_among(program, {"[", "[[", "test", "unset", "alias"})) return;

    std::string text;
    bool hidden = holds_a_filter(statement.here_document.text) ||
                  shell_.may_expand_to_a_filter(statement.here_document.text);
    for (const Word& word : words) {
      text.append(word.known ? word.text : without_substitutions(word.text)).append(" ");
      hidden |= !word.known && shell_.may_expand_to_a_filter(word.text);
      hidden |= !words[0].known && is_among(word.text, {"-b", "-batch", "--batch"});
    }
    if (hidden || holds_a_filter(text)) return refuse_hidden(at);
    // Behind a launcher that is not known, such a command may still delete filters.
    for (size_t i = 1; i < words.size(); ++i) {
      if ((names_tc(words[i].text) || !words[i].known) && starts_tc_command(words.subspan(i + 1)) &&
          is_among(words[i + 1].text, {"filter", "qdisc", "chain"}))
        return report(words.subspan(i + 1), netns_, {}, false);
    }
    if (program != "eval") return;
    for (const std::string_view name : loose_words(text)) {
      if (functions_.contains(name)) call(name, std::vector<Word>{{"$@", at, false}}, at, false);
    }
  }

  void report(Words words, std::string_view netns, Position call_at, bool certain) {
    if (context_.exit.line == 0) {
      listener_.command({words, netns, certain, context_.uncalled, call_at.line != 0 ? call_at : words[0].at,
                         context_.unknown_loop});
    } else if (words.size() > 1 && holds_a_filter_command(words[0].text + " " + words[1].text + " dev")) {
      mention_exit();
    }
  }

  void mention_exit() {
    listener_.warning(context_.exit, "the script stops here, so the filters after this are left out");
  }

  void refuse(const std::string& message, Position at) {
    if (context_.exit.line != 0) return mention_exit();
    listener_.error(InputError(message, at));
  }

  void refuse_hidden(Position at) {
    refuse("cannot follow how this filter reaches tc; write it as a plain `tc filter` command", at);
  }

  ScriptListener& listener_;
  std::map<std::pair<const char*, size_t>, std::vector<Statement>> scripts_;  // which bodies point into
  ShellState shell_;
  std::map<std::string_view, Function> functions_;
  Context context_;
  std::string netns_;           // of the batch being read
  bool has_arguments_ = false;  // the script's own were given
  bool all_output_is_kept_ = false;
  Flow flow_ = Flow::On;
  Position exit_;
  Position position_;
  size_t steps_ = 0;
  size_t depth_ = 0;
};

}  // namespace

void read_script(std::string_view script, ScriptListener& listener, std::span<const std::string> arguments) {
  if (script.starts_with("\xef\xbb\xbf")) script.remove_prefix(3);
  Interpreter(listener).read(script, arguments);
}

}  // namespace weir::tc
