// What DPDK's driver does not tell about its AF_XDP sockets, asked of the sockets themselves.
#pragma once

#include <cstdint>
#include <vector>

#include "weir/packet/port_report.h"

namespace weir {

enum class QueueState : uint8_t {
  Busy,      // another socket has it, perhaps one that is closing
  CopyOnly,  // free, and the driver refuses zero-copy
  ZeroCopy   // free; the kernel takes a moment to let go of it again
};

// Finds out by binding a socket in zero-copy mode, since a refusal leaves nothing behind.
QueueState probe_queue(unsigned interface_index, uint16_t queue);

// The descriptors of this process's AF_XDP sockets, rising.
std::vector<int> open_xdp_sockets();

// A ring that a socket shares with the kernel.
struct RingMemory {
  uint32_t* producer = nullptr;
  uint32_t* consumer = nullptr;
  uint32_t* flags = nullptr;
  void* entries = nullptr;
};
struct SendingRings {
  RingMemory tx;
  RingMemory completion;
};
// They last until the driver closes the socket. Throws unless they have just these numbers of entries.
SendingRings find_sending_rings(int socket, uint32_t tx_entries, uint32_t completion_entries);

bool is_zero_copy(int socket);
bool is_busy_polled(int socket);
Losses socket_losses(int socket);

}  // namespace weir
