#pragma once

namespace weir {

// Whether an XDP program can send frames out of the interface just now. A veth can only while its peer has
// GRO or XDP on. False before Linux 6.3, which does not say.
bool takes_xdp_frames(unsigned interface_index);

}  // namespace weir
