// How to bind an interface, decided from facts alone. Everything that weir knows of particular drivers is
// here.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "weir/packet/port_spec.h"
#include "weir/netdev/ethtool.h"
#include "weir/netdev/link.h"

namespace weir {

struct NicFacts {
  Link link;
  std::string driver;
  Channels channels;
  std::vector<NicOffload> offloads;      // those that are on
  std::pair<unsigned, unsigned> kernel;  // major and minor version
  int numa_node = -1;
};

struct NicPlan {
  // The queues of each net_af_xdp device: consecutive and rising.
  std::vector<std::vector<uint16_t>> devices;
  XdpMode mode = XdpMode::Auto;  // the port's, unless the driver narrows `auto` down
  std::vector<std::string> offloads_to_stop;
  bool rx_dropped_is_loss = false;  // Link::rx_dropped counts the card's own drops
  std::vector<std::string> warnings;

  std::vector<uint16_t> queues() const;
};

// Throws, with the remedy, if the port cannot work on this interface.
NicPlan plan_nic(const PortSpec& port, const NicFacts& nic);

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

// Before Linux 6.1, channel k of N on mlx5 has a second receive queue N + k for zero-copy, which RSS does not
// feed.
bool has_twin_queues(const NicFacts& nic);

// "port 'wan' (eth0)", to start a message with.
std::string describe_port(const PortSpec& port);

// Such as "queues 0-2, 5".
std::string describe_queues(const std::vector<uint16_t>& queues);

}  // namespace weir
