// Undoes what weirs that are no longer running left in this network namespace.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "weir/netdev/link.h"

namespace weir {

struct CleanedInterface {
  std::string name;                   // empty if it is gone
  bool removed_program = false;       // with its pin and maps
  std::vector<std::string> restored;  // settings, by the kernel's names
  std::vector<std::string> problems;  // why something was left
};

struct Cleaned {
  std::vector<CleanedInterface> interfaces;  // those where something was done or left
  size_t dead_pins = 0;                      // of interfaces that are gone
};

// For the named interfaces, or for all. Throws InputError if one does not exist.
Cleaned clean_up(std::span<const std::string> names);

// The interfaces where a weir of this service has left the filter of `on_exit: hold`. What it left for
// interfaces that are gone is removed.
std::vector<std::string> find_held_interfaces();
// Likewise, where that weir also had this control socket, and none is running. It leaves out `own`, the
// interfaces that the caller has claimed, and the bonds that those are in.
std::vector<std::string> find_former_interfaces(const std::string& control, std::span<const Link> own);

// Throws, with the name of the command, if the process lacks the privileges.
void require_means_to_change_programs(std::string_view command);

}  // namespace weir
