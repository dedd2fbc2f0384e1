#pragma once

#include <chrono>

#include "weir/base/token_bucket.h"
#include "weir/modules/route/table/tables.h"
#include "weir/pipeline/burst_hook.h"

namespace weir::route {

// Routes one worker's packets. Belongs to that worker, but any thread may read its counts.
class Router final : public BurstHook {
 public:
  struct Counts {
    Counter to_host;
    Counter to_kernel;
  };

  // What became of the packet of a trial.
  struct Trial {
    Way way = Way::Host;
    bool known = true;  // whether there were tables to ask
    OnLink neighbour;
    uint64_t mac = 0;
  };

  explicit Router(Tables& tables) : tables_(tables) {}

  void begin(Burst& burst, uint32_t icmp_pps) noexcept;
  void parsed(PacketMask packets, PacketMask malformed, const Malformed* causes) noexcept override;
  void before_action(PacketMask packets, ActionType::Effect effect, bool leaving) noexcept override;
  // It comes behind connection tracking, so that what waits is on record and has all its translation.
  void before_leaving(Drops& drops) noexcept override;

  // Gives each packet its verdict, or drops it.
  void route(PacketMask packets, ActionRun& run) noexcept;

  const Counts& counts() const { return counts_; }
  std::optional<Trial> take_trial() noexcept { return std::exchange(trial_, std::nullopt); }

 private:
  PacketMask admit(const Host& host, PacketMask packets) noexcept;
  bool admit_unusual(const Host& host, unsigned i) noexcept;
  bool is_routable_frame(unsigned i) noexcept;
  template <bool Ipv6>
  void route_family(const Host& host, PacketMask packets) noexcept;
  void route_without_tables(PacketMask packets) noexcept;

  template <bool Ipv6>
  PacketMask forward_usual(PacketMask packets, const NextHop* const* hops) noexcept;
  bool may_go_on(unsigned i, bool ipv6) noexcept;
  void forward(unsigned i, const NextHop& hop, const IpAddress& destination) noexcept;
  bool retag(unsigned i, const NextHop& hop) noexcept;
  void divert(const Host& host, unsigned i, const NextHop& hop, const IpAddress& destination,
              bool is_martian) noexcept;
  void pass(unsigned i, Way way) noexcept;
  void prepare_to_wait(unsigned i, const NextHop& hop, const OnLink& neighbour) noexcept;

  Tables& tables_;
  Counts counts_;
  std::optional<Trial> trial_;
  const std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
  Ticks answers_full_at_ = 0;

  // For the burst in hand.
  Burst* burst_ = nullptr;
  ActionRun* run_ = nullptr;
  uint32_t icmp_pps_ = 0;
  bool is_live_ = false;
  bool noted_ = false;
  PacketMask wrapped_ = 0;    // their outermost header is weir's own
  PacketMask rewrapped_ = 0;  // it is not the one that they came with
  PacketMask on_errand_ = 0;
  unsigned in_links_[kMaxBurst] = {};
  KeyColumn arrived_[kWordDst3 + 1] = {};  // only the ports and the source
  Errand errands_[kMaxBurst] = {};
};

}  // namespace weir::route
