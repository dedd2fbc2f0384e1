#pragma once

#include <array>

#include "weir/packet/burst.h"

namespace weir {

// Where the IP headers of a frame start: one packet's, and then those of the tunnels around it.
struct IpLayers {
  static constexpr unsigned kMost = 4;
  std::array<uint16_t, kMost> at{};
  unsigned count = 0;
};

// Makes the lengths and checksums of a tunnel's IP header, and of UDP or GRE behind it, fit a new `size`.
void seal_tunnel(uint8_t* ip, uint32_t size) noexcept;

// Cuts an IP packet into fragments (RFC 791, RFC 8200) inside its own buffer. The frame becomes each fragment
// in turn, with the same link and tunnel headers in front.
class Fragmenter {
 public:
  // Makes the first piece, of at most `room` bytes from its IP header on. It clears DF. An IPv6 packet must
  // have no extension headers. False, with nothing changed, if it cannot be done.
  bool start(Burst& burst, unsigned i, const IpLayers& layers, uint32_t room) noexcept;
  bool is_last() const noexcept { return slice_ == left_; }
  // Writes over the last piece.
  void advance(Burst& burst, unsigned i) noexcept;

 private:
  bool start_ipv4(uint8_t* ip) noexcept;
  bool start_ipv6(Burst& burst, unsigned i) noexcept;
  void shape(Burst& burst, unsigned i, uint8_t* frame) noexcept;

  IpLayers layers_;
  uint32_t room_ = 0;
  uint32_t header_size_ = 0;
  uint32_t offset_ = 0;  // of this piece, in its datagram
  uint32_t slice_ = 0;   // its share of the payload
  uint32_t left_ = 0;    // with that share
  bool ends_datagram_ = true;
};

// Leaves out what a frame has behind its innermost IP packet, of `size` bytes.
void trim_to_ip_packet(Burst& burst, unsigned i, const IpLayers& layers, uint32_t size) noexcept;

}  // namespace weir
