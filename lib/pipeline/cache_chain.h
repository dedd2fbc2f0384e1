#pragma once

#include <vector>

#include "weir/cls/stage.h"

namespace weir {

// Stages in a row whose answers one entry of a flow cache holds. It never changes, so any thread may read it.
struct CacheChain {
  // The bits of a word that some rule reads. They count only in packets with one of the presence bits, if
  // there are any, since in others the word is stale.
  struct Word {
    KeyWord word;
    KeyWord presence_word;
    uint32_t presence_bits;
    uint32_t mask;
  };

  uint64_t stamp = 0;  // no other chain of any version has it
  size_t first_stage = 0;
  std::vector<const Classifier*> classifiers;
  std::vector<Word> words;
};

// Stages that are null cannot be part of a chain. With `only_costly`, chains that a cache could not beat are
// left out.
std::vector<CacheChain> find_cache_chains(std::span<const Classifier* const> stages, Version version,
                                          bool only_costly);

}  // namespace weir
