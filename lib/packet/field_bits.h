// What follows from the field table: which fields have a trait, and which bits of the key they take.
#pragma once

#include <algorithm>

#include "weir/packet/fields.h"

namespace weir {

template <class Test>
constexpr bool all_fields(Test test) {
  return std::all_of(std::begin(kFields), std::end(kFields), test);
}

// In the order of their numbers.
template <FieldTraits Wanted>
inline constexpr auto kFieldsWith = [] {
  constexpr auto kHas = [](const FieldInfo& info) { return info.has(Wanted); };
  std::array<Field, std::count_if(std::begin(kFields), std::end(kFields), kHas)> fields{};
  size_t count = 0;
  for (const FieldInfo& info : kFields) {
    if (kHas(info)) fields[count++] = info.id;
  }
  return fields;
}();

constexpr KeyMask value_bits(const FieldInfo& info) {
  KeyMask bits{};
  for (const KeySlice& slice : info.slices) bits[slice.word] |= slice.mask();
  return bits;
}

constexpr WordSet words_of(const KeyMask& bits) {
  WordSet words = 0;
  for (unsigned word = 0; word < kKeyWords; ++word) words |= WordSet{bits[word] != 0} << word;
  return words;
}

constexpr bool overlap(const KeyMask& left, const KeyMask& right) {
  uint32_t shared = 0;
  for (unsigned word = 0; word < kKeyWords; ++word) shared |= left[word] & right[word];
  return shared != 0;
}

// A packet has a fresh value in a word only if it has any of `bits` in `word`; always if `bits` is zero.
struct WordPresence {
  KeyWord word = kWordTag;
  uint32_t bits = 0;
};

constexpr WordPresence presence_of(KeyWord word) {
  WordPresence found;
  for (const FieldInfo& info : kFields) {
    if (info.presence_word == word) return {};
    if (value_bits(info)[word] == 0) continue;
    if (info.presence_bits == 0 || (found.bits != 0 && found.word != info.presence_word)) return {};
    const bool only_in_ipv6 = info.syntax == Syntax::IpAddress && info.slices[0].word != word;
    found = {info.presence_word, found.bits | (only_in_ipv6 ? tag::kIpv6 : info.presence_bits)};
  }
  return found;
}

}  // namespace weir
