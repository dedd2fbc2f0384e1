#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "weir/netdev/warn.h"

namespace weir {

struct EalNeeds {
  std::vector<std::string> devices;  // of the ports that are a `device`
  size_t megabytes = 0;
  size_t free_huge_megabytes = 0;       // on this machine
  bool transparent_huge_pages = false;  // likewise
};

// The user's EAL arguments, without the program's name, and after them the defaults that they leave room for.
std::vector<std::string> complete_eal_arguments(std::vector<std::string> given, const EalNeeds& needs,
                                                const Warn& warn);

// Of all page sizes together, on the whole machine or in a NUMA node's folder.
size_t free_huge_megabytes(const std::string& folder = "/sys/kernel/mm/hugepages");

}  // namespace weir
