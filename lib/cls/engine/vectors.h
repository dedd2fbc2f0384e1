// Bit vectors (Lakshman and Stiliadis, 1998) hold the rules that no hash table tells apart.
//
// Each part of the key that the rules read is an axis, which their edges cut into intervals. An interval has
// a row with a bit for each rule that allows it, in winning order. So the lowest bit of the AND of a packet's
// rows is its rule, at a cost that lists, ranges and masks do not raise.
//
// Rows are cut into blocks of 1,024 bits, so that a packet stops at the first block with a hit. Where there
// are many intervals, equal rows are stored once, which keeps memory linear in the number of rules.
#pragma once

#include <climits>
#include <span>
#include <stop_token>

#include "weir/base/zeroed_block.h"
#include "weir/cls/engine/product.h"

namespace weir::engine {

inline constexpr unsigned kBlockBits = 1024;
inline constexpr unsigned kLineBits = 512;
// Patterns take at most four axes for each word of the key and two for the ports, and each field's lists one.
inline constexpr unsigned kMostAxes = 4 * kKeyWords + 2 + kFieldCount + 2;
// A pass of the lookup takes the rows of so many axes at once. Those with no bit left skip the later passes.
inline constexpr unsigned kMostAxesInPass = 6;

struct alignas(64) BitRow {
  uint64_t word[kBlockBits / 64];

  bool test(unsigned bit) const { return (word[bit / 64] >> bit % 64 & 1) != 0; }
  void flip(unsigned bit) { word[bit / 64] ^= uint64_t{1} << bit % 64; }
  bool any() const {
    return std::ranges::any_of(word, [](uint64_t bits) { return bits != 0; });
  }
};

// Finds a number's interval, which is how many of the intervals' last values lie below it. The processor
// compares only signed numbers, so all are held with their top bit flipped.
struct SearchTree {
  static constexpr unsigned kFanOut = 16;
  static constexpr unsigned kMostInRegisters = 256;
  static constexpr int32_t flipped(uint32_t value) { return static_cast<int32_t>(value ^ 0x80000000U); }

  struct alignas(64) Node {
    int32_t last[kFanOut];  // padded with the highest number
  };
  // The root is first. The last level has a number for each interval, and each other one for each node below.
  std::vector<std::vector<Node>> levels;

  // For AVX-512, which searches the upper levels in registers: their lowest as a binary heap, from index 1.
  std::vector<Node> heap;
  unsigned heap_depth = 0;
  unsigned levels_in_heap = 0;
};

struct Axis {
  enum class Kind : uint8_t {
    Direct,  // up to eight bits, each value of which is an interval
    Narrow,  // bits of one word, searched in `tree`
    Wide     // bits of several, searched in `wide_lasts`
  };
  Kind kind = Kind::Direct;
  std::vector<KeySlice> slices;
  uint32_t first_interval = 0;  // the intervals of all axes are numbered together
  uint32_t scale = 1;           // times this gives an index into Block::row_of, or else the row's place
  SearchTree tree;
  std::vector<FieldValue> wide_lasts;
  // Every member that asks anything of a wide axis needs these bits of the tag, such as that of IPv6.
  uint32_t needed_tag = 0;
};

struct Block {
  // The place of each interval's row, in words of Vectors::rows. If this is empty, the rows follow each other
  // from `first_word` on.
  std::vector<uint32_t> row_of;
  uint32_t first_word = 0;
  std::vector<Answer> answers;    // by bit
  std::vector<uint32_t> results;  // theirs again, close together
  unsigned most_checks = 0;       // no packet hits more partial members
};

// It never changes, so any thread may read it.
struct Vectors {
  std::vector<Axis> axes;  // those that rule out most come first
  std::vector<Block> blocks;
  ZeroedBlock rows;
  unsigned lines = 0;  // cache lines in a row: one if that holds all the members, or two
  size_t search_steps = 0;
  WordSet words_read = 0;

  // Lookups do not read these.
  std::vector<MemberPtr> members;  // in winning order
  size_t weight = 0;               // their sum
  size_t bytes = 0;
};
using VectorsPtr = std::shared_ptr<const Vectors>;

// Builds as many as the members need, which are in winning order. Any thread may call it. If stopped, it soon
// returns with only some of them.
std::vector<VectorsPtr> build_vectors(std::span<const MemberPtr> members, const std::stop_token& stop = {});

}  // namespace weir::engine
