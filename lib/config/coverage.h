// Tells whether one flower match takes every packet that another takes. It may miss such a pair, but never
// claims one wrongly.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "weir/packet/kinds.h"

namespace weir {

// A match, with the values of each field sorted and merged.
class Coverage {
 public:
  // The values from `low` to `high`, or those that equal `low` under a mask that is not a prefix's.
  struct Piece {
    FieldValue low = 0;
    FieldValue high = 0;
    FieldValue mask = 0;  // the bits that all its values share
    Field field = Field::InPort;
    bool scattered = false;
    bool ipv6 = false;
    std::string_view set;  // if not empty, the piece is this set: scattered, with nothing known of its bits

    bool operator==(const Piece&) const = default;
  };

  // `match` outlives it.
  Coverage(ByteView match, std::span<const std::string> ports);

  // Takes one from `budget` for each comparison that cannot use the order, and gives up at zero.
  bool covers(const Coverage& other, size_t& budget) const;

  // Empty if the match does not name the field.
  std::span<const Piece> pieces(Field field) const;

  // Bit f is set if field f asks for more than a packet's kind can tell.
  uint64_t tested_fields() const { return tested_fields_; }

 private:
  void add_negated(std::vector<Term> terms, std::span<const std::string> ports, std::vector<Piece>& pieces);

  std::vector<Piece> pieces_;  // for a negated field, the values that are left
  std::vector<Piece> holes_;   // negated sets and masks, which pieces_ cannot leave out
  PacketKinds kinds_;
  uint64_t tested_fields_ = 0;
};

// The leading bits of `bits` in which the two values agree.
FieldValue common_prefix_mask(FieldValue left, FieldValue right, unsigned bits);

}  // namespace weir
