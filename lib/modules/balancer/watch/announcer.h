#pragma once

#include <set>

#include "weir/base/unique_fd.h"
#include "weir/modules/balancer/spec.h"

namespace weir::balance {

// Tells a routing daemon which addresses to announce: a route for each, in a table that no traffic uses, over
// a TUN device. The kernel removes the device and its routes when the process ends, however it ends. Belongs
// to one thread.
class Announcer {
 public:
  // Throws Error, having done what it could.
  void show(const SignalSpec& signal, const std::set<Address>& addresses);
  const std::set<Address>& shown() const { return shown_; }

 private:
  void open_device();
  bool has_lost_routes() const;
  bool change_route(uint16_t request_type, uint16_t flags, const Address& address) const;

  SignalSpec signal_;
  UniqueFd device_;
  uint32_t ifindex_ = 0;
  std::set<Address> shown_;
};

}  // namespace weir::balance
