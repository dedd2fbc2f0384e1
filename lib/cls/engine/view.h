#pragma once

#include <memory>
#include <vector>

#include "weir/base/simd.h"
#include "weir/base/zeroed_block.h"
#include "weir/cls/engine/format.h"

namespace weir::engine {

// A pattern as the scan of a small index reads it.
struct ScanRow {
  struct Test {
    uint32_t word;
    uint32_t value;
    uint32_t mask;
  };
  std::vector<Test> tests;
  bool has_range;  // on the ports, beyond what the tests say
  uint32_t low;
  uint32_t high;
  RuleId rule;
};

// One version of an index. Any number of workers may look up in it at once, while the writer makes later
// ones.
struct View {
  std::shared_ptr<const ZeroedBlock> arena;
  std::vector<Table> tables;
  std::vector<ScanRow> rows;  // all of a small index, the winner last; otherwise none
  Version version = 0;
  KeyMask bits_read{};
  WordSet words_read = 0;
  bool is_large = false;  // so that its leaves are worth prefetching
  Simd simd = best_simd();

  // Sets winners[i] to the winning rule, or kNoRule, for each of `packets`; others of its kMaxBurst entries
  // may be overwritten. `verifier` is used only for partial patterns.
  void lookup(const KeyColumns& keys, PacketMask packets, Verifier& verifier, RuleId* winners) const noexcept;
};

void lookup_scalar(const View& view, const KeyColumns& keys, PacketMask packets, Verifier& verifier,
                   RuleId* winners) noexcept;
void lookup_avx2(const View& view, const KeyColumns& keys, PacketMask packets, Verifier& verifier,
                 RuleId* winners) noexcept;
void scan_avx2(const View& view, const KeyColumns& keys, RuleId* winners) noexcept;

inline void View::lookup(const KeyColumns& keys, PacketMask packets, Verifier& verifier,
                         RuleId* winners) const noexcept {
  if (simd == Simd::Scalar) return lookup_scalar(*this, keys, packets, verifier, winners);
  if (!rows.empty()) return scan_avx2(*this, keys, winners);
  lookup_avx2(*this, keys, packets, verifier, winners);
}

}  // namespace weir::engine
