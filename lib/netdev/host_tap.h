#pragma once

#include <string>
#include <vector>

#include "weir/base/unique_fd.h"
#include "weir/netdev/link.h"

namespace weir {

// struct virtio_net_hdr, whose own header is not valid C++. It comes ahead of each frame that is read from a
// TAP or written to it, and says what the kernel has left undone.
struct TapHeader {
  static constexpr uint8_t kNeedsChecksum = 1;
  uint8_t flags = 0;
  uint8_t gso_type = 0;  // not zero if the frame stands for several
  uint16_t header_size = 0;
  uint16_t segment_size = 0;
  uint16_t checksum_start = 0;
  uint16_t checksum_offset = 0;  // from checksum_start
};

// A TAP device for the two things that AF_XDP lacks. What is written to it reaches the host's stack as if the
// real interface had received it. And XDP can send it the frames that no socket can take, for the workers to
// read. The device goes with this object, or with the process. For one thread at a time, but for the
// descriptors.
class HostTap {
 public:
  // In generic mode, what arrived on the real interface's queue N is read from the TAP's queue N % `queues`.
  HostTap(const Link& real, unsigned queues);

  // It takes or gives one frame a call, and never blocks.
  int fd(unsigned queue) const { return queues_.at(queue).get(); }
  unsigned index() const { return index_; }

  // Follows a new address or a new interface. Returns whether the TAP had been set down, and is up again.
  bool follow(const Link& real);

  uint64_t overflows() const;  // frames that the workers did not read in time

 private:
  void open_queues(unsigned count);
  void keep_queue_numbers() const;
  void silence() const;
  void set_address(const MacAddress& address);
  void bring_up(const Link& real) const;
  void redirect_to(unsigned real_index);

  std::vector<UniqueFd> queues_;
  unsigned index_ = 0;
  unsigned real_index_ = 0;
  MacAddress address_{};
};

// A TAP device with nothing set up. The kernel fills in a %d in the name.
UniqueFd open_tap(std::string& name, int flags);

}  // namespace weir
