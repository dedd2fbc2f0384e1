#pragma once

#include <memory>
#include <vector>

#include "weir/cls/engine/format.h"
#include "weir/packet/match.h"

namespace weir::engine {

// The values that a rule allows a number in the key to have.
struct SpanList {
  struct Span {
    FieldValue first;
    FieldValue last;
  };
  std::vector<KeySlice> slices;  // the number's parts, the most significant first
  std::vector<Span> spans;       // rising, and not touching
};

// What one bit of a bit vector can say: a pattern, and a list for each of any number of fields.
struct Product {
  Pattern pattern;
  std::vector<std::shared_ptr<const SpanList>> lists;

  // Building its bit takes time and memory in proportion to this.
  size_t weight() const {
    size_t sum = 4;
    for (const auto& list : lists) sum += list->spans.size();
    return sum;
  }

  void add_bits_read(KeyMask& bits) const {
    pattern.add_bits_read(bits);
    for (const auto& list : lists) {
      // No bit matters below the lowest at which a span begins or ends.
      FieldValue edges = 0;
      for (const SpanList::Span& span : list->spans) edges |= span.first | (span.last + 1);
      FieldValue mask = edges | -edges;
      for (auto slice = list->slices.rbegin(); slice != list->slices.rend(); mask >>= slice++->bits)
        bits[slice->word] |= static_cast<uint32_t>(mask) << slice->shift & slice->mask();
    }
  }
};

// One product of one rule. It never changes, so any thread may read it.
struct Member {
  Product product;
  Answer answer;
};
using MemberPtr = std::shared_ptr<const Member>;

}  // namespace weir::engine
