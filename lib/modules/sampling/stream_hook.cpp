#include "weir/modules/sampling/stream_hook.h"

#include <immintrin.h>

#include <chrono>
#include <utility>

namespace weir {
namespace {

// Keeps the first rules of different stages, and `default`, in different cells.
constexpr uint32_t kCodesPerStage = 23;
constexpr uint32_t kCellOfNoRule = WEIR_STREAM_CELLS - 1;

uint32_t code_of(const RuleHit& hit) {
  return hit.rule != kNoRule ? hit.rule + hit.stage * kCodesPerStage : kCellOfNoRule;
}

uint32_t source_cell_of(const Burst& burst, unsigned i) {
  const auto& words = burst.key.word;
  const bool ipv6 = (words[kWordTag][i] & tag::kIpv6) != 0;
  return weir_source_cell(words[kWordSrc0][i] ^ (ipv6 ? words[kWordSrc1][i] ^ words[kWordSrc3][i] : 0));
}

WEIR_AVX2_INLINE __m256i eight_words(const uint32_t* from) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}

// A shift by 32 or more gives zero, so only one half of the mask answers.
WEIR_AVX2_INLINE PacketMask eight_bits_of(uint64_t mask, __m256i places) {
  const __m256i low = _mm256_srlv_epi32(_mm256_set1_epi32(static_cast<int>(mask)), places);
  const __m256i high =
      _mm256_srlv_epi32(_mm256_set1_epi32(static_cast<int>(mask >> 32)), places ^ _mm256_set1_epi32(32));
  return static_cast<PacketMask>(_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_slli_epi32(low | high, 31))));
}

WEIR_AVX2 PacketMask of_busy_sources_avx2(const Burst& burst, uint64_t busy) {
  const auto& words = burst.key.word;
  PacketMask found = 0;
  for (unsigned at = 0; at < burst.size; at += 8) {
    const __m256i bit = _mm256_set1_epi32(tag::kIpv6);
    const __m256i ipv6 = _mm256_cmpeq_epi32(eight_words(words[kWordTag] + at) & bit, bit);
    const __m256i source = eight_words(words[kWordSrc0] + at) ^
                           (ipv6 & (eight_words(words[kWordSrc1] + at) ^ eight_words(words[kWordSrc3] + at)));
    const __m256i hash = _mm256_mullo_epi32(source, _mm256_set1_epi32(static_cast<int>(WEIR_SOURCE_FACTOR)));
    found |= eight_bits_of(busy, _mm256_srli_epi32(hash, WEIR_SOURCE_SHIFT)) << at;
  }
  return found;
}

WEIR_AVX2 PacketMask of_busy_rules_avx2(const uint32_t* codes, unsigned size, uint64_t busy) {
  PacketMask found = 0;
  for (unsigned at = 0; at < size; at += 8)
    found |= eight_bits_of(busy, eight_words(codes + at) & _mm256_set1_epi32(WEIR_STREAM_CELLS - 1)) << at;
  return found;
}

}  // namespace

void StreamHook::begin(weir_stream_pace pace, const Snapshot& snapshot, const Burst& burst) noexcept {
  if (pace.period != picker_.period) [[unlikely]] {
    weir_lane_restart(&arriving_, weir_period_follows(&picker_, pace.period));
    weir_begin_period(&picker_, pace.period);
  }
  pace_ = pace;
  snapshot_ = &snapshot;
  nanoseconds_ = 0;
  ruled_ = refused_ = malformed_ = copied_ = 0;
  if (arriving_.left < burst.size) return copy_arrivals(burst);
  arriving_.left -= burst.size;
}

void StreamHook::copy_arrivals(const Burst& burst) noexcept {
  unsigned i = arriving_.left;
  for (; i < burst.size; i += 1 + arriving_.left) {
    Arrival& arrival = arrivals_[i];
    arrival.weight = weir_lane_pick(&arriving_, WEIR_MOST_QUOTA_BITS, WEIR_TOP_LEVEL, random_.bits());
    if (arrival.weight == 0) continue;
    arrival.length = std::min<uint32_t>(burst.length[i], WEIR_STREAM_BYTES);
    std::memcpy(arrival.frame, burst.data[i], arrival.length);
    copied_ |= just_packet(i);
  }
  arriving_.left = i - burst.size;
}

