#pragma once

#include "weir/packet/burst.h"

namespace weir {

// One worker's ports: live queues, a capture file or a benchmark's memory. Only that worker calls it.
class PacketIo {
 public:
  virtual ~PacketIo() = default;

  // Fills `burst` from the next queue in turn, with no packets if that queue is idle. False ends the worker.
  virtual bool receive(Burst& burst) noexcept = 0;

  // Carries out the verdicts of the burst last received, and takes its buffers back.
  virtual void dispatch(Burst& burst) noexcept = 0;
};

}  // namespace weir
