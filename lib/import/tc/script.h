// Finds the tc commands of a shell script or a batch file, in the order in which they would run. Nothing is
// run: variables, `for` loops, functions and comparisons of known words are followed, and what hangs on
// another condition is marked so.
#pragma once

#include "weir/import/tc/expansion.h"

namespace weir::tc {

inline constexpr size_t kMaxScriptSteps = 8'000'000;

struct Command {
  std::span<const Word> words;  // from the object on, as in `filter add dev eth0 ...`; never empty
  std::string_view netns;
  bool certain;           // that it runs, and just once
  bool uncalled;          // it is in a function that nothing is seen to call
  Position at;            // of the command, or of the call if a wrapper hands on its words
  Position unknown_loop;  // the head of a loop around it whose values cannot be told, if the line is not 0
};

class ScriptListener {
 public:
  virtual ~ScriptListener() = default;
  virtual void command(const Command& command) = 0;
  // Filters that cannot be read.
  virtual void error(const InputError& error) = 0;
  virtual void warning(Position at, const std::string& message) = 0;
  // A warning that is given however many there are.
  virtual void left_out(Position at, const std::string& message) { warning(at, message); }
};

// Throws InputError if the script as a whole cannot be read. Without `arguments`, $1 and the like are not
// known.
void read_script(std::string_view script, ScriptListener& listener,
                 std::span<const std::string> arguments = {});

// Whether tc takes `word` for `keyword`.
inline bool abbreviates(std::string_view word, std::string_view keyword) {
  return !word.empty() && keyword.starts_with(word);
}

}  // namespace weir::tc
