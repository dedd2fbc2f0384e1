#pragma once

#include <chrono>
#include <optional>

#include "weir/base/token_bucket.h"
#include "weir/packet/answer.h"
#include "weir/pipeline/hop_log.h"
#include "weir/pipeline/snapshot.h"

namespace weir {

// No shorter frame outgrows a real link's MTU, whatever the actions put in front of it.
inline constexpr uint32_t kLongFrame = 256;

enum class Complaint : uint8_t { TooBig, TimeExceeded, NoRoute, HostUnreachable, Prohibited };

constexpr bool changes_frame(ActionType::Effect effect) {
  using Effect = ActionType::Effect;
  return effect != Effect::Directs && effect != Effect::Rejects && effect != Effect::Meters;
}

// This host's addresses, for the errors that it sends as a router. All workers use it at once.
class AnswerSources {
 public:
  virtual ~AnswerSources() = default;
  // Nothing if the error is to come from the packet's destination.
  virtual std::optional<AddressWords> source_for(const Burst& arrival, unsigned i) const noexcept = 0;
};

// The one way to answer a packet's sender. An answer must fit what the sender sent, and must not give away
// what NAT or an action has made of it, so this keeps the headers of a packet before they first change. The
// sender of a packet that has left a tunnel is answered through that tunnel. Belongs to one worker.
class Answers {
 public:
  explicit Answers(HopLog log) : log_(log) {}

  // Sends an ICMP error, if the packet may have one and the rate allows. It leaves the packet to the caller.
  // An action that ends a packet's way must call this before it changes the packet.
  bool send(unsigned i, Complaint complaint, uint32_t mtu = 0) noexcept;

  // For one who has a rate of its own. Both give place `i` of a burst that lasts until the next call, or
  // null. The first has the error, and the second the start of the packet as it arrived, parsed.
  const Burst* make(unsigned i, Complaint complaint, uint32_t mtu = 0,
                    bool from_destination = false) noexcept;
  Burst* restore(unsigned i) noexcept;
  bool is_rewrapped(unsigned i) const noexcept { return (rewrapped_ & just_packet(i)) != 0; }

  // Makes the packet itself what it was, if that is known.
  void put_back(unsigned i) noexcept;

  // For a packet that may need an answer though it is short, before it changes.
  void keep(PacketMask packets) noexcept {
    if (const PacketMask fresh = packets & ~kept_ & ~changed_; fresh != 0) keep_heads(fresh);
  }

  // From the action that has unwrapped them. `starts` says where what each tunnel carried used to start.
  void left_tunnels(PacketMask packets, PacketMask bridged, const uint8_t* const* starts) noexcept;

  // The rest is for the worker.
  void begin(Burst& burst, const Snapshot& snapshot, PacketMask long_frames) noexcept {
    burst_ = &burst;
    snapshot_ = &snapshot;
    long_ = long_frames;
    kept_ = changed_ = rewrapped_ = tunnelled_ = 0;
  }
  // Before hooks see packets that have arrived or left a tunnel.
  void before_hooks(PacketMask packets) noexcept {
    if (!snapshot_->hooks_rewrite) return;
    before_change(packets, false);
    changed_ |= packets;
  }
  void before_change(PacketMask packets, bool is_last) noexcept {
    keep(snapshot_->answers_any && !is_last ? packets : packets & long_);
    changing_ = packets;
  }
  void after_change(ActionType::Effect effect) noexcept {
    changed_ |= changing_;
    if (effect == ActionType::Effect::Wraps || effect == ActionType::Effect::Unwraps) rewrapped_ |= changing_;
  }

 private:
  static constexpr uint32_t kMostKept = 256;
  static constexpr uint32_t kLongestTunnel = 128;  // with the outer link header
  static constexpr uint32_t kLongestCopy = kLeastIpv6Mtu + 64;
  static constexpr unsigned kSenderBits = 8;

  // Actions change only headers, so the rest of the frame is still where it was.
  struct Head {
    uint8_t* frame;
    uint32_t length;
    uint32_t wire_length;
    uint16_t size;
    uint16_t network;
    uint8_t bytes[kMostKept];
  };
  struct Tunnel {
    uint16_t size;
    uint16_t network;
    bool bridged;
    uint8_t headers[kLongestTunnel];
  };
  // A sender gets half of the rate at most, so that its flood does not silence the errors to others.
  struct Budget {
    Ticks all = 0;
    Ticks by_sender[1U << kSenderBits] = {};
  };

  void keep_heads(PacketMask packets) noexcept;
  bool wrap_for_return(unsigned i) noexcept;

  const HopLog log_;
  Burst* burst_ = nullptr;
  const Snapshot* snapshot_ = nullptr;
  PacketMask long_ = 0;
  PacketMask kept_ = 0;
  PacketMask changed_ = 0;
  PacketMask changing_ = 0;
  PacketMask rewrapped_ = 0;
  PacketMask tunnelled_ = 0;  // their entry in `tunnels_` is valid

  const std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
  Budget budgets_[2];  // the second for TooBig, on which connections depend
  Head heads_[kMaxBurst];
  Tunnel tunnels_[kMaxBurst];
  Burst restored_;
  uint8_t frame_[kLongestTunnel + icmp_error_headers(true) + kLongestCopy];
};

}  // namespace weir
