#pragma once

#include <string>
#include <vector>

#include "weir/base/unique_fd.h"
#include "weir/netdev/link.h"

namespace weir {

// The way back to the host's stack, which AF_XDP lacks: a TAP device whose tc filter hands each frame on as
// if the real interface had received it. The device and its filter go with this object, or with the process.
class HostTap {
 public:
  HostTap(const Link& real, unsigned writers);

  // Each writer has a descriptor of its own, which takes one frame a write and never blocks.
  int fd(unsigned writer) const { return queues_.at(writer).get(); }

  // The stack takes a frame as its own only if the TAP has the address that the frame was sent to.
  void set_address(const MacAddress& address);

 private:
  void open_queues(unsigned count);
  void bring_up(const Link& real) const;
  void redirect_to(unsigned real_index) const;

  std::vector<UniqueFd> queues_;
  unsigned index_ = 0;
  MacAddress address_{};
};

}  // namespace weir
