#include "weir/cls/engine/vectors.h"

#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cstring>

#include "weir/cls/engine/axes.h"
#include "weir/cls/engine/steps.h"

namespace weir::engine {
namespace {

// Blocks share their axes' searches, but each has a row number for every interval of them all.
constexpr size_t kMostBlocks = 32;
constexpr size_t kMostWeightTimesBlocks = size_t{8} << 20;
constexpr size_t kMostIntervalsWithOwnRows = 6144;

SearchTree make_tree(const std::vector<uint32_t>& interval_lasts) {
  using Node = SearchTree::Node;
  constexpr unsigned kFanOut = SearchTree::kFanOut;
  const auto nodes_of = [](const std::vector<int32_t>& numbers) {
    std::vector<Node> nodes((numbers.size() + kFanOut - 1) / kFanOut);
    for (size_t i = 0; i < nodes.size() * kFanOut; ++i)
      nodes[i / kFanOut].last[i % kFanOut] = i < numbers.size() ? numbers[i] : INT32_MAX;
    return nodes;
  };
  SearchTree tree;
  std::vector<int32_t> lasts(interval_lasts.size());
  std::ranges::transform(interval_lasts, lasts.begin(), SearchTree::flipped);
  for (;;) {
    if (lasts.size() <= SearchTree::kMostInRegisters && tree.levels_in_heap++ == 0) {
      tree.heap_depth = std::bit_width(lasts.size() - 1);
      // A depth is loaded as whole nodes.
      std::vector<int32_t> heap((size_t{1} << tree.heap_depth) + kFanOut, INT32_MAX);
      for (unsigned depth = 0; depth < tree.heap_depth; ++depth) {
        for (size_t i = 0; i < size_t{1} << depth; ++i) {
          const size_t middle = ((2 * i + 1) << (tree.heap_depth - depth - 1)) - 1;
          if (middle < lasts.size()) heap[(size_t{1} << depth) + i] = lasts[middle];
        }
      }
      tree.heap = nodes_of(heap);
    }
    const std::vector<Node>& level = *tree.levels.insert(tree.levels.begin(), nodes_of(lasts));
    if (level.size() == 1) return tree;
    lasts.clear();
    for (const Node& node : level) lasts.push_back(node.last[kFanOut - 1]);
  }
}

// Stores rows, and finds the ones that it has.
class RowPool {
 public:
  explicit RowPool(unsigned lines) : row_bytes_(lines * kLineBits / 8) {}

  uint32_t number_of(const BitRow& row) {
    const auto next = static_cast<uint32_t>(bytes_.size() / row_bytes_);
    if (2 * (size_t{next} + 1) > slots_.size()) grow();
    const auto hash = static_cast<uint32_t>(hash_(ByteView(reinterpret_cast<const char*>(&row), row_bytes_)));
    size_t at = hash & (slots_.size() - 1);
    for (; slots_[at].number != kFree; at = (at + 1) & (slots_.size() - 1)) {
      if (slots_[at].hash == hash &&
          std::memcmp(&bytes_[slots_[at].number * row_bytes_], &row, row_bytes_) == 0)
        return slots_[at].number;
    }
    slots_[at] = {hash, next};
    const auto* const first = reinterpret_cast<const std::byte*>(&row);
    bytes_.insert(bytes_.end(), first, first + row_bytes_);
    return next;
  }

  uint32_t row_words() const { return static_cast<uint32_t>(row_bytes_ / sizeof(uint64_t)); }
  void reserve(size_t rows) { bytes_.reserve(rows * row_bytes_); }

  // Hands the rows over. If the intervals are few, each gets its own copy, which spares lookups a load.
  ZeroedBlock finish(std::vector<Block>& blocks) const {
    const size_t intervals = blocks[0].row_of.size();
    if (intervals > kMostIntervalsWithOwnRows) {
      ZeroedBlock shared(bytes_.size());
      std::memcpy(shared.data(), bytes_.data(), bytes_.size());
      for (Block& block : blocks) {
        for (uint32_t& row : block.row_of) row *= row_words();
      }
      return shared;
    }
    ZeroedBlock own(blocks.size() * intervals * row_bytes_);
    uint32_t next = 0;
    for (Block& block : blocks) {
      block.first_word = next * row_words();
      for (const uint32_t row : std::exchange(block.row_of, {}))
        std::memcpy(own.data() + next++ * row_bytes_, &bytes_[row * row_bytes_], row_bytes_);
    }
    return own;
  }

 private:
  static constexpr uint32_t kFree = ~0U;
  struct Known {
    uint32_t hash = 0;
    uint32_t number = kFree;
  };

