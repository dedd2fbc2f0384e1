// How to bind an interface, decided from facts alone. Everything that weir knows of particular drivers is
// here.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "weir/netdev/nic_facts.h"

namespace weir {

// net_af_xdp lends a queue 2,048 buffers. In zero-copy mode the card receives only into those, `host` traffic
// too. So the socket's ring may hold just half of them, and a worker that falls behind leaves the card the
// rest. The card's ring must fit into that rest: mlx5 takes back what XDP dropped or passed only once it has
// filled the whole ring, and would wait for ever.
inline constexpr unsigned kCopyRing = 2048;
inline constexpr unsigned kLargestZeroCopyRing = 1024;

inline constexpr unsigned kAnyCpu = UINT32_MAX;

struct NicPlan {
  // The queues of each net_af_xdp device: consecutive and rising.
  std::vector<std::vector<uint16_t>> devices;
  XdpMode mode = XdpMode::Auto;  // the port's, unless the driver narrows `auto` down
  std::vector<std::string> offloads_to_stop;
  bool rx_dropped_is_loss = false;  // Link::rx_dropped counts the card's own drops
  // In generic mode, frames may come merged and with unfinished checksums, which AF_XDP cannot carry.
  bool merges_if_generic = false;
  bool leaves_checksums = false;      // in native mode too, TCP and UDP checksums may be unfinished
  bool zero_copy_comes_late = false;  // the driver grants it only once the offloads are stopped
  unsigned redirect_cpus = kAnyCpu;   // XDP can redirect frames to it only on CPUs below this number
  unsigned least_chunk = 0;           // of the buffers, for speed in zero-copy mode
  std::vector<std::string> warnings;

  std::vector<uint16_t> queues() const;
};

// Throws, with the remedy, if the port cannot work on this interface.
NicPlan plan_nic(const PortSpec& port, const NicFacts& nic);
// The same for an interface that gets no sockets, where too large an MTU is no reason to leave it unfiltered.
NicPlan plan_stand_in(const PortSpec& port, NicFacts nic);

// The largest MTU that the port can have, and what sets it.
std::pair<unsigned, std::string_view> mtu_limit(const PortSpec& port, const NicFacts& nic);

// Whether a port with this mode can take over a program that is attached in generic mode, or in native mode.
constexpr bool suits_hook(XdpMode mode, bool generic) {
  return mode == XdpMode::Auto || generic == (mode == XdpMode::Generic);
}

// Whether the offload takes VLAN tags out of frames before XDP sees them.
bool strips_vlan_tags(const NicOffload& offload);
// Whether it merges frames, or adds to them.
bool alters_frames(const NicOffload& offload);

// Whether the link is a bond whose members weir can bind one by one, as native XDP needs.
bool can_bind_members(const PortSpec& port, const Link& link);
// The port as it applies to one member of its bond.
PortSpec for_member(PortSpec port, const Link& member);

std::string command_to_stop_firmware_lldp(const std::string& iface);

// Such as "queues 0-2, 5".
std::string describe_queues(const std::vector<uint16_t>& queues);

}  // namespace weir
