#pragma once

#include <functional>

#include "bench/pipeline/clash_workload.h"
#include "weir/base/unique_fd.h"

namespace weir::bench {

// Network namespaces, joined by veth and with no way out. They have no names, so they vanish with this object
// or the process.
//
//   Ends:     sender [eth0 192.0.2.1] --- [wan 192.0.2.2] receiver
//   Through:  sender [eth0 192.0.2.1] --- [wan] receiver [lan] --- [eth0 192.0.2.2] sink
//
// Frames bear the MAC address of `wan`, so the sink counts them and spends no more on them.
class VethLink {
 public:
  enum class Shape : uint8_t { Ends, Through };
  static constexpr uint16_t kProbeType = 0x88b5;  // set aside for experiments

  explicit VethLink(Shape shape = Shape::Ends);

  // From the sender to 192.0.2.2, each with other ports.
  static std::vector<Flow> flows(size_t count);

  // Runs `action` on a thread in the receiver's namespace, which its /sys shows, bound to the second core.
  void on_receiver(const std::function<void()>& action) const;

  struct Sent {
    uint64_t packets = 0;  // that the link took
    double seconds = 0;
    uint64_t calls = 0;
    uint64_t refusals = 0;  // calls that found the link full
    uint64_t probes = 0;
    std::vector<double> delays;  // in microseconds, of the probes that reached the far end
  };
  // Sends 64-byte frames of the flows in turn from the first core: as fast as it can, or at `mpps` with
  // probes among them.
  Sent send(const std::vector<Flow>& flows, double seconds, double mpps = 0) const;

  // How many frames have reached the sink.
  uint64_t arrived() const;

 private:
  UniqueFd sender_;
  UniqueFd receiver_;
  UniqueFd sink_;
  mutable size_t next_flow_ = 0;  // so that short runs together reach every flow
};

}  // namespace weir::bench
