// Cuts a shell script into statements. A `tc -batch` file reads the same way.
#pragma once

#include <string_view>
#include <vector>

#include "weir/base/error.h"

namespace weir::tc {

inline constexpr size_t kMaxScriptDepth = 32;

// As written, with its quotes. A view of the script.
struct RawWord {
  std::string_view text;
  Position at;
};

// One way through an `if` or a `case`. It ends where the next starts.
struct Branch {
  size_t start = 0;
  size_t body = 0;                // the statements before it are the condition of `if` or `elif`
  std::vector<RawWord> patterns;  // in `case`
};

struct Statement {
  enum class Kind : uint8_t {
    Simple,
    // The statements after these, up to `end`, are their body.
    Group,      // { } or ( )
    Function,   // words[0] is its name
    For,        // the words are `NAME in WORD...`
    Branching,  // if, case, while and until; the one word of `case` is its subject
  };
  enum class After : uint8_t { Line, And, Or, Pipe };

  Kind kind = Kind::Simple;
  After after = After::Line;
  bool output_is_kept = false;  // it goes to a pipe or a file
  bool in_subshell = false;     // in ( ), in a pipeline or in the background
  bool in_background = false;
  bool negated = false;        // by `!`
  std::vector<RawWord> words;  // without redirections
  RawWord here_document;
  size_t end = 0;
  std::vector<Branch>
      branches;  // none for loops, and for a `case` that falls through or has extended patterns
};

// Throws InputError on an open quote, or nesting past kMaxScriptDepth.
std::vector<Statement> split_statements(std::string_view script, uint32_t first_line = 1);

// Where the quoted text, the substitution or the escape that starts at `at` ends; one past `at` if none
// starts there, and npos if it never ends.
size_t end_of_unit(std::string_view text, size_t at, unsigned depth = 0);

// The commands that a word runs through $( ), ` ` or <( ), as views of it; and the word without them.
std::vector<std::string_view> substitutions_in(std::string_view word);
std::string without_substitutions(std::string_view word);

}  // namespace weir::tc
