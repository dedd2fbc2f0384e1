// A few rules need no tables: each is tested against the whole burst, eight packets at a time.
#include "weir/cls/engine/view.h"
#include "weir/packet/lanes.h"

namespace weir::engine {
namespace {

using namespace lanes;

constexpr unsigned kGroups = kMaxBurst / kLanes;

WEIR_AVX2_INLINE void scan_row(const ScanRow& row, const KeyColumns& keys, RuleId* winners) {
  __m256i wrong[kGroups];
#pragma GCC unroll 8
  for (__m256i& group : wrong) group = _mm256_setzero_si256();
  for (const ScanRow::Test& test : row.tests) {
    const uint32_t* const column = keys.word[test.word];
    const __m256i value = spread(test.value);
    const __m256i mask = spread(test.mask);
#pragma GCC unroll 8
    for (unsigned group = 0; group < kGroups; ++group)
      wrong[group] |= (load8(column + group * kLanes) ^ value) & mask;
  }
  if (row.has_range) {
#pragma GCC unroll 8
    for (unsigned group = 0; group < kGroups; ++group) {
      const __m256i ports = load8(keys.word[kWordPorts] + group * kLanes);
      wrong[group] |= _mm256_subs_epu16(spread(row.low), ports) | _mm256_subs_epu16(ports, spread(row.high));
    }
  }
  const __m256i rule = spread(row.rule);
#pragma GCC unroll 8
  for (unsigned group = 0; group < kGroups; ++group) {
    RuleId* const at = winners + group * kLanes;
    store8(at, _mm256_blendv_epi8(load8(at), rule, equals(wrong[group], 0)));
  }
}

WEIR_AVX2 void scan_rows(const View& view, const KeyColumns& keys, RuleId* winners) {
#pragma GCC unroll 8
  for (unsigned at = 0; at < kMaxBurst; at += kLanes) store8(winners + at, spread(kNoRule));
  for (const ScanRow& row : view.rows) scan_row(row, keys, winners);
}

}  // namespace

void scan_avx2(const View& view, const KeyColumns& keys, RuleId* winners) noexcept {
  scan_rows(view, keys, winners);
}

}  // namespace weir::engine