  void grow() {
    for (const Known& known :
         std::exchange(slots_, std::vector<Known>(std::max<size_t>(256, 4 * slots_.size())))) {
      if (known.number == kFree) continue;
      size_t at = known.hash & (slots_.size() - 1);
      while (slots_[at].number != kFree) at = (at + 1) & (slots_.size() - 1);
      slots_[at] = known;
    }
  }

  size_t row_bytes_;
  KeyedHash hash_;
  std::vector<std::byte> bytes_;
  std::vector<Known> slots_;
};

class VectorsBuilder {
 public:
  explicit VectorsBuilder(std::span<const MemberPtr> members)
      : blocks_((members.size() + kBlockBits - 1) / kBlockBits), pool_(members.size() <= kLineBits ? 1 : 2) {
    made_.members.assign(members.begin(), members.end());
    made_.lines = members.size() <= kLineBits ? 1 : 2;
    made_.blocks.resize(blocks_.size());
    for (size_t i = 0; i < members.size(); ++i) {
      const Member& member = *members[i];
      made_.weight += member.product.weight();
      made_.blocks[i / kBlockBits].answers.push_back(member.answer);
      made_.blocks[i / kBlockBits].results.push_back(uint32_t{member.answer.result});
      blocks_[i / kBlockBits].all.flip(i % kBlockBits);
      if (!member.answer.is_partial()) continue;
      blocks_[i / kBlockBits].partial.flip(i % kBlockBits);
      ++made_.blocks[i / kBlockBits].most_checks;
    }
    pool_.reserve(made_.weight);
  }

  void add(const AxisDemands& demands) {
    Axis axis{demands.kind, demands.slices, static_cast<uint32_t>(made_.blocks[0].row_of.size())};
    for (Work& block : blocks_) block.row = block.all, block.most_checks = 0;
    bits_set_ = rows_seen_ = 0;
    if (axis.kind == Axis::Kind::Direct) {
      fill_direct(demands);
    } else if (axis.kind == Axis::Kind::Narrow) {
      axis.tree = make_tree(sweep<uint32_t>(demands));
      made_.search_steps += axis.tree.levels.size() * steps::kNode;
    } else {
      axis.wide_lasts = sweep<FieldValue>(demands);
      axis.needed_tag = UINT16_MAX;
      for (const AxisDemands::Span& span : demands.spans) {
        const Pattern& pattern = made_.members[span.member]->product.pattern;
        axis.needed_tag &= pattern.mask[kWordTag] & pattern.value[kWordTag];
      }
      made_.search_steps += std::bit_width(axis.wide_lasts.size()) * steps::kNode;
    }
    for (size_t i = 0; i < blocks_.size(); ++i)
      made_.blocks[i].most_checks = std::min(made_.blocks[i].most_checks, blocks_[i].most_checks);
    for (const KeySlice& slice : axis.slices) made_.words_read |= 1U << slice.word;
    // The tag tells little: the traffic is mostly of the kinds that the rules name.
    const bool is_tag = axis.slices[0].word == kWordTag;
    axes_.emplace_back(is_tag ? kBlockBits : bits_set_ / std::max<size_t>(rows_seen_, 1), std::move(axis));
  }

  VectorsPtr finish() && {
    std::ranges::stable_sort(axes_, {}, [](const auto& pair) { return pair.first; });
    for (auto& [density, axis] : axes_) made_.axes.push_back(std::move(axis));
    made_.rows = pool_.finish(made_.blocks);
    for (Axis& axis : made_.axes) axis.scale = made_.blocks[0].row_of.empty() ? pool_.row_words() : 1;
    made_.bytes = made_.rows.size() + made_.members.size() * sizeof(Member) +
                  (made_.blocks.size() + 1) * made_.blocks[0].row_of.size() * sizeof(uint32_t);
    return std::make_shared<const Vectors>(std::move(made_));
  }

 private:
  // One block, while an axis is added.
  struct Work {
    BitRow all{};
    BitRow partial{};
    BitRow row{};  // of the interval at hand
    uint32_t row_of = 0;
    unsigned most_checks = 0;
  };

  uint32_t store(size_t index, const BitRow& row) {
    Work& block = blocks_[index];
    if (made_.blocks[index].most_checks != 0) {
      unsigned checks = 0;
      for (unsigned i = 0; i < std::size(row.word); ++i)
        checks += std::popcount(row.word[i] & block.partial.word[i]);
      block.most_checks = std::max(block.most_checks, checks);
    }
    if (index == 0) {
      for (const uint64_t bits : row.word) bits_set_ += std::popcount(bits);
      ++rows_seen_;
    }
    return pool_.number_of(row);
  }

