// What weir must know of an interface before it binds it. Gathering it changes nothing.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "weir/netdev/ethtool.h"
#include "weir/netdev/link.h"
#include "weir/packet/port_spec.h"

namespace weir {

using KernelVersion = std::pair<unsigned, unsigned>;  // major and minor
inline constexpr KernelVersion kOldestKernel{6, 1};

struct NicFacts {
  Link link;
  std::string driver;
  Channels channels;
  std::vector<NicOffload> offloads;  // those that are on
  KernelVersion kernel;
  int numa_node = -1;
  unsigned rx_ring = 0;
  bool fixed_offloads =
      false;  // a virtio card whose hypervisor merges frames or leaves checksums, come what may
  bool firmware_lldp = false;  // the card keeps LLDP frames for itself
  // Pages that follow each other in memory may not do so for the card, as behind an IOMMU.
  bool scattered_dma = false;

  unsigned queue_count() const { return std::max(1U, channels.combined + channels.receive_only); }
};

KernelVersion kernel_version();

NicFacts gather_facts(const Link& link);
Link find_link(const PortSpec& port);  // throws InputError if there is no such interface
std::string no_such_interface(const std::string& name);

// "port 'wan' (eth0)", to start a message with.
std::string describe_port(const PortSpec& port);

}  // namespace weir
