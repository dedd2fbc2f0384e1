#pragma once

#include "weir/packet/fragmenter.h"
#include "weir/pipeline/answers.h"

namespace weir {

// Makes packets fit their way out: it lowers the segment size of SYNs, cuts into fragments what may be cut,
// and tells the senders of the rest. All that waits until the way is known. No action moves an IP header, so
// a limit is kept as the address at which the frame must end. Belongs to one worker.
class PathMtu {
 public:
  PathMtu(Answers& answers, HopLog log) : answers_(answers), log_(log) {}

  // The packet's outermost IP header, at HeaderOffsets::network, may lead at most `mtu` bytes.
  void limit(unsigned i, uint32_t mtu) noexcept {
    const uintptr_t end = address_of(burst_->data[i]) + burst_->offsets[i].network + mtu;
    ends_[i] = (limited_ & just_packet(i)) != 0 ? std::min(ends_[i], end) : end;
    limited_ |= just_packet(i);
  }
  // For a TCP SYN. Without `most`, it goes by the ways in and out.
  void clamp_mss(unsigned i, std::optional<uint32_t> most) noexcept;
  PacketMask clamping() const noexcept { return clamping_; }

  // As CopySink's, but for making each copy fit.
  void send_copies(PacketMask packets, PortIndex port, CopySink& sink) noexcept {
    if ((packets & (long_ | limited_ | clamping_)) != 0) packets = fit_copies(packets, port, sink);
    if (packets != 0) sink.send_copies(*burst_, packets, port);
  }

  // Before short packets go into a tunnel that even they may not fit.
  void watch(PacketMask packets) noexcept {
    answers_.keep(packets);
    long_ |= packets;
    before_wrapping(packets);
  }
  // From the action that has unwrapped them, with the bytes that lay between the two IP headers' starts.
  void left_tunnels(PacketMask packets, const uint16_t* overheads) noexcept;

  // The rest is for the worker.
  void begin(Burst& burst, PacketMask long_frames) noexcept {
    burst_ = &burst;
    long_ = long_frames;
    limited_ = clamping_ = wrapped_ = tunnelled_ = answered_ = 0;
  }
  void before_wrapping(PacketMask packets) noexcept {
    for (const unsigned i : Bits(packets & long_)) note_layer(i);
  }
  bool has_work() const noexcept { return (long_ | limited_ | clamping_) != 0; }
  // Once the verdicts are given. What is too big only for its port is left to the port to drop and count. A
  // frame that has to be cut becomes its first fragment.
  void judge(PacketMask packets, Drops& drops) noexcept;
  // Sends all but the last fragment of what has to be cut, and leaves that in the burst.
  void send_fragments() noexcept;

 private:
  struct Nest {
    const uint8_t* ip[IpLayers::kMost];  // the innermost first, which is null if that frame is not IP
    unsigned count;
  };
  struct Syn {
    const uint8_t* ip;
    uint8_t* tcp;
    uint32_t readable;
  };
  struct Cut {
    IpLayers layers;
    uint32_t room = 0;
  };

  static uintptr_t address_of(const uint8_t* byte) noexcept { return reinterpret_cast<uintptr_t>(byte); }
  uint32_t mtu_of(PortIndex port) const noexcept;
  uintptr_t end_for(unsigned i, uint32_t port_mtu) const noexcept;
  PacketMask too_big(PacketMask packets, uint32_t port_mtu) const noexcept;
  void note_layer(unsigned i) noexcept;
  void clamp(unsigned i, uint32_t port_mtu) noexcept;
  bool remedy(unsigned i, uint32_t port_mtu) noexcept;
  PacketMask fit_copies(PacketMask packets, PortIndex port, CopySink& sink) noexcept;
  void send_cut_copy(unsigned i, PortIndex port, CopySink& sink) noexcept;

  Answers& answers_;
  const HopLog log_;
  Burst* burst_ = nullptr;
  PacketMask long_ = 0;
  PacketMask limited_ = 0;
  PacketMask clamping_ = 0;
  PacketMask wrapped_ = 0;
  PacketMask tunnelled_ = 0;
  PacketMask answered_ = 0;
  PacketMask cutting_ = 0;

  // Each is valid for the packets of one mask.
  uintptr_t ends_[kMaxBurst];
  Syn syns_[kMaxBurst];
  Nest nests_[kMaxBurst];
  uint16_t overheads_[kMaxBurst];
  Cut cuts_[kMaxBurst];
  Fragmenter fragmenters_[kMaxBurst];

  Burst copy_;
  uint8_t copied_frame_[kOfflineHeadroom + 10240];
};

}  // namespace weir
