// How the kernel's interfaces lie on weir's ports.
#pragma once

#include <functional>

#include "weir/modules/route/table/route.h"
#include "weir/netdev/routing.h"

namespace weir::route {

struct Topology {
  struct Attachment {
    PortIndex port = 0;
    std::vector<uint32_t> tags;  // outermost first
  };

  // Nothing unless the link is a port, or VLANs and macvlans lead down to one.
  std::optional<Attachment> attachment_of(const Link& link) const;

  // `table` gives the trie for a table's number and family.
  Host make_host(const std::function<const PrefixTrie&(uint32_t, bool)>& table) const;

  KernelSetup setup;
  std::vector<unsigned> port_links;  // the index of each port's interface, or 0
};

}  // namespace weir::route
