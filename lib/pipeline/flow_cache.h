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
  explicit FlowCache(CacheCounters& counters);

  // Comes before each burst. Only with `admit` are its misses entered, which evicts other flows.
  void begin(bool admit) noexcept {
    chain_ = nullptr;
    admit_ = admit;
  }

  // As Classifier::classify, for one of the chain's stages.
  void classify(const CacheChain& chain, size_t stage, const Burst& burst, PacketMask packets,
                Matches& found) noexcept;

  // These packets' keys may have changed.
  void forget(PacketMask packets) noexcept {
    tried_ &= ~packets;
    known_ &= ~packets;
  }

 private:
  static constexpr unsigned kSlotBits = 16;
  static constexpr unsigned kCellsInLine = 16;
  static constexpr unsigned kStampCells = 2;
  static constexpr size_t kMostLines =
      (kStampCells + CacheChain::kMostStages + kKeyWords - 1) / kCellsInLine + 1;

  void make_keys(const Burst& burst) noexcept;
  PacketMask find(PacketMask packets) noexcept;
  void enter(const Burst& burst, PacketMask packets, Matches& scratch) noexcept;
  uint32_t* cells(size_t cell) const noexcept;

  // An entry is cells: the stamp, the rules, and the key. Those that overflow a line lie in further arrays,
  // which most policies never touch.
  ZeroedBlock entries_;
  CacheCounters& counters_;
  const ColumnHash hasher_;

  // For the burst in hand.
  const CacheChain* chain_ = nullptr;
  bool admit_ = false;
  PacketMask tried_ = 0;
  PacketMask known_ = 0;
  alignas(64) uint32_t keys_[kKeyWords][kMaxBurst] = {};
  uint32_t entry_[kMaxBurst] = {};  // its first cell
  RuleId rules_[CacheChain::kMostStages][kMaxBurst] = {};
};

}  // namespace weir
