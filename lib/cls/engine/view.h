#pragma once

#include <memory>
#include <vector>

#include "weir/base/simd.h"
#include "weir/base/zeroed_block.h"
#include "weir/cls/engine/remainder.h"

namespace weir::engine {

// The most steps that a lookup can take, by what takes them.
struct StepBound {
  size_t in_tables = 0;
  size_t in_remainder = 0;
  size_t in_checks = 0;

  size_t total() const { return in_tables + in_remainder + in_checks; }
};

// What a lookup is asked, and where it answers.
struct Query {
  const KeyColumns& keys;
  PacketMask packets;
  Verifier& verifier;  // only for partial patterns
  // Gets the winning rule, or kNoRule, for each of `packets`. Others of its kMaxBurst entries may be
  // overwritten.
  RuleId* winners;
  size_t* steps = nullptr;  // if given, each packet's steps are added to its entry
};

// One version of an index. Any number of workers may look up in it at once, while the writer makes later
// ones.
struct View {
  std::shared_ptr<const ZeroedBlock> arena;
  std::vector<Table> tables;
  std::shared_ptr<const Remainder> remainder;
  Version version = 0;
  KeyMask bits_read{};
  WordSet words_read = 0;
  StepBound bound;
  bool is_large = false;  // so that its leaves are worth prefetching
  Simd simd = best_simd();

  void lookup(const Query& query) const noexcept;

  // How many hash tables would cost about as much.
  size_t probes() const {
    constexpr size_t kScannedForOne = 8;
    size_t sum = tables.size() + remainder->scan_rows().size() / kScannedForOne;
    for (const LiveVectors& some : remainder->vectors()) sum += 1 + some.live.size();
    return sum;
  }
};

void lookup_scalar(const View& view, const Query& query) noexcept;
void lookup_avx2(const View& view, const Query& query) noexcept;
void lookup_avx512(const View& view, const Query& query) noexcept;

inline void View::lookup(const Query& query) const noexcept {
  if (simd == Simd::Avx512) return lookup_avx512(*this, query);
  if (simd == Simd::Avx2) return lookup_avx2(*this, query);
  lookup_scalar(*this, query);
}

}  // namespace weir::engine
