#include "weir/cls/engine/axes.h"

#include "weir/packet/field_bits.h"

namespace weir::engine {
namespace {

constexpr unsigned kDirectBits = 8;
constexpr unsigned kFewerDirectBits = 5;
// About what a core's own cache holds.
constexpr size_t kMostCachedRows = 8192;

bool is_prefix(uint32_t mask) { return (~mask & (~mask + 1)) == 0; }

// What a pattern's mask says beyond its port ranges.
uint32_t own_mask(const Pattern& pattern, unsigned word) {
  if (word == kWordTag) return pattern.mask[word] & 0xffff;
  return (pattern.columns >> word & 1) != 0 ? pattern.mask[word] : 0;
}

// The fewest slices of up to `width` bits that hold all the bits in use.
std::vector<KeySlice> cover(unsigned word, uint32_t used, unsigned width) {
  std::vector<KeySlice> slices;
  for (; used != 0; used &= ~slices.back().mask()) {
    const auto shift = static_cast<uint8_t>(std::countr_zero(used));
    slices.push_back({static_cast<KeyWord>(word), shift,
                      static_cast<uint8_t>(std::bit_width(used >> shift & ~(~0U << width)))});
  }
  return slices;
}

class AxisChooser {
 public:
  explicit AxisChooser(std::span<const MemberPtr> members) : members_(members) {}

  std::vector<AxisDemands> choose() && {
    KeyMask used{};
    WordSet odd = 0;
    for (const MemberPtr& member : members_) {
      const Pattern& pattern = member->product.pattern;
      for (const unsigned word : Bits(pattern.columns | 1U << kWordTag)) {
        used[word] |= own_mask(pattern, word);
        odd |= is_prefix(own_mask(pattern, word)) ? 0 : 1U << word;
      }
    }
    // Prefixes are spans, and take one axis. Any mask at all is a product of its bytes.
    WordSet searched = 0;
    size_t bytes = 0;
    size_t rows = 0;
    for (const unsigned word : Bits(words_of(used))) {
      if ((odd >> word & 1) == 0 && std::popcount(used[word]) > int{kDirectBits}) {
        searched |= 1U << word;
        continue;
      }
      for (const KeySlice& slice : cover(word, used[word], kDirectBits)) ++bytes, rows += 1U << slice.bits;
    }
    // Narrower slices take up to twice the axes, but so few rows that the packets of a burst share them.
    const bool narrower = rows * (members_.size() / kBlockBits) > kMostCachedRows && bytes <= 2 * kKeyWords;
    for (const unsigned word : Bits(words_of(used) & ~searched)) {
      for (const KeySlice& slice : cover(word, used[word], narrower ? kFewerDirectBits : kDirectBits))
        add_direct(slice);
    }
    for (uint32_t member = 0; member < members_.size(); ++member) add_spans(member, searched);
    if (axes_.empty()) axes_.push_back({Axis::Kind::Direct, {{kWordTag, 0, 1}}});
    return std::move(axes_);
  }

 private:
  void add_direct(KeySlice slice) {
    AxisDemands& axis = axes_.emplace_back(AxisDemands{Axis::Kind::Direct, {slice}});
    for (uint32_t member = 0; member < members_.size(); ++member) {
      const Pattern& pattern = members_[member]->product.pattern;
      const uint32_t mask = own_mask(pattern, slice.word) & slice.mask();
      if (mask == 0) continue;
      axis.masks.push_back({member, static_cast<uint8_t>((pattern.value[slice.word] & mask) >> slice.shift),
                            static_cast<uint8_t>(mask >> slice.shift)});
    }
  }

  void add_spans(uint32_t member, WordSet searched) {
    const Product& product = members_[member]->product;
    const Pattern& pattern = product.pattern;
    const auto add_one = [&](KeySlice slice, uint32_t first, uint32_t last) {
      if (first != 0 || last != slice.mask() >> slice.shift)
        axis_for({&slice, 1}, member).spans.push_back({member, first, last});
    };
    for (const unsigned word : Bits(searched & pattern.columns))
      add_one({static_cast<KeyWord>(word), 0, 32}, pattern.value[word],
              pattern.value[word] | ~pattern.mask[word]);
    add_one({kWordPorts, 16, 16}, pattern.low >> 16, pattern.high >> 16);
    add_one({kWordPorts, 0, 16}, pattern.low & 0xffff, pattern.high & 0xffff);
    for (const auto& list : product.lists) {
      AxisDemands& axis = axis_for(list->slices, member);
      for (const SpanList::Span& span : list->spans) axis.spans.push_back({member, span.first, span.last});
    }
  }

  // Where two fields of one member lie in the same bits, each gets an axis.
  AxisDemands& axis_for(std::span<const KeySlice> slices, uint32_t member) {
    const auto same = [](KeySlice a, KeySlice b) {
      return a.word == b.word && a.shift == b.shift && a.bits == b.bits;
    };
    for (AxisDemands& axis : axes_) {
      if (!axis.spans.empty() && axis.spans.back().member != member &&
          std::ranges::equal(axis.slices, slices, same))
        return axis;
    }
    return axes_.emplace_back(AxisDemands{slices.size() == 1 ? Axis::Kind::Narrow : Axis::Kind::Wide,
                                          {slices.begin(), slices.end()}});
  }

  std::span<const MemberPtr> members_;
  std::vector<AxisDemands> axes_;
};

}  // namespace

unsigned AxisDemands::bits() const {
  unsigned sum = 0;
  for (const KeySlice& slice : slices) sum += slice.bits;
  return sum;
}

std::vector<AxisDemands> choose_axes(std::span<const MemberPtr> members) {
  return AxisChooser(members).choose();
}

}  // namespace weir::engine
