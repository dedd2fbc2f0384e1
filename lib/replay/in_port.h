#pragma once

#include <span>
#include <string>

#include "weir/config/config.h"
#include "weir/config/section.h"
#include "weir/packet/burst.h"

namespace weir {

// The port on which offline packets enter: the first if `name` is empty. Throws InputError.
inline PortIndex find_in_port(std::string_view name, std::span<const std::string> ports) {
  if (name.empty() && !ports.empty()) return 0;
  parse_port_reference(Node(name, Position()), ports);
  PortIndex index = 0;
  while (ports[index] != name) ++index;
  return index;
}

// The `host` that holds on that port: none on a device, which has no kernel interface.
inline HostSpec host_on_port(const Config& config, std::string_view name) {
  return config.ports[find_in_port(name, config.port_names())].iface.empty() ? HostSpec() : config.host;
}

}  // namespace weir
