#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace weir {

// `text` as one word of a POSIX shell's command: bare if that is safe, otherwise quoted.
inline std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) ||
           std::string_view("_-.,/:@+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + '\'';
}

}  // namespace weir
