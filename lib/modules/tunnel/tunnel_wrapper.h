#pragma once

#include "weir/base/simd.h"
#include "weir/modules/tunnel/tunnel.h"

namespace weir {

// A tunnel's headers, made ready to put before packets. It never changes, so any thread may use it.
class TunnelWrapper {
 public:
  // It leaves spec.mtu to the caller. The flow's hash fills the bits `source_spread` of the source's last
  // word.
  TunnelWrapper(TunnelKind kind, const TunnelSpec& spec, uint32_t source_spread = 0);

  // How much the outer IP packet has beside what it carries.
  unsigned overhead() const { return shape_.size; }

  // Gives DropCause::None, or leaves the packet as it was. `hash` picks the source port and the flow label.
  // Afterwards, only HeaderOffsets::network is right.
  DropCause wrap(Burst& burst, unsigned i, uint32_t hash) const noexcept;
  void wrap_all(Burst& burst, PacketMask packets, const uint32_t* hashes, Drops& drops) const noexcept;

 private:
  // What the code branches on. For the usual tunnels it is a constant, and the branches fold away.
  struct Shape {
    TunnelKind kind;
    uint8_t size;
    uint16_t options;

    bool has(TunnelSpec::Option option) const { return (options & option) != 0; }
    // RFC 6040: the outer header starts with at least the inner one's ECN bits.
    uint32_t inherited_tos() const { return has(TunnelSpec::kInheritTos) ? 0xff : 3; }
    bool operator==(const Shape&) const = default;
  };
  static constexpr uint16_t kSpreadsSource = 1U << 15;  // among a shape's options
  static constexpr uint32_t kIpv4Start = 0x45000000;
  static constexpr uint32_t kFirstDynamicPort = 0xc000;  // RFC 7348 advises these as source ports

  // For whole frames behind IPv4, both new MAC addresses, DF and no UDP checksum. False, with nothing done,
  // unless every frame fits.
  WEIR_AVX2 bool wrap_full_burst(Burst& burst, const uint32_t* hashes) const noexcept;

  template <class Visit>
  void with_shape(Visit visit) const noexcept;
  DropCause wrap_as(Shape shape, Burst& burst, unsigned i, uint32_t hash) const noexcept;
  void fill_in(Shape shape, uint8_t* ip, uint32_t ip_size, uint32_t tos, uint32_t hash,
               bool inner_ipv6) const noexcept;

  std::array<uint8_t, 56> headers_{};  // from the IP header on, with zero for what varies
  Checksum ipv4_sum_;                  // of those
  std::array<uint8_t, 12> macs_;
  Shape shape_;
  uint8_t tos_;
  uint32_t source_spread_;
};

}  // namespace weir
