// The inside of read_script. script.cpp follows loops, branches and functions, and script_commands.cpp tells
// what a single command does.
#pragma once

#include <utility>

#include "weir/import/tc/script.h"
#include "weir/import/tc/shell_state.h"

namespace weir::tc {

using Words = std::span<const Word>;

inline bool is_tc_object(std::string_view word) {
  return abbreviates(word, "filter") || abbreviates(word, "qdisc") || abbreviates(word, "chain");
}

class Interpreter {
 public:
  explicit Interpreter(ScriptListener& listener) : listener_(listener) {}

  void read(std::string_view script, std::span<const std::string> arguments);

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

  Body parse(const RawWord& text);
  void run(Body body, bool certain);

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

  void mention_unreached(Body body);
  void count_step();
  void loop(const Statement& head, Body body, bool certain);
  std::optional<std::vector<Word>> trusted(std::span<const RawWord> raw);
  std::optional<bool> is_taken(const Statement& head, const Statement* script, const Branch& branch);
  std::optional<bool> outcome(std::span<const Statement> tests);
  void choose(const Statement& head, Body body, bool certain);
  void pass_over(Body body);
  void run_substitutions(std::span<const RawWord> words);
  void define(const Statement& head, Body body, bool certain);
  void call(std::string_view name, Words arguments, Position at, bool certain);

  bool simple(const Statement& statement, bool certain);
  bool dispatch(const Statement& statement, Words all, bool certain);
  void tc(const Statement& statement, Words words, std::string netns, Position call_at, bool certain);
  void other(const Statement& statement, Words words, bool certain);
  void report(Words words, std::string_view netns, Position call_at, bool certain);
  void mention_exit();
  void refuse(const std::string& message, Position at);
  void refuse_hidden(Position at);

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

}  // namespace weir::tc
