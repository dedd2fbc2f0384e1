// The `key=value`, `key:value` and `key(value)` lists in which Open vSwitch writes flows.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weir/base/error.h"

namespace weir::ovs {

// Part of a line, with its place.
struct Text {
  std::string_view chars;
  Position at;

  Text part(size_t start, size_t size = std::string_view::npos) const;
  // Without regard to letter case.
  bool is(std::string_view word) const;
  bool is_among(std::initializer_list<std::string_view> words) const;
  // As Open vSwitch reads it: 010 is octal.
  uint64_t number(uint64_t highest) const;
  std::string quoted() const;
  [[noreturn]] void fail(const std::string& message) const;
};

struct Word {
  Text key;
  Text value;
};

// Takes the next word off `rest`. False if there is none.
bool take_word(Text& rest, Word& word);
std::vector<Word> split_words(Text text);

// What is before the first `mark`, and what is behind it, which is empty if there is none.
std::pair<Text, Text> cut(Text text, std::string_view mark);

}  // namespace weir::ovs
