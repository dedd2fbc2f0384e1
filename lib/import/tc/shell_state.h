// The variables and arguments of a shell, and the commands that change them. A subshell gets a copy.
// Whatever is set when `certain` is false becomes unknown.
#pragma once

#include <set>

#include "weir/import/tc/expansion.h"

namespace weir::tc {

class ShellState {
 public:
  using Value = std::optional<std::string>;

  // As tc::expand, but "$@" keeps each argument's bounds and place, and `${X:=y}` and `$((i++))` set
  // variables.
  std::vector<Word> expand(std::span<const RawWord> words, bool certain);

  void set(const std::string& name, Value value);
  void forget_names_in(std::string_view text);
  void forget_all();

  // The words with which a statement sets variables before its command, if it has one.
  static std::span<const RawWord> assignments(std::span<const RawWord> words);
  // Returns whether all the values are known. `scoped` ones last until leave_scope.
  bool assign(std::span<const RawWord> assignments, bool scoped, bool certain);
  // Carries out `local`, `export` and the like. False if the words are another command.
  bool declare(std::span<const RawWord> words, bool certain);
  // Carries out `read`, `shift`, `printf -v` and the like, and passes over other commands.
  void run_builtin(std::span<const Word> words, bool certain);

  void enter_scope() { scopes_.emplace_back(); }
  void leave_scope();
  // Returns the earlier ones.
  std::vector<Word> set_arguments(std::vector<Word> arguments);

  // Whether a value may be wrong, since the environment or a file that is read may have set a variable.
  bool has_assumed() const { return has_assumed_; }
  void assume() { has_assumed_ = true; }

  // Whether `text` reads a variable that was ever given a part of a filter.
  bool may_expand_to_a_filter(std::string_view text) const;
  bool is_alias_for_tc(std::string_view program) const { return tc_aliases_.contains(program); }

 private:
  using Names = std::set<std::string, std::less<>>;

  void apply_side_effects(std::string_view word, bool certain);
  Value value_of(std::span<const RawWord> words, bool certain);
  void make_local(const std::string& name, bool certain);
  void shift(std::span<const Word> words, bool certain);
  void forget_operands(std::span<const Word> words);

  Variables variables_;
  // What each local variable hides; nothing if that was not set.
  std::vector<std::map<std::string, std::optional<Value>>> scopes_;
  std::vector<Word> arguments_{{"$@", {}, false}};  // an unknown one stands for any number
  Names opaque_;  // with attributes, such as -i, that change what is assigned
  Names filter_parts_;
  Names tc_aliases_;
  bool has_assumed_ = false;
};

}  // namespace weir::tc
