#include "weir/pmd_afxdp/socket_sender.h"

#include <linux/if_ether.h>
#include <linux/if_xdp.h>
#include <poll.h>
#include <rte_mbuf.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "weir/packet/key.h"

namespace weir {
namespace {

// The kernel copies 32 frames a call, so this is enough to work off a backlog beside full bursts.
constexpr unsigned kMostPushes = 4;
constexpr uint32_t kCompletionRing = 2048;  // fixed in the driver

uint32_t load_acquire(const uint32_t* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }
void store_release(uint32_t& word, uint32_t value) { __atomic_store_n(&word, value, __ATOMIC_RELEASE); }

}  // namespace

SocketSender::SocketSender(int socket, uint32_t ring, bool zero_copy, rte_mempool* pool)
    : socket_(socket),
      ring_(ring),
      zero_copy_(zero_copy),
      pool_(pool),
      first_buffer_(static_cast<char*>(STAILQ_FIRST(&pool->mem_list)->addr) + pool->header_size),
      rings_(find_sending_rings(socket, ring, kCompletionRing)) {}

// The kernel knows only this pool. Null, with nothing changed, if that is empty.
inline rte_mbuf* SocketSender::make_sendable(rte_mbuf* buffer) const noexcept {
  const uint16_t length = buffer->data_len;
  if (buffer->pool != pool_ || !RTE_MBUF_DIRECT(buffer) || rte_mbuf_refcnt_read(buffer) != 1 ||
      buffer->data_off + ETH_ZLEN > buffer->buf_len) [[unlikely]] {
    rte_mbuf* const copy = rte_pktmbuf_copy(buffer, pool_, 0, length);
    if (copy == nullptr) return nullptr;
    rte_pktmbuf_free(buffer);
    buffer = copy;
  }
  return buffer;
}

unsigned SocketSender::send(rte_mbuf** buffers, unsigned count) noexcept {
  if (waiting() + count > ring_) reap(true, false);
  count = std::min<uint64_t>(count, ring_ - waiting());
  const uint32_t first = *rings_.tx.producer;
  unsigned taken = 0;
  for (; taken < count; ++taken) {
    rte_mbuf* const buffer = make_sendable(buffers[taken]);
    if (buffer == nullptr) break;
    char* const frame = rte_pktmbuf_mtod(buffer, char*);
    uint32_t length = buffer->data_len;
    // i40e pads only what the kernel's stack sends, and its card hangs on the shortest frames.
    if (zero_copy_ && length < ETH_ZLEN) [[unlikely]] {
      std::memset(frame + length, 0, ETH_ZLEN - length);
      length = ETH_ZLEN;
    }
    buffer->hash.usr = first + taken;
    const uint64_t chunk = reinterpret_cast<char*>(buffer) - first_buffer_;
    const uint64_t offset = frame - reinterpret_cast<char*>(buffer) + pool_->header_size;
    static_cast<xdp_desc*>(rings_.tx.entries)[(first + taken) & (ring_ - 1)] = {
        chunk | offset << XSK_UNALIGNED_BUF_OFFSET_SHIFT, length, 0};
  }
  taken_.add(taken);
  store_release(*rings_.tx.producer, first + taken);
  tend(true);
  return taken;
}

void SocketSender::tend(bool link_up) noexcept {
  if (waiting() == 0) return;
  zero_copy_ ? wake_card() : push_copies();
  reap(link_up || !zero_copy_, false);
}

// With busy polling, `send` runs the driver's receive routine and wakes nothing. On some cards that routine
// sends too. Where it has left frames in the ring, `poll` raises the interrupt for sending.
void SocketSender::wake_card() noexcept {
  if ((load_acquire(rings_.tx.flags) & XDP_RING_NEED_WAKEUP) == 0) return;
  ::send(socket_, nullptr, 0, MSG_DONTWAIT);
  if (load_acquire(rings_.tx.consumer) == *rings_.tx.producer) return;
  pollfd socket{.fd = socket_, .events = POLLOUT};
  poll(&socket, 1, 0);
}

// EAGAIN says that frames are left, and EBUSY that the last one was dropped.
void SocketSender::push_copies() noexcept {
  for (unsigned pushes = 0; pushes < kMostPushes && ::send(socket_, nullptr, 0, MSG_DONTWAIT) != 0;) {
    if (errno == EBUSY) {
      reap(true, true);
    } else if (errno == EAGAIN) {
      ++pushes;
    } else {
      return;
    }
  }
}

void SocketSender::reap(bool sent, bool newest_was_dropped) noexcept {
  const uint32_t end = load_acquire(rings_.completion.producer);
  uint32_t at = *rings_.completion.consumer;
  if (at == end) return;
  Traffic done{.packets = end - at};
  uint32_t newest_age = UINT32_MAX;
  uint32_t newest_length = 0;
  while (at != end) {
    void* buffers[kMaxBurst];
    unsigned count = 0;
    for (; at != end && count < kMaxBurst; ++at) {
      const uint64_t chunk = static_cast<const uint64_t*>(rings_.completion.entries)[at % kCompletionRing] &
                             XSK_UNALIGNED_BUF_ADDR_MASK;
      auto* const buffer = reinterpret_cast<rte_mbuf*>(first_buffer_ + chunk);
      done.bytes += buffer->data_len;
      if (const uint32_t age = *rings_.tx.producer - buffer->hash.usr; age < newest_age) {
        newest_age = age;
        newest_length = buffer->data_len;
      }
      buffers[count++] = buffer;
    }
    rte_mempool_put_bulk(pool_, buffers, count);
  }
  store_release(*rings_.completion.consumer, end);
  if (!sent) return dropped_.add(done.packets);
  if (!newest_was_dropped) return sent_.add(done.packets, done.bytes);
  sent_.add(done.packets - 1, done.bytes - newest_length);
  dropped_.add(1);
}

}  // namespace weir
