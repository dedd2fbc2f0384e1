// The conditions of `if` and `case`, as far as they only compare words.
#pragma once

#include "weir/import/tc/expansion.h"

namespace weir::tc {

// What `test`, `[ ]` or `[[ ]]` says: -z, -n, and comparisons of two strings or two numbers. Nothing for any
// other command or test, and if a word is not known.
std::optional<bool> outcome_of_test(std::span<const Word> words);

// Whether a pattern of `case`, as written, takes the subject. Nothing if it holds a substitution.
std::optional<bool> pattern_takes(std::string_view pattern, const std::string& subject);

// Whether the words read no variable but the positional ones.
bool reads_only_arguments(std::span<const RawWord> words);

}  // namespace weir::tc
