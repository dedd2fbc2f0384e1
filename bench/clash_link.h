#pragma once

#include <functional>

#include "bench/clash_workload.h"
#include "weir/base/unique_fd.h"

namespace weir::bench {

// Two network namespaces, joined by a veth and with no way out. They have no names, so they vanish with this
// object or the process.
//
//   sender [eth0 192.0.2.1] --- [wan 192.0.2.2] receiver
class VethLink {
 public:
  VethLink();

  // From the sender to the receiver's address, each from another port. At most kMostFlows.
  static std::vector<Flow> flows(size_t count);

  // Runs `action` on a thread in the receiver's namespace, bound to the second core.
  void on_receiver(const std::function<void()>& action) const;

  struct Sent {
    uint64_t packets = 0;
    double seconds = 0;
  };
  // Sends 64-byte frames of the flows in turn from the first core, as fast as it can.
  Sent send(const std::vector<Flow>& flows, double seconds) const;

 private:
  UniqueFd sender_;
  UniqueFd receiver_;
};

}  // namespace weir::bench
