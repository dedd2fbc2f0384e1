// A row of the field table that cannot work does not compile.
#include "weir/packet/field_bits.h"
#include "weir/packet/kinds.h"

namespace weir {
namespace {

constexpr bool slices_add_up(const FieldInfo& info) {
  unsigned bits = 0;
  for (const KeySlice& slice : info.slices) {
    if (slice.shift + slice.bits > 32) return false;
    bits += slice.bits;
  }
  return info.syntax == Syntax::IpAddress ? bits == 128 : bits == info.bits && bits < 64;
}

constexpr bool has_own_bits(const FieldInfo& info) {
  const KeyMask bits = value_bits(info);
  // The engine keeps 16 bits of the tag, and sets take the upper part of the port's word.
  if (bits[kWordTag] > 0xffff || bits[kWordInPort] > 0xff) return false;
  return all_fields([&](const FieldInfo& other) {
    const bool can_meet = (kinds::with_field(info) & kinds::with_field(other)) != 0;
    return (bits[other.presence_word] & other.presence_bits) == 0 &&
           (other.id == info.id || !can_meet || !overlap(bits, value_bits(other)));
  });
}

constexpr bool traits_fit(const FieldInfo& info) {
  const WordSet wrong_words = info.has(trait::kInFrame) ? kNoteWords : ~kNoteWords;
  return (words_of(value_bits(info)) & wrong_words) == 0 &&
         (info.has(trait::kInFrame) || !info.has(trait::kInFlowKey)) &&
         (info.has(trait::kSettable) || !info.has(trait::kSetInXdp));
}

static_assert(all_fields([](const FieldInfo& info) { return &field_info(info.id) == &info; }),
              "the rows must be in the order of Field");
static_assert(all_fields(slices_add_up), "a field's slices must hold just its bits");
static_assert(all_fields(has_own_bits), "fields may share bits only if no packet has both");
static_assert(all_fields(traits_fit), "a field has kInFrame unless it lies in the words for notes");
static_assert(all_fields([](const FieldInfo& info) { return kinds::with_field(info) != 0; }),
              "kinds::with_field must know the field's presence bit");

}  // namespace
}  // namespace weir
