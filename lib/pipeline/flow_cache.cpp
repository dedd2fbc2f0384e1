#include "weir/pipeline/flow_cache.h"

#include <algorithm>

#include "weir/packet/lanes.h"

namespace weir {
namespace {

// The compiler's own vectors, so that one text serves processors with AVX2 and without.
using FourCells [[gnu::vector_size(16), gnu::may_alias]] = uint32_t;
using EightCells [[gnu::vector_size(32), gnu::may_alias]] = uint32_t;

[[gnu::always_inline]] inline EightCells& eight_at(uint32_t* cells) {
  return *reinterpret_cast<EightCells*>(cells);
}

[[gnu::always_inline]] inline const EightCells& eight_at(const uint32_t* cells) {
  return *reinterpret_cast<const EightCells*>(cells);
}

// Turns four cells of each of eight entries into four columns.
[[gnu::always_inline]] inline void transpose_cells(const uint32_t* cells, const uint32_t* entries,
                                                   uint32_t (*columns)[kMaxBurst], size_t at) {
  EightCells row[4];
#pragma GCC unroll 4
  for (size_t i = 0; i < 4; ++i) {
    row[i] = __builtin_shufflevector(*reinterpret_cast<const FourCells*>(cells + entries[at + i]),
                                     *reinterpret_cast<const FourCells*>(cells + entries[at + i + 4]), 0, 1,
                                     2, 3, 4, 5, 6, 7);
  }
  const EightCells low[] = {__builtin_shufflevector(row[0], row[1], 0, 8, 1, 9, 4, 12, 5, 13),
                            __builtin_shufflevector(row[2], row[3], 0, 8, 1, 9, 4, 12, 5, 13)};
  const EightCells high[] = {__builtin_shufflevector(row[0], row[1], 2, 10, 3, 11, 6, 14, 7, 15),
                             __builtin_shufflevector(row[2], row[3], 2, 10, 3, 11, 6, 14, 7, 15)};
  eight_at(columns[0] + at) = __builtin_shufflevector(low[0], low[1], 0, 1, 8, 9, 4, 5, 12, 13);
  eight_at(columns[1] + at) = __builtin_shufflevector(low[0], low[1], 2, 3, 10, 11, 6, 7, 14, 15);
  eight_at(columns[2] + at) = __builtin_shufflevector(high[0], high[1], 0, 1, 8, 9, 4, 5, 12, 13);
  eight_at(columns[3] + at) = __builtin_shufflevector(high[0], high[1], 2, 3, 10, 11, 6, 7, 14, 15);
}

constexpr unsigned kHashBitsInStamp = 8;

// One word of the keys. It is zero for a packet that lacks its header.
struct KeyPart {
  [[gnu::always_inline]] void take(const Burst& burst, const CacheChain::Word& word) {
    values = burst.key.word[word.word];
    presence = burst.key.word[word.presence_word];
    mask = word.mask;
    presence_bits = word.presence_bits;
    if_absent = word.presence_bits == 0 ? 1 : 0;  // every packet has such a word
  }
  [[gnu::always_inline]] void write(uint32_t* key, size_t at) const {
    const auto absent = reinterpret_cast<EightCells>((eight_at(presence + at) & presence_bits) == if_absent);
    eight_at(key + at) = ~absent & eight_at(values + at) & mask;
  }

