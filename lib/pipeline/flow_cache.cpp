#include "weir/pipeline/flow_cache.h"

#include <algorithm>

#include "weir/base/prefetch.h"

namespace weir {

FlowCache::FlowCache(CacheCounters& counters)
    : entries_((kMostLines * kCellsInLine * sizeof(uint32_t)) << kSlotBits), counters_(counters) {}

// Adding an entry's place gives that cell of the entry.
uint32_t* FlowCache::cells(size_t cell) const noexcept {
  return reinterpret_cast<uint32_t*>(entries_.data()) + ((cell / kCellsInLine * kCellsInLine) << kSlotBits) +
         cell % kCellsInLine;
}

void FlowCache::classify(const CacheChain& chain, size_t stage, const Burst& burst, PacketMask packets,
                         Matches& found) noexcept {
  if (std::exchange(chain_, &chain) != &chain) tried_ = known_ = 0;
  if (const PacketMask fresh = packets & ~tried_; fresh != 0) {
    make_keys(burst);
    const PacketMask hits = find(fresh);
    counters_.hits.add(std::popcount(hits));
    counters_.misses.add(std::popcount(fresh & ~hits));
    if (admit_ && hits != fresh) enter(burst, fresh & ~hits, found);
    tried_ |= fresh;
    known_ |= admit_ ? fresh : hits;
  }
  const size_t place = stage - chain.first_stage;
  const PacketMask unknown = packets & ~known_;
  if (unknown == 0) {
    std::copy_n(rules_[place], kMaxBurst, found.rule);
    return;
  }
  chain.classifiers[place]->classify(burst, unknown, found);
  for (const unsigned i : Bits(packets & known_)) found.rule[i] = rules_[place][i];
}

// The loops take whole columns, so that the compiler can use vectors.
void FlowCache::make_keys(const Burst& burst) noexcept {
  ColumnHash::Column columns[kKeyWords];
  for (size_t part = 0; part < chain_->words.size(); ++part) {
    const CacheChain::Word word = chain_->words[part];
    const uint32_t always = word.presence_bits == 0 ? word.mask : 0;
    uint32_t key[kMaxBurst];
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      const bool present = (burst.key.word[word.presence_word][i] & word.presence_bits) != 0;
      key[i] = burst.key.word[word.word][i] & (present ? word.mask : always);
    }
    std::copy_n(key, kMaxBurst, keys_[part]);
    columns[part] = {keys_[part], ~0U};
  }
  hasher_.of_many({columns, chain_->words.size()}, entry_);
  // Chains with the same key must not evict each other.
  const auto offset = static_cast<uint32_t>(chain_->first_stage) << (32 - kSlotBits);
  for (uint32_t& entry : entry_) entry = ((entry + offset) >> (32 - kSlotBits)) * kCellsInLine;
}

// The rules are copied out, because another packet of this burst may evict their entry.
PacketMask FlowCache::find(PacketMask packets) noexcept {
  const size_t stages = chain_->classifiers.size();
  const size_t key_at = kStampCells + stages;
  const size_t parts = chain_->words.size();
  const size_t near_parts = std::min(parts, kCellsInLine - key_at);
  const uint64_t stamp = chain_->stamp;
  for (const unsigned i : Bits(packets)) prefetch(cells(0) + entry_[i]);
  PacketMask hits = 0;
  for (const unsigned i : Bits(packets)) {
    const uint32_t* const entry = cells(0) + entry_[i];
    uint64_t wrong = load_unaligned<uint64_t>(entry) ^ stamp;
    for (size_t part = 0; part < near_parts; ++part) wrong |= entry[key_at + part] ^ keys_[part][i];
    for (size_t part = near_parts; part < parts; ++part)
      wrong |= cells(key_at + part)[entry_[i]] ^ keys_[part][i];
    for (size_t stage = 0; stage < stages; ++stage) rules_[stage][i] = entry[kStampCells + stage];
    hits |= PacketMask{wrong == 0} << i;
  }
  return hits;
}

// Asks every stage, also those that the packets may never reach. Such classifiers have no side effects.
void FlowCache::enter(const Burst& burst, PacketMask packets, Matches& scratch) noexcept {
  const size_t stages = chain_->classifiers.size();
  for (size_t stage = 0; stage < stages; ++stage) {
    chain_->classifiers[stage]->classify(burst, packets, scratch);
    for (const unsigned i : Bits(packets)) rules_[stage][i] = scratch.rule[i];
  }
  for (const unsigned i : Bits(packets)) {
    std::memcpy(cells(0) + entry_[i], &chain_->stamp, sizeof chain_->stamp);
    size_t cell = kStampCells;
    for (size_t stage = 0; stage < stages; ++stage) cells(cell++)[entry_[i]] = rules_[stage][i];
    for (size_t part = 0; part < chain_->words.size(); ++part) cells(cell++)[entry_[i]] = keys_[part][i];
  }
}

}  // namespace weir
