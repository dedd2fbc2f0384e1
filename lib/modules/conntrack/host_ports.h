#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace weir::conntrack {

// The ports that this host's own sockets have, or may be given at any moment. NAT to one of the host's
// addresses leaves them alone. The writer updates them, and any thread may ask.
class HostPorts {
 public:
  // Asks the kernel. What it cannot learn stays as it was.
  void update();

  bool is_bound(uint32_t protocol, uint32_t port) const noexcept;
  bool is_ephemeral(uint32_t port) const noexcept {
    const uint32_t range = ephemeral_.load(std::memory_order_relaxed);
    return port >= range >> 16 && port <= (range & 0xffff);
  }

 private:
  static constexpr unsigned kWords = 65536 / 64;

  std::atomic<uint32_t> ephemeral_ = 1U << 16;               // first << 16 | last
  std::array<std::atomic<uint64_t>, kWords> bound_[2] = {};  // for UDP and TCP
};

}  // namespace weir::conntrack
