#pragma once

#include <memory>
#include <vector>

#include "weir/base/zeroed_block.h"
#include "weir/cls/engine/format.h"

namespace weir::engine {

enum class Simd : uint8_t { Scalar, Avx2 };

// AVX2 if this processor has it, unless the environment sets WEIR_SIMD=scalar.
Simd best_simd();

// One version of an index. Any number of workers may look up in it at once, while the writer makes later
// ones.
struct View {
  std::shared_ptr<const ZeroedBlock> arena;
  std::vector<Table> tables;
  Version version = 0;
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

inline void View::lookup(const KeyColumns& keys, PacketMask packets, Verifier& verifier,
                         RuleId* winners) const noexcept {
  (simd == Simd::Avx2 ? lookup_avx2 : lookup_scalar)(*this, keys, packets, verifier, winners);
}

}  // namespace weir::engine
