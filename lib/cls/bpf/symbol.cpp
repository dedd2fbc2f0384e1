#include "weir/cls/bpf/symbol.h"

#include <bit>

#include "weir/cls/bpf/opcodes.h"

namespace weir::bpf {
namespace {

using SymbolKind = Symbol::Kind;

Symbol fold(unsigned operation, uint32_t left, uint32_t right) {
  switch (operation) {
    case op::kAdd:
      return Symbol::constant(left + right);
    case op::kSub:
      return Symbol::constant(left - right);
    case op::kMul:
      return Symbol::constant(left * right);
    case op::kAnd:
      return Symbol::constant(left & right);
    case op::kOr:
      return Symbol::constant(left | right);
    default:
      return {};  // libpcap's optimiser leaves few constants to fold
  }
}

// `field` is the idiom (tcp[12] & 0xf0) >> 2, read from behind the IP header that `offset` skips.
bool is_tcp_length(const Symbol& field, const Symbol& offset) {
  return field.is(SymbolKind::Field) && field.size == 1 && field.number == 0xf0 && field.shift == 2 &&
         field.place.anchor == offset.place.anchor && offset.place.anchor.tcp_length_at == Anchor::kUnused;
}

Symbol add_to_offset(const Symbol& offset, const Symbol& addend) {
  Place place = offset.place;
  if (addend.is(SymbolKind::Constant) && uint64_t{addend.number} + place.offset <= kFarthestOffset)
    return Symbol::offset(place + addend.number);
  if (!is_tcp_length(addend, offset)) return {};
  place.anchor.tcp_length_at = static_cast<uint16_t>(addend.place.offset);
  return Symbol::offset(place);
}

// Whether the field's bytes can have, or can fail to have, the bits `wanted`.
bool assume_bits(const Symbol& field, KnownBits wanted, bool outcome, Facts& facts) {
  const KnownBits known = facts.bits(field.place, field.size);
  if (((known.value ^ wanted.value) & known.mask & wanted.mask) != 0) return !outcome;
  const uint32_t open = wanted.mask & ~known.mask;
  if (open == 0) return outcome;
  if (outcome) {
    facts.learn_bits(field.place, field.size, wanted);
  } else if (std::has_single_bit(open)) {
    facts.learn_bits(field.place, field.size, {~wanted.value & open, open});
  }
  return true;
}

bool is_whole(const Symbol& field) { return field == Symbol::field(field.place, field.size); }

bool assume_equal(const Symbol& field, uint32_t number, bool outcome, Facts& facts) {
  const uint64_t wanted = uint64_t{number} << field.shift;
  if ((wanted & ~uint64_t{field.number}) != 0) return !outcome;
  if (is_whole(field)) {
    const Interval known = facts.interval(field.place, field.size);
    if (number < known.low || number > known.high) return !outcome;
  }
  return assume_bits(field, {static_cast<uint32_t>(wanted), field.number}, outcome, facts);
}

bool assume_at_least(const Symbol& field, uint64_t least, bool outcome, Facts& facts) {
  if (!is_whole(field)) return true;
  const Interval known = facts.interval(field.place, field.size);
  if (least <= known.low) return outcome;
  if (least > known.high) return !outcome;
  const auto bound = static_cast<uint32_t>(least);
  facts.learn_interval(field.place, field.size,
                       outcome ? Interval{.low = bound} : Interval{.high = bound - 1});
  return true;
}

}  // namespace

Symbol calculate(unsigned operation, const Symbol& left, const Symbol& right) {
  if (operation == op::kAdd && left.is(SymbolKind::Offset)) return add_to_offset(left, right);
  if (operation == op::kAdd && right.is(SymbolKind::Offset)) return add_to_offset(right, left);
  if (!right.is(SymbolKind::Constant)) return {};
  if (left.is(SymbolKind::Constant)) return fold(operation, left.number, right.number);
  if (!left.is(SymbolKind::Field)) return {};

  Symbol field = left;
  if (operation == op::kAnd) {
    field.number &= right.number << field.shift;
  } else if (operation == op::kRsh && right.number < 32U - field.shift) {
    field.shift += right.number;
    field.number &= UINT32_MAX << field.shift;
  } else {
    return {};
  }
  return field;
}

bool assume(unsigned test, const Symbol& left, const Symbol& right, bool outcome, Facts& facts) {
  if (!right.is(SymbolKind::Constant)) return true;
  const uint32_t number = right.number;
  const uint64_t least = uint64_t{number} + (test == op::kJgt ? 1 : 0);
  if (left.is(SymbolKind::Constant)) {
    return outcome == (test == op::kJeq    ? left.number == number
                       : test == op::kJset ? (left.number & number) != 0
                                           : left.number >= least);
  }
  if (!left.is(SymbolKind::Field)) return true;
  if (test == op::kJeq) return assume_equal(left, number, outcome, facts);
  if (test == op::kJset) return assume_bits(left, {0, left.number & number << left.shift}, !outcome, facts);
  return assume_at_least(left, least, outcome, facts);
}

}  // namespace weir::bpf
