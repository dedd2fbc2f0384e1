// The `ports` and `host` of a rule file. Both throw InputError at the place of the mistake.
#pragma once

#include "weir/base/node.h"
#include "weir/packet/port_spec.h"

namespace weir {

std::vector<PortSpec> parse_ports(const Node& list);
HostSpec parse_host(const Node& list, std::span<const std::string> ports);

// What the words `arp` and `nd` stand for under `host`.
const Bytes& arp_match();
const Bytes& neighbour_discovery_match();

// Whether a port may have it as its `iface`.
bool is_interface_name(std::string_view name);

// true or false, yes or no, on or off.
bool parse_switch(const Node& node);

}  // namespace weir
