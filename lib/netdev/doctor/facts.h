// What `weir doctor` knows of a host. Gathering it leaves the host as it was.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "weir/netdev/doctor/trial.h"
#include "weir/netdev/nic_plan.h"
#include "weir/netdev/xdp_features.h"
#include "weir/xdp/xdp_program.h"

namespace weir::doctor {

using Cpus = std::set<unsigned>;

// Such as 0-2,5. Nothing if it is not such a list.
std::optional<Cpus> parse_cpus(std::string_view text);
std::string print_cpus(const Cpus& cpus);

// A port, or one member of its bond.
struct PortFacts {
  PortSpec spec;
  // The rest is for an `iface` port.
  std::string absent;  // why the interface cannot be examined; empty if it can
  NicFacts nic;
  std::optional<XdpSupport> xdp;         // the kernel says so from Linux 6.3
  std::optional<bool> grants_zero_copy;  // tried only where `mode` demands it
  std::vector<uint16_t> rss_queues;
  std::optional<Link> master;
  bool master_is_port = false;
  std::vector<std::string> fellow_members;  // of that master, which are not ports
  std::optional<AttachedProgram> program;   // without a name if the kernel will not tell this user
  std::optional<uint32_t> program_link;
  bool pinned = false;
  std::optional<int> weir_pid;
};

struct HugePages {
  size_t free_megabytes = 0;  // in pages of any size
  size_t small_pages = 0;     // of 2 MiB, free or not
};

struct HostFacts {
  KernelVersion kernel;
  bool af_xdp = true;
  bool root = true;
  std::string missing_capabilities;
  bool can_lock_memory = true;
  bool tun = true;
  std::vector<std::string> missing_modules;  // of those that `pass` needs
  bool place_for_pins = true;
  bool hugetlbfs = true;
  bool transparent_huge_pages = false;
  std::string missing_group;            // the one that `control` names
  std::map<int, HugePages> huge_pages;  // by NUMA node; -1 if the kernel has no nodes
  std::map<unsigned, int> cpu_nodes;    // of the CPUs that are online
  Cpus isolated;
  std::vector<PortFacts> ports;
  std::optional<Trial> trial;  // if a port has XDP, and this process the privileges
};

HostFacts examine_host(std::span<const PortSpec> ports);

}  // namespace weir::doctor
