#include "weir/import/tc/filter_signs.h"
#include "weir/import/tc/interpreter.h"

namespace weir::tc {
namespace {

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

}  // namespace

// Whether the statement was a call of tc.
bool Interpreter::simple(const Statement& statement, bool certain) {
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

bool Interpreter::dispatch(const Statement& statement, Words all, bool certain) {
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

void Interpreter::tc(const Statement& statement, Words words, std::string netns, Position call_at,
                     bool certain) {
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

void Interpreter::other(const Statement& statement, Words words, bool certain) {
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

void Interpreter::report(Words words, std::string_view netns, Position call_at, bool certain) {
  if (context_.exit.line == 0) {
    listener_.command({words, netns, certain, context_.uncalled, call_at.line != 0 ? call_at : words[0].at,
                       context_.unknown_loop});
  } else if (words.size() > 1 && holds_a_filter_command(words[0].text + " " + words[1].text + " dev")) {
    mention_exit();
  }
}

void Interpreter::mention_exit() {
  listener_.warning(context_.exit, "the script stops here, so the filters after this are left out");
}

void Interpreter::refuse(const std::string& message, Position at) {
  if (context_.exit.line != 0) return mention_exit();
  listener_.error(InputError(message, at));
}

void Interpreter::refuse_hidden(Position at) {
  refuse("cannot follow how this filter reaches tc; write it as a plain `tc filter` command", at);
}

}  // namespace weir::tc
