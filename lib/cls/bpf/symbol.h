#pragma once

#include "weir/cls/bpf/facts.h"

namespace weir::bpf {

// What a register of a classic program holds, in terms of the frame.
struct Symbol {
  enum class Kind : uint8_t {
    Unknown,
    Constant,  // `number`
    Field,     // (the `size` bytes at `place` & `number`) >> `shift`
    Offset,    // `place` itself
  };

  Kind kind = Kind::Unknown;
  uint8_t size = 0;
  uint8_t shift = 0;
  uint32_t number = 0;
  Place place;

  static Symbol constant(uint32_t value) { return {.kind = Kind::Constant, .number = value}; }
  static Symbol field(Place at, unsigned bytes) {
    return {Kind::Field, static_cast<uint8_t>(bytes), 0, UINT32_MAX >> (32 - 8 * bytes), at};
  }
  static Symbol offset(Place at) { return {.kind = Kind::Offset, .place = at}; }

  bool is(Kind wanted) const { return kind == wanted; }
  bool operator==(const Symbol&) const = default;
};

// Loads further into a frame than this are not followed.
inline constexpr uint32_t kFarthestOffset = 0xfff0;

// The result of an arithmetic operation. A division by zero gives Unknown.
Symbol calculate(unsigned operation, const Symbol& left, const Symbol& right);

// Whether a conditional jump can go the way `outcome`. If so, adds what that tells of the frame to `facts`.
bool assume(unsigned test, const Symbol& left, const Symbol& right, bool outcome, Facts& facts);

}  // namespace weir::bpf