  const uint32_t* values;
  const uint32_t* presence;
  uint32_t mask;
  uint32_t presence_bits;
  uint32_t if_absent;
};

}  // namespace

FlowCache::FlowCache(CacheCounters& counters)
    : entries_(size_t{kArrays} * kCellsInArray * sizeof(uint32_t)), counters_(counters) {}

// Adding an entry's place gives that cell of the entry.
[[gnu::always_inline]] inline uint32_t* FlowCache::cells(size_t cell) const noexcept {
  return reinterpret_cast<uint32_t*>(entries_.data()) + cell / kCellsTogether * kCellsInArray +
         cell % kCellsTogether;
}

// Turns eight hashes in `bucket_` into buckets and stamps.
[[gnu::always_inline]] inline void FlowCache::place_keys(size_t at, uint64_t stamp,
                                                         uint32_t first_stage) noexcept {
  // Chains with the same key must not evict each other.
  const EightCells hash = eight_at(bucket_ + at) + (first_stage << (32 - kBucketBits));
  eight_at(bucket_ + at) = (hash >> (32 - kBucketBits)) * (2 * kCellsTogether);
  eight_at(wanted_[0] + at) =
      hash << kBucketBits >> (32 - kHashBitsInStamp) | static_cast<uint32_t>(stamp << kHashBitsInStamp);
  eight_at(wanted_[1] + at) = EightCells{} + static_cast<uint32_t>(stamp >> (32 - kHashBitsInStamp));
}

void FlowCache::make_keys(const Burst& burst) noexcept {
  const size_t parts = chain_->words.size();
  ColumnHash::Column columns[kKeyWords];
  for (size_t place = 0; place < parts; ++place) {
    KeyPart part;
    part.take(burst, chain_->words[place]);
    for (size_t at = 0; at < kMaxBurst; at += 8) part.write(wanted_[kStampCells + place], at);
    columns[place] = {wanted_[kStampCells + place], ~0U};
  }
  hasher_.of_many({columns, parts}, bucket_);
  for (size_t at = 0; at < kMaxBurst; at += 8) place_keys(at, chain_->stamp, chain_->first_stage);
}

// `Parts` is 0 for any number.
template <unsigned Parts>
WEIR_AVX2 void FlowCache::make_keys_with_avx2(const Burst& burst, unsigned end) noexcept {
  constexpr unsigned kMostParts = Parts != 0 ? Parts : unsigned{kKeyWords};
  const size_t count = Parts != 0 ? Parts : chain_->words.size();
  KeyPart parts[kMostParts];
  const uint32_t* columns[kMostParts];
  __m256i masks[kMostParts];
#pragma GCC unroll 4
  for (size_t place = 0; place < count; ++place) {
    parts[place].take(burst, chain_->words[place]);
    columns[place] = wanted_[kStampCells + place];
    masks[place] = lanes::spread(~0U);
  }
  const ColumnHash::Avx2<kMostParts> hasher(hasher_, count);
  const uint64_t stamp = chain_->stamp;
  const auto first_stage = static_cast<uint32_t>(chain_->first_stage);
  for (size_t at = 0; at < end; at += 8) {
#pragma GCC unroll 4
    for (size_t place = 0; place < count; ++place) parts[place].write(wanted_[kStampCells + place], at);
    lanes::store8(bucket_ + at, hasher.of_eight(columns, masks, at));
    place_keys(at, stamp, first_stage);
  }
}

// The first cell tells the two entries of a bucket apart, so only one of them is loaded.
[[gnu::always_inline]] inline void FlowCache::load_entries(unsigned end) noexcept {
  const uint32_t* const seconds = cells(0) + kCellsTogether;
  Column entries;
  for (size_t at = 0; at < end; at += 8) {
#pragma GCC unroll 8
    for (size_t i = at; i < at + 8; ++i)
      entries[i] = bucket_[i] + kCellsTogether * uint32_t{seconds[bucket_[i]] == wanted_[0][i]};
  }
  const size_t size = first_rule_cell() + chain_->classifiers.size();
  for (size_t cell = 0; cell < size; cell += 4) {
    const uint32_t* const from = cells(cell);
    for (size_t at = 0; at < end; at += 8) transpose_cells(from, entries, loaded_ + cell, at);
  }
}

// The first stage is classified in any case. Entries that are not the packets' own can only hide a stage.
[[gnu::always_inline]] inline void FlowCache::find_stages_without_rule(unsigned end) noexcept {
  uint32_t found = 0;
  const Column* const columns = loaded_ + first_rule_cell();
  for (size_t place = 1, stages = chain_->classifiers.size(); place < stages; ++place) {
    const uint32_t* const rules = columns[place];
    EightCells shared = eight_at(rules);  // no rule's id has all the bits of kNoRule
    if (end > kMaxBurst - 8) {
#pragma GCC unroll 8
      for (size_t at = 8; at < kMaxBurst; at += 8) shared &= eight_at(rules + at);
    } else {
      for (size_t at = 8; at < end; at += 8) shared &= eight_at(rules + at);
    }
    const EightCells lacking = shared ^ kNoRule;
    const auto halves = reinterpret_cast<__m128i>(__builtin_shufflevector(lacking, lacking, 0, 1, 2, 3) |
                                                  __builtin_shufflevector(lacking, lacking, 4, 5, 6, 7));
    found |= static_cast<uint32_t>(_mm_testz_si128(halves, halves)) << place;
  }
  stages_without_rule_ = found;
}

// Returns the hits, which mean nothing from packet `end` on.
[[gnu::always_inline]] inline PacketMask FlowCache::compare_entries(unsigned end) noexcept {
  load_entries(end);
  find_stages_without_rule(end);
  EightCells wrong[kMaxBurst / 8] = {};
  for (size_t cell = 0, size = first_rule_cell(); cell < size; ++cell) {
#pragma GCC unroll 8
    for (size_t at = 0; at < kMaxBurst; at += 8)
      wrong[at / 8] |= eight_at(loaded_[cell] + at) ^ eight_at(wanted_[cell] + at);
  }
  Column differences;
  std::memcpy(differences, wrong, sizeof differences);
  return packets_with(differences, 0U);
}

PacketMask FlowCache::find(const Burst& burst, unsigned end) noexcept {
  make_keys(burst);
  return compare_entries(end);
}

WEIR_AVX2 PacketMask FlowCache::find_with_avx2(const Burst& burst, unsigned end) noexcept {
  constexpr unsigned kFiveTupleParts = 4;
  chain_->words.size() == kFiveTupleParts ? make_keys_with_avx2<kFiveTupleParts>(burst, end)
                                          : make_keys_with_avx2<0>(burst, end);
  return compare_entries(end);
}

void FlowCache::classify(const CacheChain& chain, size_t stage, const Burst& burst, PacketMask packets,
                         Matches& found) noexcept {
  if (std::exchange(chain_, &chain) != &chain) tried_ = known_ = 0;
  if (const PacketMask fresh = packets & ~tried_; fresh != 0) {
    tried_ |= fresh;
    const unsigned end = std::bit_width(tried_);
    known_ = tried_ & (avx2_ ? find_with_avx2(burst, end) : find(burst, end));
    const PacketMask misses = fresh & ~known_;
    counters_.hits.add(std::popcount(fresh & known_));
    counters_.misses.add(std::popcount(misses));
    if (admit_ && misses != 0) enter(burst, misses, found);
  }
  Column& rules = loaded_[first_rule_cell() + stage - chain.first_stage];
  if (const PacketMask unknown = packets & ~known_; unknown != 0) {
    chain.classifiers[stage - chain.first_stage]->classify(burst, unknown, found);
    if (std::popcount(unknown) > std::popcount(packets) / 2) {
      for (const unsigned i : Bits(packets & known_)) found.rule[i] = rules[i];
      return;
    }
    for (const unsigned i : Bits(unknown)) rules[i] = found.rule[i];
  }
  std::memcpy(found.rule, rules, sizeof rules);
}

// Asks every stage, also those that the packets may never reach. Such classifiers have no side effects.
void FlowCache::enter(const Burst& burst, PacketMask packets, Matches& scratch) noexcept {
  const size_t rules_at = first_rule_cell();
  size_t size = rules_at;
  for (const Classifier* classifier : chain_->classifiers) {
    classifier->classify(burst, packets, scratch);
    for (const unsigned i : Bits(packets)) loaded_[size][i] = scratch.rule[i];
    ++size;
  }
  for (const unsigned i : Bits(packets)) {
    const uint32_t first = cells(0)[bucket_[i]] ^ wanted_[0][i];
    const uint32_t second = cells(0)[bucket_[i] + kCellsTogether] ^ wanted_[0][i];
    // An entry with another stamp is most likely an old version's, and goes first.
    const bool takes_second = second == 0 || (first != 0 && first >> kHashBitsInStamp == 0 &&
                                              (second >> kHashBitsInStamp != 0 || ++evictions_ % 2 == 0));
    const uint32_t entry = bucket_[i] + (takes_second ? kCellsTogether : 0);
    for (size_t cell = 0; cell < size; ++cell)
      cells(cell)[entry] = cell < rules_at ? wanted_[cell][i] : loaded_[cell][i];
  }
  known_ |= packets;
  stages_without_rule_ = 0;
}

}  // namespace weir