void StreamHook::parsed(PacketMask /*packets*/, PacketMask malformed, const Malformed* causes) noexcept {
  for (const unsigned i : Bits(malformed)) faults_[i] = causes[i];
  malformed_ |= malformed;
  ruled_ &= ~malformed;
}

void StreamHook::classified(size_t stage, PacketMask packets, PacketMask matched,
                            const Matches& found) noexcept {
  if ((matched | found.decided) == 0 || snapshot_->steps[stage].monitor) return;
  const PacketMask earlier = ruled_ & ~matched;
  const RuleHit before = std::exchange(only_, {});
  if (earlier == 0 && found.only_rule != kNoRule) {
    only_.stage = stage;
    only_.rule = found.only_rule;
  } else {
    if (earlier != 0 && before.rule != kNoRule) {
      std::fill_n(rule_codes_, kMaxBurst, code_of(before));
      std::memset(stage_bytes_[0], static_cast<uint8_t>(before.stage), kMaxBurst);
      std::memset(stage_bytes_[1], static_cast<uint8_t>(before.stage >> 8), kMaxBurst);
    }
    note_rules(stage, matched, found.rule);
  }
  ruled_ = (ruled_ & ~(found.decided & packets)) | matched;
}

void StreamHook::note_rules(size_t stage, PacketMask matched, const RuleId* found) noexcept {
  const uint32_t offset = stage * kCodesPerStage;
  if ((ruled_ & ~matched) == 0) {
#pragma GCC unroll 16
    for (unsigned i = 0; i < kMaxBurst; i += 4) {
      const __m128i rules = _mm_loadu_si128(reinterpret_cast<const __m128i*>(found + i));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(rule_codes_ + i),
                       _mm_add_epi32(rules, _mm_set1_epi32(static_cast<int>(offset))));
    }
    std::memset(stage_bytes_[0], static_cast<uint8_t>(stage), kMaxBurst);
    std::memset(stage_bytes_[1], static_cast<uint8_t>(stage >> 8), kMaxBurst);
  } else {
    for_each_four(matched, [&](unsigned at, __m128i chosen) {
      auto* const codes = reinterpret_cast<__m128i*>(rule_codes_ + at);
      const __m128i rules = _mm_loadu_si128(reinterpret_cast<const __m128i*>(found + at));
      const __m128i fresh = _mm_add_epi32(rules, _mm_set1_epi32(static_cast<int>(offset)));
      _mm_storeu_si128(codes, _mm_blendv_epi8(_mm_loadu_si128(codes), fresh, chosen));
    });
    fill_entries(stage_bytes_[0], matched, static_cast<uint8_t>(stage));
    fill_entries(stage_bytes_[1], matched, static_cast<uint8_t>(stage >> 8));
  }
}

RuleHit StreamHook::decider_of(unsigned i) const noexcept {
  if ((ruled_ >> i & 1) == 0) return {};
  if (only_.rule != kNoRule) return only_;
  RuleHit decider;
  decider.stage = stage_bytes_[0][i] | stage_bytes_[1][i] << 8;
  decider.rule = rule_codes_[i] - decider.stage * kCodesPerStage;
  return decider;
}

void StreamHook::refused(size_t stage, const Drops& drops) noexcept {
  if (stage < snapshot_->steps.size() && snapshot_->steps[stage].monitor) return;
  if (refused_ == 0) {
    std::memcpy(causes_, drops.cause, sizeof causes_);
  } else {
    for (const unsigned i : Bits(drops.packets)) causes_[i] = drops.cause[i];
  }
  refused_ |= drops.packets;
}

void StreamHook::finished(const Burst& burst, const uint32_t* received_lengths) noexcept {
  const PacketMask dropped = burst.with_verdict(Verdict::Drop) | burst.with_verdict(Verdict::Aborted);
  if (const PacketMask admitted = copied_ & ~dropped & ~burst.held)
    pick_admitted(burst, admitted, received_lengths);
  if (dropped == 0) return;
  const PacketMask busy = of_busy_cells(burst, dropped);
  pick_drops(burst, busy, WEIR_LANE_BUSY_DROPS);
  if (busy != dropped) pick_drops(burst, dropped & ~busy, WEIR_LANE_RARE_DROPS);
}

