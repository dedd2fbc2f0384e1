#include "weir/pipeline/cache_chain.h"

#include "weir/packet/field_bits.h"
#include "weir/pipeline/flow_cache.h"
#include "weir/pipeline/spec.h"

namespace weir {
namespace {

// A hit costs less than one hash table, but more than a scan of a few rules.
constexpr size_t kFewestProbesWorthCaching = 1;

CacheChain::Word cached_word(KeyWord word, uint32_t mask) {
  static constexpr auto kPresence = [] {
    std::array<WordPresence, kKeyWords> table;
    for (unsigned each = 0; each < kKeyWords; ++each) table[each] = presence_of(static_cast<KeyWord>(each));
    return table;
  }();
  return {word, kPresence[word].word, kPresence[word].bits, mask};
}

}  // namespace

std::vector<CacheChain> find_cache_chains(std::span<const Classifier* const> stages, Version version,
                                          bool only_costly) {
  std::vector<CacheChain> chains;
  for (size_t first = 0; first < stages.size();) {
    KeyUse all;
    size_t end = first;
    for (; end < stages.size() && end - first < FlowCache::kMostStages; ++end) {
      const std::optional<KeyUse> use = stages[end] != nullptr ? stages[end]->key_use() : std::nullopt;
      if (!use) break;
      for (unsigned word = 0; word < kKeyWords; ++word) all.bits[word] |= use->bits[word];
      all.probes += use->probes;
    }
    if (end > first && (!only_costly || all.probes >= kFewestProbesWorthCaching)) {
      CacheChain& chain = chains.emplace_back(
          CacheChain{version * kMaxStages + first, first, {stages.begin() + first, stages.begin() + end}});
      for (unsigned word = 0; word < kKeyWords; ++word) {
        if (all.bits[word] != 0)
          chain.words.push_back(cached_word(static_cast<KeyWord>(word), all.bits[word]));
      }
    }
    first = std::max(end, first + 1);
  }
  return chains;
}

}  // namespace weir
