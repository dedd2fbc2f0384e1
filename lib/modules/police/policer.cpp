#include "weir/modules/police/policer.h"

#include <chrono>
#include <optional>

#include "weir/modules/police/source_buckets.h"
#include "weir/packet/address_text.h"

namespace weir {
namespace {

class Policer final : public Action {
 public:
  explicit Policer(const PoliceSpec& spec)
      : by_size_(spec.unit == PoliceSpec::Unit::Bits),
        unit_cost_((Wide{kTicksPerSecond} * (by_size_ ? 8 : 1) << kFractionBits) / spec.rate),
        packet_cost_(cost_of(1)),
        // A burst of N must pay for exactly N packets, whichever way their cost was rounded.
        depth_(by_size_ ? cost_of(spec.burst) : packet_cost_ * spec.burst),
        ipv4_mask_(static_cast<uint32_t>(prefix_mask(spec.ipv4_prefix, 32))),
        ipv6_mask_(prefix_mask(spec.ipv6_prefix, 128)),
        side_(spec.per == PoliceSpec::Per::Destination ? kWordDst0 - kWordSrc0 : 0) {
    if (spec.per != PoliceSpec::Per::Rule) sources_.emplace(spec.sources);
  }

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    const Ticks now = burst.nanoseconds == nullptr ? machine_time() : 0;
    const PacketMask excess = sources_ ? by_source(burst, packets, now) : together(burst, packets, now);
    fill_entries(run.drops.cause, excess, DropCause::Policed);
    run.drops.packets |= excess;
  }

 private:
  using Wide = unsigned __int128;
  static constexpr unsigned kFractionBits = 24;

  Ticks machine_time() const {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now() - made_).count() * kTicksPerNanosecond;
  }
  static Ticks arrival(const Burst& burst, unsigned i, Ticks now) {
    return burst.nanoseconds == nullptr ? now : burst.nanoseconds[i] * kTicksPerNanosecond;
  }

  Ticks cost_of(uint64_t units) const {
    return static_cast<Ticks>((Wide{unit_cost_} * units + (1U << (kFractionBits - 1))) >> kFractionBits);
  }
  Ticks cost(const Burst& burst, unsigned i) const {
    return by_size_ ? cost_of(burst.wire_length(i)) : packet_cost_;
  }

  // One locked instruction pays for the whole burst.
  PacketMask together(const Burst& burst, PacketMask packets, Ticks now) const {
    return bucket_.update([&](Ticks& full_at) {
      PacketMask excess = 0;
      if (!by_size_ && burst.nanoseconds == nullptr) {  // then the first that cannot pay stands for the rest
        for (excess = packets; excess != 0 && TokenBucket::pay(full_at, now, packet_cost_, depth_);)
          excess &= excess - 1;
        return excess;
      }
      for (const unsigned i : Bits(packets))
        excess |= PacketMask{!TokenBucket::pay(full_at, arrival(burst, i, now), cost(burst, i), depth_)} << i;
      return excess;
    });
  }

  uint64_t locate(const Burst& burst, unsigned i) const {
    const auto word = [&](KeyWord which) { return uint64_t{burst.key.word[which + side_][i]}; };
    if ((burst.key.word[kWordTag][i] & tag::kIpv6) == 0)
      return sources_->locate(word(kWordSrc0) & ipv4_mask_, 0, false);
    return sources_->locate(
        (word(kWordSrc0) << 32 | word(kWordSrc1)) & static_cast<uint64_t>(ipv6_mask_ >> 64),
        (word(kWordSrc2) << 32 | word(kWordSrc3)) & static_cast<uint64_t>(ipv6_mask_), true);
  }

  // Frames without IP share one bucket.
  PacketMask by_source(const Burst& burst, PacketMask packets, Ticks now) const {
    uint64_t located[kMaxBurst];
    PacketMask with_ip = 0;
    for (const unsigned i : Bits(packets))
      with_ip |= PacketMask{(burst.key.word[kWordTag][i] & tag::kIp) != 0} << i;
    for (const unsigned i : Bits(with_ip)) located[i] = locate(burst, i);
    PacketMask excess = together(burst, packets & ~with_ip, now);
    for (const unsigned i : Bits(with_ip))
      excess |= PacketMask{!sources_->take(located[i], arrival(burst, i, now), cost(burst, i), depth_)} << i;
    return excess;
  }

  const bool by_size_;
  const uint64_t unit_cost_;  // of a packet or a byte, with kFractionBits
  const Ticks packet_cost_;
  const Ticks depth_;
  const uint32_t ipv4_mask_;
  const FieldValue ipv6_mask_;
  const unsigned side_;  // from the words of the source to those of the address that has the bucket
  const std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
  std::optional<SourceBuckets> sources_;
  alignas(64) mutable TokenBucket bucket_;
};

}  // namespace

std::unique_ptr<Action> make_policer(const PoliceSpec& spec) { return std::make_unique<Policer>(spec); }

}  // namespace weir
