// Keeps signatures off a target's services that are too small to count in its ordinary traffic.
#pragma once

#include "weir/modules/detect/signature.h"

namespace weir::detect {

// Some ordinary packets to one TCP or UDP port, of one ICMP type, or of one other protocol. Plain values, for
// any thread.
struct Service {
  std::vector<Header> packets;
  double share = 0;  // of the target's samples
};

// The busiest first.
std::vector<Service> find_services(std::span<const Header> ordinary);

// Leaves out of the signature each service for which that lets next to nothing of the flood through. The
// surge has about `expected` ordinary packets.
Signature spare_services(Signature signature, std::span<const Service> services,
                         std::span<const HeaderSample* const> surge, double expected);

}  // namespace weir::detect
