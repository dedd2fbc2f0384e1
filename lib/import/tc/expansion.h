// The shell's expansions, as far as they can be known without running anything.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "weir/import/tc/statements.h"

namespace weir::tc {

struct Word {
  std::string text;  // as written, if its value is not known
  Position at;
  bool known = true;
};

// A variable that is set to what cannot be known holds nothing. $1 and the like go by their digits.
using Variables = std::map<std::string, std::optional<std::string>, std::less<>>;

// Quotes, variables, ${X:-default}, $((arithmetic)), {1..9}, {a,b}, and the output of echo, printf, seq and
// which.
void expand_word(const RawWord& word, const Variables& variables, std::vector<Word>& out);
std::vector<Word> expand(std::span<const RawWord> words, const Variables& variables);

// The right side of an assignment, which is not split into words.
std::optional<std::string> expand_value(std::string_view text, const Variables& variables);

// What printf makes of a format and its arguments.
std::optional<std::string> printed(std::span<const Word> words);

// What is inside $(( )). Nothing unless it is made of numbers, variables and + - * / % << >> & ^ |.
std::optional<int64_t> evaluate(std::string_view expression, const Variables& variables);

// The length of the variable's name with which `text` starts.
size_t name_length(std::string_view text);

}  // namespace weir::tc
