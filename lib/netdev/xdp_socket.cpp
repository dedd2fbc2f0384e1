#include "weir/netdev/xdp_socket.h"

#include <fmt/core.h>
#include <linux/bpf.h>
#include <linux/if_xdp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "weir/base/error.h"
#include "weir/base/unique_fd.h"
#include "weir/mempool/buffer_layout.h"

namespace weir {
namespace {

// Zero if the socket does not have the option.
template <class T>
T socket_option(int socket, int level, int name) {
  T value{};
  socklen_t size = sizeof value;
  return getsockopt(socket, level, name, &value, &size) == 0 ? value : T{};
}

// Linux 6.1 maps a socket's rings only before it is bound, so this finds the driver's own mapping.
RingMemory find_ring(int socket, uint64_t file_offset, const xdp_ring_offset& parts, size_t entry_bytes) {
  struct stat about {};
  if (fstat(socket, &about) != 0) throw_errno("cannot examine an AF_XDP socket");
  const std::string name = fmt::format("socket:[{}]", about.st_ino);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with(name)) continue;
    uintptr_t start = 0;
    uintptr_t end = 0;
    char dash = 0;
    uint64_t offset = 0;
    std::string skipped;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> skipped >> offset;
    if (offset != file_offset) continue;
    const size_t page = getpagesize();
    if (end - start != (parts.desc + entry_bytes + page - 1) / page * page)
      throw Error("DPDK gave an AF_XDP socket a ring of another size than weir expects");
    const auto word = [&](uint64_t at) { return reinterpret_cast<uint32_t*>(start + at); };
    return {word(parts.producer), word(parts.consumer), word(parts.flags), word(parts.desc)};
  }
  throw Error("cannot find the rings of an AF_XDP socket in /proc/self/maps");
}

}  // namespace

SendingRings find_sending_rings(int socket, uint32_t tx_entries, uint32_t completion_entries) {
  const auto offsets = socket_option<xdp_mmap_offsets>(socket, SOL_XDP, XDP_MMAP_OFFSETS);
  return {
      find_ring(socket, XDP_PGOFF_TX_RING, offsets.tx, tx_entries * sizeof(xdp_desc)),
      find_ring(socket, XDP_UMEM_PGOFF_COMPLETION_RING, offsets.cr, completion_entries * sizeof(uint64_t))};
}

QueueState probe_queue(unsigned interface_index, uint16_t queue) {
  const UniqueFd probe(socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (!probe) throw_errno("cannot open an AF_XDP socket (the kernel needs CONFIG_XDP_SOCKETS)");
  // The fill ring stays empty, so nothing is ever written here.
  alignas(BufferLayout::kPage) static char page[BufferLayout::kPage];
  xdp_umem_reg memory{};
  memory.addr = reinterpret_cast<uintptr_t>(page);
  memory.len = memory.chunk_size = sizeof page;
  memory.headroom = BufferLayout::kBeforeFrame - XDP_PACKET_HEADROOM;  // it counts against the MTU
  bool ready = setsockopt(probe.get(), SOL_XDP, XDP_UMEM_REG, &memory, offsetof(xdp_umem_reg, flags)) == 0;
  for (const int ring : {XDP_UMEM_FILL_RING, XDP_UMEM_COMPLETION_RING, XDP_RX_RING}) {
    const int entries = 64;
    ready = ready && setsockopt(probe.get(), SOL_XDP, ring, &entries, sizeof entries) == 0;
  }
  if (!ready) throw_errno("cannot set up an AF_XDP socket");

  const sockaddr_xdp address{.sxdp_family = AF_XDP,
                             .sxdp_flags = XDP_ZEROCOPY,
                             .sxdp_ifindex = interface_index,
                             .sxdp_queue_id = queue};
  if (bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return QueueState::ZeroCopy;
  return errno == EBUSY ? QueueState::Busy : QueueState::CopyOnly;
}

std::vector<int> open_xdp_sockets() {
  std::vector<int> sockets;
  std::error_code failure;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", failure)) {
    const int fd = std::stoi(entry.path().filename());
    if (socket_option<int>(fd, SOL_SOCKET, SO_DOMAIN) == AF_XDP) sockets.push_back(fd);
  }
  if (failure) throw Error("cannot list /proc/self/fd: " + failure.message() + "; mount /proc");
  std::sort(sockets.begin(), sockets.end());
  return sockets;
}

bool is_zero_copy(int socket) {
  return (socket_option<xdp_options>(socket, SOL_XDP, XDP_OPTIONS).flags & XDP_OPTIONS_ZEROCOPY) != 0;
}

bool is_busy_polled(int socket) { return socket_option<int>(socket, SOL_SOCKET, SO_PREFER_BUSY_POLL) != 0; }

Losses socket_losses(int socket) {
  const auto stats = socket_option<xdp_statistics>(socket, SOL_XDP, XDP_STATISTICS);
  return {.ring_full = stats.rx_ring_full, .no_buffer = stats.rx_dropped};
}

}  // namespace weir
