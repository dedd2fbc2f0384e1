// A worker's part in the sample stream. A verdict decides a packet's lane, but by then actions may have
// changed the frame. So the packets that are let on are picked in two steps: a generous share of all is
// copied on arrival, and their lane picks among those.
#pragma once

#include "weir/base/simd.h"
#include "weir/modules/sampling/sample_ring.h"
#include "weir/modules/sampling/sampling_random.h"
#include "weir/modules/sampling/stream_picker.h"
#include "weir/pipeline/snapshot.h"

namespace weir {

// Belongs to one worker, but for the writer's end of `ring`.
class alignas(64) StreamHook final : public BurstHook {
 public:
  explicit StreamHook(uint64_t seed) : BurstHook(Role::Watches), random_(seed) {}
  void reseed(uint64_t seed) { random_ = SamplingRandom(seed); }

  void begin(weir_stream_pace pace, const Snapshot& snapshot, const Burst& burst) noexcept;

  void parsed(PacketMask packets, PacketMask malformed, const Malformed* causes) noexcept override;
  void classified(size_t stage, PacketMask packets, PacketMask matched,
                  const Matches& found) noexcept override;
  void refused(size_t stage, const Drops& drops) noexcept override;
  void before_default(PacketMask packets, bool /*has_actions*/) noexcept override { ruled_ &= ~packets; }
  void finished(const Burst& burst, const uint32_t* received_lengths) noexcept override;

  SampleRing ring{size_t{2} << 20};

 private:
  struct Arrival {
    uint32_t weight;
    uint32_t length;
    uint8_t frame[WEIR_STREAM_BYTES];
  };

  void note_rules(size_t stage, PacketMask matched, const RuleId* found) noexcept;
  RuleHit decider_of(unsigned i) const noexcept;
  void copy_arrivals(const Burst& burst) noexcept;
  void pick_admitted(const Burst& burst, PacketMask packets, const uint32_t* received_lengths) noexcept;
  void pick_drops(const Burst& burst, PacketMask packets, weir_lane_kind kind) noexcept;
  PacketMask of_busy_cells(const Burst& burst, PacketMask dropped) const noexcept;
  void push(const Burst& burst, unsigned i, std::span<const uint8_t> frame, uint32_t wire_length,
            uint32_t weight) noexcept;

  weir_picker picker_{};
  weir_lane arriving_{};
  SamplingRandom random_;
  const bool avx2_ = has_avx2();

  // For the burst in hand. Each column is valid for the packets of the mask above it.
  weir_stream_pace pace_{};
  const Snapshot* snapshot_ = nullptr;
  uint64_t nanoseconds_ = 0;  // 0 until a sample needs it
  PacketMask ruled_ = 0;
  RuleHit only_;  // if it has a rule, it is theirs, and the two columns are not filled in
  uint32_t rule_codes_[kMaxBurst] = {};  // the rule's id plus an offset for its stage
  uint8_t stage_bytes_[2][kMaxBurst] = {};
  PacketMask refused_ = 0;
  DropCause causes_[kMaxBurst] = {};
  PacketMask malformed_ = 0;
  Malformed faults_[kMaxBurst] = {};
  PacketMask copied_ = 0;
  Arrival arrivals_[kMaxBurst] = {};
};

}  // namespace weir
