// One stateful policy for a web server, in weir and in nftables.
#pragma once

#include <memory>
#include <vector>

#include "weir/base/unique_fd.h"

namespace weir::bench {

inline constexpr uint16_t kWebPort = 80;
inline constexpr uint16_t kBulkPort = 5201;
inline constexpr uint32_t kFloodNetwork = 0xc6120000;  // 198.18.0.0/16, set aside for benchmarks

// Sources to drop, beside those that are banned at run time.
struct BlockList {
  // The flood's network, and scattered prefixes of 240.0.0.0/4 up to `size` in all. Zero gives none.
  explicit BlockList(size_t size);
  static constexpr size_t kLeast = 512;
  static constexpr size_t kMost = size_t{1} << 20;

  std::vector<uint32_t> networks;  // of 24 bits
  std::vector<uint32_t> hosts;
};

// Guards the interface `wan`. One thread at a time may use it.
class Firewall {
 public:
  virtual ~Firewall() = default;
  virtual void ban(uint32_t address) = 0;  // for an hour; returns once that is acknowledged

  // Between its turns it must take no time from the others.
  virtual void pause() {}
  virtual void resume() {}
};

// Both start in the calling thread's namespace, and return once the whole policy is in force. That thread
// must outlive the result.
std::unique_ptr<Firewall> start_weir_firewall(const BlockList& list, bool sleeps);
std::unique_ptr<Firewall> start_nftables(const BlockList& list, bool behind_xdp);

}  // namespace weir::bench
