#pragma once

#include <optional>

#include "weir/modules/tunnel/tunnel.h"

namespace weir {

// What a tunnel's headers say of the packet behind them.
struct TunnelPayload {
  DropCause fault = DropCause::None;
  unsigned offset = 0;  // from the frame's start; it may all be read
  uint32_t ether_type = 0;
  std::optional<uint32_t> key;
};

// Without `kind`, goes by the protocol and the usual UDP ports.
TunnelPayload read_tunnel(Burst& burst, unsigned i, std::optional<TunnelKind> kind) noexcept;
// The same without a kind, and without verifying lengths and checksums.
TunnelPayload peek_into_tunnel(Burst& burst, unsigned i) noexcept;

}  // namespace weir