void StreamHook::pick_admitted(const Burst& burst, PacketMask packets,
                               const uint32_t* received_lengths) noexcept {
  weir_lane& lane = picker_.lanes[WEIR_LANE_ADMITTED];
  for (const unsigned i : Bits(packets)) {
    if (lane.left != 0) {
      --lane.left;
      continue;
    }
    const Arrival& arrival = arrivals_[i];
    const int top_level = pace_.top_level - std::countr_zero(arrival.weight);
    if (const uint32_t weight = weir_lane_pick(&lane, pace_.quota_bits, top_level, random_.bits()))
      push(burst, i, {arrival.frame, arrival.length}, received_lengths[i], weight * arrival.weight);
  }
}

PacketMask StreamHook::of_busy_cells(const Burst& burst, PacketMask dropped) const noexcept {
  const uint64_t sources = picker_.busy[WEIR_CELLS_SOURCE];
  const uint64_t rules = picker_.busy[WEIR_CELLS_RULE];
  PacketMask by_source = 0;
  if (avx2_) {
    by_source = ~sources == 0 ? dropped : of_busy_sources_avx2(burst, sources);
  } else {
    for (const unsigned i : Bits(dropped)) by_source |= (sources >> source_cell_of(burst, i) & 1) << i;
  }
  PacketMask by_rule = 0;
  if (only_.rule != kNoRule) {
    by_rule = (rules >> code_of(only_) % WEIR_STREAM_CELLS & 1) != 0 ? dropped : 0;
  } else if (avx2_) {
    by_rule = ~rules == 0 ? dropped : of_busy_rules_avx2(rule_codes_, burst.size, rules);
  } else {
    for (const unsigned i : Bits(dropped)) by_rule |= (rules >> rule_codes_[i] % WEIR_STREAM_CELLS & 1) << i;
  }
  return dropped & by_source & ((by_rule & ruled_) | ((rules >> kCellOfNoRule & 1) != 0 ? ~ruled_ : 0));
}

void StreamHook::pick_drops(const Burst& burst, PacketMask packets, weir_lane_kind kind) noexcept {
  weir_lane& lane = picker_.lanes[kind];
  const int quota_bits = pace_.quota_bits + (kind == WEIR_LANE_RARE_DROPS ? WEIR_RARE_EXTRA_BITS : 0);
  while (lane.left < static_cast<unsigned>(std::popcount(packets))) {
    for (uint32_t skipped = lane.left; skipped > 0; --skipped) packets &= packets - 1;
    const unsigned i = *Bits(packets);
    packets &= packets - 1;
    const uint32_t weight = weir_lane_pick(&lane, quota_bits, pace_.top_level, random_.bits());
    if (weight == 0) continue;
    weir_count_drop(&picker_, WEIR_CELLS_SOURCE, source_cell_of(burst, i), weight);
    weir_count_drop(&picker_, WEIR_CELLS_RULE, code_of(decider_of(i)), weight);
    push(burst, i, {burst.data[i], std::min<uint32_t>(burst.length[i], WEIR_STREAM_BYTES)},
         burst.wire_length(i), weight);
  }
  lane.left -= std::popcount(packets);
}

void StreamHook::push(const Burst& burst, unsigned i, std::span<const uint8_t> frame, uint32_t wire_length,
                      uint32_t weight) noexcept {
  if (!ring.make_room(weight)) return;
  if (burst.nanoseconds != nullptr) {
    nanoseconds_ = burst.nanoseconds[i];
  } else if (nanoseconds_ == 0) {
    nanoseconds_ = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }
  RuleHit decider = decider_of(i);
  if ((refused_ >> i & 1) != 0) decider.cause = causes_[i];
  ring.push({.snapshot = snapshot_,
             .nanoseconds = nanoseconds_,
             .length = static_cast<uint32_t>(frame.size()),
             .wire_length = wire_length,
             .received_length = wire_length,
             .weight = weight,
             .decider = decider,
             .in_port = burst.in_port,
             .out_port = burst.out_port[i],
             .verdict = burst.verdict[i],
             .malformed = (malformed_ >> i & 1) != 0 ? faults_[i] : Malformed::No},
            frame.data());
}

}  // namespace weir
