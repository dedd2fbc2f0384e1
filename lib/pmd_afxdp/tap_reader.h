#pragma once

#include <array>

#include "weir/base/counter.h"
#include "weir/pmd_afxdp/offloads.h"

struct rte_mbuf;
struct rte_mempool;

namespace weir {

// Takes the frames that XDP sends to one queue of a HostTap. Belongs to one worker, but for lost().
class TapReader {
 public:
  TapReader(int fd, rte_mempool* pool) : fd_(fd), pool_(pool) {}

  unsigned receive(rte_mbuf** buffers, unsigned most) noexcept;

  uint64_t lost() const noexcept { return lost_.get(); }  // frames that no buffer could take

 private:
  bool read_frame() noexcept;

  const int fd_;
  rte_mempool* const pool_;
  Counter lost_;
  Segmenter segmenter_;
  std::array<uint8_t, sizeof(TapHeader) + 65536 + 32> bytes_{};
};

}  // namespace weir
