#pragma once

#include "weir/act/tunnel.h"

namespace weir {

// A tunnel's headers, made ready to put before packets. It never changes, so any thread may use it.
class TunnelWrapper {
 public:
  TunnelWrapper(TunnelKind kind, const TunnelSpec& spec);

  // How much the outer IP packet has beside what it carries.
  unsigned overhead() const { return size_; }

  // Gives DropCause::None, or leaves the packet as it was. `hash` picks the source port and the flow label.
  // Afterwards, only HeaderOffsets::network is right.
  DropCause wrap(Burst& burst, unsigned i, uint32_t hash) const noexcept;
  void wrap_all(Burst& burst, PacketMask packets, const uint32_t* hashes, Drops& drops) const noexcept;

 private:
  // `Options` are those that the wrapper is known to have, or zero.
  template <uint16_t Options>
  void wrap_each(Burst& burst, PacketMask packets, const uint32_t* hashes, Drops& drops) const noexcept;
  DropCause wrap_one(Burst& burst, unsigned i, uint32_t hash) const noexcept;
  void fill_in(uint8_t* ip, uint32_t ip_size, uint32_t tos, uint32_t hash, bool inner_ipv6) const noexcept;
  bool has(TunnelSpec::Option option) const { return (options_ & option) != 0; }

  std::array<uint8_t, 56> headers_{};  // from the IP header on, with zero for what varies
  Checksum ipv4_sum_;                  // of those
  std::array<uint8_t, 12> macs_;
  uint16_t options_;
  uint16_t mtu_;
  TunnelKind kind_;
  uint8_t tos_;
  uint8_t size_;
};

}  // namespace weir
