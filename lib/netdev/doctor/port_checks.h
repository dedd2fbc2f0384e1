#pragma once

#include "weir/netdev/doctor/diagnosis.h"

namespace weir::doctor {

// How many queues weir would bind on an `iface` port.
size_t bound_queues(const PortFacts& port);
size_t dpdk_devices(const PortFacts& port);  // 0 if the port is refused

// Appends the findings on one port, whose queues these CPUs would poll.
void check_port(const HostFacts& host, const PortFacts& port, const Cpus& workers, const Intent& intent,
                std::vector<Finding>& findings);

// weir's command line for these lcores.
std::string start_command(const Cpus& lcores, const Intent& intent);

// A main lcore and as many as `workers` others, from that node if it has any, and isolated ones first.
Cpus propose_lcores(const HostFacts& host, size_t workers, int node);

}  // namespace weir::doctor
