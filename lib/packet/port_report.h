// A reading of the live ports: the drivers make it and the control server shows it. Counts run from the
// start.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weir/base/counter.h"

namespace weir {

// Packets lost for want of room, as opposed to those that a rule dropped.
struct Losses {
  uint64_t nic = 0;          // the card or its driver dropped them before weir's rings
  uint64_t ring_full = 0;    // the receive ring was full: the worker fell behind
  uint64_t no_buffer = 0;    // no free buffer took them, or they were too long for one
  uint64_t tx_full = 0;      // the transmit ring was full
  uint64_t tx_too_big = 0;   // longer than the output's MTU allows
  uint64_t tx_dropped = 0;   // the link was down or gone, or the driver dropped them
  uint64_t pass_failed = 0;  // the host's stack did not take them, or the port has no kernel interface

  // Each count with the name that users see.
  std::vector<std::pair<std::string_view, uint64_t>> named() const {
    return {{"nic", nic},
            {"ring_full", ring_full},
            {"no_buffer", no_buffer},
            {"tx_full", tx_full},
            {"tx_too_big", tx_too_big},
            {"tx_dropped", tx_dropped},
            {"pass_failed", pass_failed}};
  }
  uint64_t total() const {
    return nic + ring_full + no_buffer + tx_full + tx_too_big + tx_dropped + pass_failed;
  }

  Losses& operator+=(const Losses& other) {
    nic += other.nic;
    ring_full += other.ring_full;
    no_buffer += other.no_buffer;
    tx_full += other.tx_full;
    tx_too_big += other.tx_too_big;
    tx_dropped += other.tx_dropped;
    pass_failed += other.pass_failed;
    return *this;
  }
  bool operator==(const Losses&) const = default;
};

struct QueueReport {
  uint16_t id = 0;
  unsigned lcore = 0;  // of the worker that polls it
  Traffic rx;
  Traffic tx;
  Losses losses;
  uint64_t tx_waiting = 0;  // packets that the driver has neither sent nor dropped yet
  bool stuck = false;       // for seconds it has sent none of them, though the link is up
};

// One interface of a bond.
struct MemberReport {
  std::string iface;
  std::string driver;
  std::string mode;
  bool link_up = false;
  bool active = false;              // the bond uses it
  std::vector<QueueReport> queues;  // none if it joined after the start
};

struct PortReport {
  std::string name;
  std::string iface;  // one of these two is empty
  std::string device;
  std::string driver;  // the kernel's, such as "i40e", or DPDK's, such as "net_pcap"
  std::string mode;    // as obtained: "zero-copy", "native" or "generic"; "dpdk" for a device
  bool link_up = false;
  bool gone = false;  // the interface was deleted, and has no successor
  unsigned mtu = 0;
  int numa_node = -1;  // -1 if it has none
  Traffic rx;          // the sum of the queues
  Traffic tx;          // the sum of the queues
  Traffic host;        // matched `host` and went to the kernel in XDP; not part of `rx`
  // XDP judged these in place of a worker that had hung or not yet started. No rule has counted them.
  Traffic held_passed;
  Traffic held_dropped;
  Traffic unfiltered;  // came in on a queue that is not bound, and went to the kernel; not part of `rx`
  Losses losses;       // the sum of the queues, and what is known only for the whole port
  std::vector<QueueReport> queues;  // of a bond: the sum of its members' queues with each number
  std::vector<MemberReport> members;
  Traffic standby;                  // came in on a member that the bond ignores; not part of `rx`
  uint64_t carrier_losses = 0;      // of the interface, or of any member
  uint64_t tx_stalls = 0;           // how often a queue has got stuck
  std::vector<std::string> faults;  // each thing that now loses packets and needs a person, in a sentence
};

// total = free + receiving + in_flight.
struct BufferReport {
  uint64_t total = 0;
  uint64_t free = 0;       // in the pool or a worker's cache
  uint64_t receiving = 0;  // lent to the receive rings
  uint64_t in_flight =
      0;  // in a burst or being sent; any that are left once the ports have stopped have leaked
};

struct PortsReport {
  std::vector<PortReport> ports;  // in the rule file's order
  BufferReport buffers;
  std::vector<unsigned> hung_lcores;  // of the workers that have stopped polling
};

}  // namespace weir
