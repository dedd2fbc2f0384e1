// Prefix lengths that stand apart from their addresses, in a column or under a key of their own.
#pragma once

#include <optional>

#include "weir/cls/sets/ranges.h"

namespace weir {

// What a heading or a key says of the numbers under it.
enum class LengthName : uint8_t {
  Other,    // such as `port`
  Unknown,  // it says nothing
  Likely,   // such as `len`, which a packet has too
  Certain,  // such as `prefix`
};
LengthName judge_length_name(std::string_view name);

// Whether a prefix of that length starts at the address.
bool fits_length(const sets::AnyRange& address, uint64_t length);

// How well some numbers do as the lengths of their addresses.
struct LengthTally {
  size_t pairs = 0;
  size_t in_range = 0;
  size_t fitting = 0;
  size_t zero_bits = 0;  // behind the fitting lengths; each halves the chance of a coincidence

  void count(const sets::AnyRange& address, uint64_t length);
  bool all_fit() const { return fitting == pairs; }
};

}  // namespace weir
