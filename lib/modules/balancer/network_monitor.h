// How the balancer sees and signals to the world outside. Offline it has no monitor.
#pragma once

#include <map>
#include <set>

#include "weir/modules/balancer/spec.h"

namespace weir::balance {

struct Check {
  Address address;
  HealthSpec how;
  auto operator<=>(const Check&) const = default;
};

struct Health {
  bool up = false;
  std::string failure;  // of the last check; empty if it passed
  bool operator==(const Health&) const = default;
};

// An address whose MAC address is wanted.
struct Hop {
  Address address;
  bool routed = false;  // that of a gateway to it will do
  auto operator<=>(const Hop&) const = default;
};

struct WatchList {
  std::set<Check> checks;
  std::set<Hop> hops;
};

// An entry of the watch list is absent until it has a first result.
struct NetworkState {
  std::map<Check, Health> health;
  std::map<Hop, std::optional<uint64_t>> macs;  // nothing if it has never answered
  std::set<Address> own_addresses;
  std::vector<uint32_t> mtus;  // by port; zero if unknown
};

// Writer thread only.
class NetworkMonitor {
 public:
  virtual ~NetworkMonitor() = default;

  // Entries that stay keep their results.
  virtual void watch(WatchList watch_list) = 0;
  // All that is known, if any of it has changed since the last call.
  virtual std::optional<NetworkState> take_changes() = 0;
  // Signals these addresses and no others. False if it could not. Asking again mends a lost signal.
  virtual bool announce(const SignalSpec& signal, const std::set<Address>& addresses) = 0;
};

}  // namespace weir::balance
