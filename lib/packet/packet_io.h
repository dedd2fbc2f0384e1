#pragma once

#include <concepts>

#include "weir/packet/burst.h"

namespace weir {

// One worker's ports: live queues, a capture file or a benchmark's memory. Only that worker calls them. It is
// no base class, since many virtual machines predict no indirect call.
template <class Ports>
concept PacketIo = requires(Ports& ports, Burst& burst) {
  // Fills `burst` from the next queue in turn, with no packets if that queue is idle. False ends the worker.
  { ports.receive(burst) } noexcept -> std::same_as<bool>;
  // Carries out the verdicts of the burst last received, and takes its buffers back.
  { ports.dispatch(burst) } noexcept;
};

}  // namespace weir
