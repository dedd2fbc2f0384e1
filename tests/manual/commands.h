// Which of the manual's examples are commands, and how each is run.
#pragma once

#include <optional>

#include "tests/manual/page.h"

namespace weir::test {

struct Command {
  std::string text;                   // as written, on one line
  std::optional<std::string> output;  // what a `console` block shows
};

// Those of an `sh` or `console` block, or the one that a span is. A span in prose counts from four words on:
// a shorter one, such as `weirctl set load`, only names a command.
std::vector<Command> commands_in(const Example& example);

// A synopsis gets all its optional parts, the first of each choice, and "$WORD" for each WORD.
std::string runnable(const std::string& command);

struct Exemption {
  std::string pattern;  // searched for in a command, or in a block of another language
  std::string reason;

  bool covers(const std::string& text) const;
};

const std::vector<Exemption>& exemptions();
bool is_exempt(const std::string& text);

}  // namespace weir::test
