#pragma once

#include "weir/cls/engine/vectors.h"

namespace weir::engine {

// An axis, and what each member asks of it. A member that is not named allows every value.
struct AxisDemands {
  struct Masked {
    uint32_t member;
    uint8_t value;
    uint8_t mask;
  };
  struct Span {
    uint32_t member;
    FieldValue first;
    FieldValue last;
  };

  Axis::Kind kind;
  std::vector<KeySlice> slices;
  std::vector<Masked> masks;  // for a direct axis
  std::vector<Span> spans;    // for the others; those of one member are together, and do not touch

  unsigned bits() const;
};

// Chooses the axes that say all that the members do. There is at least one. Any thread may call it.
std::vector<AxisDemands> choose_axes(std::span<const MemberPtr> members);

}  // namespace weir::engine
