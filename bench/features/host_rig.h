#pragma once

#include <optional>
#include <stop_token>

#include "bench/features/host_firewall.h"
#include "bench/namespaces.h"
#include "bench/updates/updates_process.h"

namespace weir::bench {

struct HostSide {
  std::string key;   // in JSON
  std::string name;  // for people
  bool has_xdp = true;
  std::function<std::unique_ptr<Firewall>(const BlockList&)> start;
};

// nginx and iperf3 behind one side's firewall, in namespaces of their own with no way out. The client runs on
// the first core and the server on the second.
//
//   client [eth0 192.0.2.1] --- [wan 192.0.2.2] server [back] --- [eth0] silent host, 198.18.0.0/16
//
// The flood's sources are the silent host's, so any answer to one ends there, and is counted.
class HostRig {
 public:
  // Returns, with the firewall paused, once the servers answer and a closed port does not.
  HostRig(const HostSide& side, const BlockList& list);

  Firewall& firewall() { return *firewall_; }

  // Each takes about `seconds`.
  double bulk_gbits(double seconds);
  double requests_per_second(double seconds, unsigned clients, bool keep_alive) const;

  // Each goes on beside one of the above, until it is stopped or for kLongestTurn, and returns the rate that
  // it reached. The flood is of SYNs to the web server, and throws if one is answered.
  double ban(const std::stop_token& stop, double per_second);
  double flood(const std::stop_token& stop, double per_second) const;
  static constexpr double kLongestTurn = 30;

 private:
  void make_links(bool has_xdp) const;
  void start_servers();
  void check_ports(const std::string& name) const;

  const UniqueFd client_ = make_namespace();
  const UniqueFd server_ = make_namespace();
  const UniqueFd silent_ = make_namespace();
  TemporaryDirectory home_;
  std::optional<ParentThread> parent_;
  std::optional<Child> nginx_;
  std::optional<Child> iperf_;
  std::unique_ptr<Firewall> firewall_;
  double last_gbits_ = 0.5;
  uint32_t bans_ = 0;
};

}  // namespace weir::bench
