// Remembers which rule a flow matches in each stage of a chain. It holds rules and not verdicts, so counters,
// actions and samples go on as they would without it. Its key is just the bits that the chain's rules read:
// exact where one of them is, and a wildcard elsewhere.
#pragma once

#include "weir/base/counter.h"
#include "weir/base/keyed_hash.h"
#include "weir/base/zeroed_block.h"
#include "weir/pipeline/cache_chain.h"

namespace weir {

struct CacheCounters {
  Counter hits;
  Counter misses;
};

// Belongs to one worker.
class FlowCache {
 public:
  static constexpr size_t kMostStages = 16;  // in a chain

  explicit FlowCache(CacheCounters& counters);

  // Comes before each burst. Only with `admit` are its misses entered, which evicts other flows.
  void begin(bool admit) noexcept {
    chain_ = nullptr;
    admit_ = admit;
  }

  // As Classifier::classify, for one of the chain's stages.
  void classify(const CacheChain& chain, size_t stage, const Burst& burst, PacketMask packets,
                Matches& found) noexcept;

  // True only if classify would find no rule for any of them, as is usual in most stages of a long chain.
  bool knows_no_rule(const CacheChain* chain, size_t stage, PacketMask packets) const noexcept {
    return chain != nullptr && chain == chain_ && (packets & ~known_) == 0 &&
           (stages_without_rule_ >> (stage - chain->first_stage) & 1) != 0;
  }

  // These packets' keys may have changed.
  void forget(PacketMask packets) noexcept {
    tried_ &= ~packets;
    known_ &= ~packets;
  }

 private:
  // An entry is cells of 32 bits: two for the chain's stamp and a byte of the hash, then the key, then the
  // rules. A bucket is one cache line, with the first eight cells of two entries. Further cells lie at the
  // same places in further arrays, which most policies never touch.
  static constexpr unsigned kBucketBits = 16;
  static constexpr unsigned kCellsTogether = 8;
  static constexpr unsigned kCellsInArray = 2 * kCellsTogether << kBucketBits;
  static constexpr unsigned kStampCells = 2;
  static constexpr unsigned kArrays = (kStampCells + kKeyWords + kMostStages - 1) / kCellsTogether + 1;

  using Column = uint32_t[kMaxBurst];

  PacketMask find(const Burst& burst, unsigned end) noexcept;
  WEIR_AVX2 PacketMask find_with_avx2(const Burst& burst, unsigned end) noexcept;
  void make_keys(const Burst& burst) noexcept;
  template <unsigned Parts>
  WEIR_AVX2 void make_keys_with_avx2(const Burst& burst, unsigned end) noexcept;
  void place_keys(size_t at, uint64_t stamp, uint32_t first_stage) noexcept;
  PacketMask compare_entries(unsigned end) noexcept;
  void load_entries(unsigned end) noexcept;
  void find_stages_without_rule(unsigned end) noexcept;
  void enter(const Burst& burst, PacketMask packets, Matches& scratch) noexcept;
  uint32_t* cells(size_t cell) const noexcept;
  size_t first_rule_cell() const noexcept { return kStampCells + chain_->words.size(); }

  ZeroedBlock entries_;
  CacheCounters& counters_;
  const ColumnHash hasher_;
  const bool avx2_ = has_avx2();
  unsigned evictions_ = 0;

  // For the burst in hand.
  const CacheChain* chain_ = nullptr;
  bool admit_ = false;
  PacketMask tried_ = 0;
  PacketMask known_ = 0;
  uint32_t stages_without_rule_ = 0;              // by their place in the chain
  alignas(64) Column bucket_ = {};                // its first cell
  Column wanted_[kStampCells + kKeyWords] = {};   // by cell: what a packet's entry would begin with
  Column loaded_[kArrays * kCellsTogether] = {};  // a copy, since another packet may evict the entry
};

}  // namespace weir
