// Open vSwitch's user-space data path, with a database and sockets of its own. Its ports are dummies: frames
// go in through its control socket and come out into capture files, so none is ever on a link.
#pragma once

#include <map>
#include <set>

#include "tests/live/rig/network.h"

namespace weir::test {

using Arrivals = std::map<std::string, std::vector<Bytes>>;            // by port
using Departures = std::map<std::string, std::multiset<std::string>>;  // by port, in hex

class OvsSwitch {
 public:
  // With the bridge br0, whose ports p1 to p4 have those numbers.
  OvsSwitch();

  // Runs one of its tools, with the arguments split at blanks. Throws if it fails.
  std::string run(const std::string& command, std::string_view input = {}) const;

  // An `ovs-vsctl` command that adds a port whose frames `carry` reports.
  std::string add_port(const std::string& bridge, const std::string& port, unsigned number);

  // What leaves by each port. The bridge's own is called br0.
  Departures carry(const Arrivals& arrivals);

 private:
  std::vector<std::string> in_home(const std::string& command) const;
  uint64_t received() const;

  ScratchDirectory home_;
  Namespace space_;
  std::optional<Process> database_;
  std::optional<Process> daemon_;
  std::set<std::string> bridges_;
  std::map<std::string, size_t> frames_reported_;  // by port
};

// The same from `weir replay`, with `pass` as br0.
Departures replay_through(const std::string& rule_file, const Arrivals& arrivals);

}  // namespace weir::test
