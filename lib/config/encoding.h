#pragma once

#include <string>
#include <string_view>

namespace weir {

// A non-character, which to_utf8 puts for each character that has no place in text: controls, line breaks
// other than CR and LF, and stray byte-order marks. Readers can then pass over it in a comment and refuse it
// elsewhere.
inline constexpr std::string_view kUnreadableMark = "\uFDD1";

// Text as editors save it, turned into UTF-8 without a byte-order mark. UTF-16 is recognised with or without
// its mark, and a byte that is not UTF-8 is read as Latin-1. Lines and columns stay where they were. Throws
// InputError if the bytes are not text at all.
std::string to_utf8(std::string_view bytes);

}  // namespace weir
