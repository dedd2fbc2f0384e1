#pragma once

#include <optional>

namespace weir {

struct XdpSupport {
  bool native = false;
  bool zero_copy = false;
};

// Nothing before Linux 6.3, which does not say.
std::optional<XdpSupport> read_xdp_support(unsigned interface_index);

// Whether an XDP program can send frames out of the interface just now. A veth can only while its peer has
// GRO or XDP on. False before Linux 6.3, which does not say.
bool takes_xdp_frames(unsigned interface_index);

}  // namespace weir