  // A value's row is the AND of a row for each of its bits, so the table doubles bit by bit.
  void fill_direct(const AxisDemands& demands) {
    const unsigned bits = demands.bits();
    std::vector<BitRow> rows(size_t{1} << bits);
    auto demand = demands.masks.begin();
    for (size_t index = 0; index < blocks_.size(); ++index) {
      BitRow refusing[8][2] = {};  // by the bit's place and value
      for (; demand != demands.masks.end() && demand->member / kBlockBits == index; ++demand) {
        for (const unsigned place : Bits(demand->mask))
          refusing[place][(demand->value >> place & 1) ^ 1].flip(demand->member % kBlockBits);
      }
      rows[0] = blocks_[index].all;
      for (unsigned place = 0; place < bits; ++place) {
        for (unsigned value = 0; value < 1U << place; ++value) {
          for (unsigned i = 0; i < std::size(rows[0].word); ++i) {
            rows[value | 1U << place].word[i] = rows[value].word[i] & ~refusing[place][1].word[i];
            rows[value].word[i] &= ~refusing[place][0].word[i];
          }
        }
      }
      std::vector<uint32_t>& row_of = made_.blocks[index].row_of;
      for (size_t value = 0; value < rows.size(); ++value) {
        const bool repeats = value != 0 && std::memcmp(&rows[value], &rows[value - 1], sizeof(BitRow)) == 0;
        row_of.push_back(repeats ? row_of.back() : store(index, rows[value]));
      }
    }
  }

  // Walks up the axis, flipping a member's bit at each end of its spans. Returns the intervals' last values.
  template <class Value>
  std::vector<Value> sweep(const AxisDemands& demands) {
    struct Edge {
      Value at;
      uint32_t member;
    };
    const auto flip = [&](uint32_t member) { blocks_[member / kBlockBits].row.flip(member % kBlockBits); };
    std::vector<Edge> edges;
    edges.reserve(2 * demands.spans.size());
    const FieldValue top = low_bits(demands.bits());
    uint32_t previous = ~0U;
    for (const AxisDemands::Span& span : demands.spans) {
      if (span.member != std::exchange(previous, span.member)) flip(span.member);
      edges.push_back({static_cast<Value>(span.first), span.member});
      if (span.last != top) edges.push_back({static_cast<Value>(span.last + 1), span.member});
    }
    boost::sort::pdqsort_branchless(edges.begin(), edges.end(),
                                    [](const Edge& a, const Edge& b) { return a.at < b.at; });

    std::vector<Value> lasts;
    auto edge = edges.begin();
    uint64_t changed = (uint64_t{1} << blocks_.size()) - 1;
    for (Value at = 0;; at = edge->at, changed = 0) {
      for (; edge != edges.end() && edge->at == at; ++edge) {
        flip(edge->member);
        changed |= uint64_t{1} << edge->member / kBlockBits;
      }
      for (const unsigned index : Bits(changed)) blocks_[index].row_of = store(index, blocks_[index].row);
      for (size_t index = 0; index < blocks_.size(); ++index)
        made_.blocks[index].row_of.push_back(blocks_[index].row_of);
      if (edge == edges.end()) break;
      lasts.push_back(edge->at - 1);
    }
    lasts.push_back(~Value{0});
    return lasts;
  }

  Vectors made_;
  std::vector<Work> blocks_;
  RowPool pool_;
  std::vector<std::pair<size_t, Axis>> axes_;  // each with the mean number of bits in its rows
  size_t bits_set_ = 0;
  size_t rows_seen_ = 0;
};

// How many of the members, from the first, go into one set of vectors.
size_t fitting(std::span<const MemberPtr> members) {
  size_t weight = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    weight += members[i]->product.weight();
    const size_t blocks = i / kBlockBits + 1;
    if (i != 0 && (blocks > kMostBlocks || weight * blocks > kMostWeightTimesBlocks))
      return i < kBlockBits ? i : i / kBlockBits * kBlockBits;
  }
  return members.size();
}

}  // namespace

std::vector<VectorsPtr> build_vectors(std::span<const MemberPtr> members, const std::stop_token& stop) {
  std::vector<VectorsPtr> built;
  while (!members.empty()) {
    const std::span<const MemberPtr> some = members.first(fitting(members));
    members = members.subspan(some.size());
    const std::vector<AxisDemands> axes = choose_axes(some);
    if (axes.size() > kMostAxes) throw Error("a stage gave the lookup engine lists on too many fields");
    VectorsBuilder builder(some);
    for (const AxisDemands& axis : axes) {
      if (stop.stop_requested()) return built;
      builder.add(axis);
    }
    built.push_back(std::move(builder).finish());
  }
  return built;
}

}  // namespace weir::engine
