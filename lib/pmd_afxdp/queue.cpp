#include "weir/pmd_afxdp/queue.h"

#include <fmt/core.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_ring.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "weir/base/error.h"
#include "weir/pmd_afxdp/mbuf_frames.h"

namespace weir {
namespace {

// A card may finish sending long after it was asked, so an idle queue looks now and then.
constexpr unsigned kIdlePollsPerReap = 64;

uint64_t total_bytes(rte_mbuf* const* buffers, unsigned count) {
  uint64_t bytes = 0;
  for (unsigned i = 0; i < count; ++i) bytes += buffers[i]->pkt_len;
  return bytes;
}

}  // namespace

void Outlet::FreeRing::operator()(rte_ring* ring) const { rte_ring_free(ring); }

Outlet::Outlet(Queue& queue, unsigned worker) : queue_(queue), worker_(worker) {
  if (worker == queue.worker_) return;
  const std::string name = fmt::format("weir_{}_{}_{}", queue.port_, queue.address_.id, worker);
  handover_.reset(
      rte_ring_create(name.c_str(), kHandoverBuffers, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ));
  if (!handover_) throw Error("cannot allocate a ring between two workers; give the EAL more memory");
}

// The MTU leaves out the Ethernet header and its VLAN tags. A frame that spans several buffers is longer than
// any port's, and AF_XDP must never be given one.
inline bool Outlet::may_leave(const Burst& burst, unsigned packet, uint32_t mtu) noexcept {
  if (burst.length[packet] <= mtu + burst.offsets[packet].network && burst.is_whole(packet)) [[likely]] {
    return true;
  }
  (mtu == 0 ? gone_ : too_big_).add(1);
  return false;
}

void Outlet::send(Burst& burst, PacketMask packets) noexcept {
  const uint32_t mtu = queue_.mtu_.load(std::memory_order_relaxed);
  if (packets == burst.all() && !needs_closer_look(burst, mtu)) {
#pragma GCC unroll 4
    for (size_t i = 0, size = burst.reframed ? burst.size : 0; i < size; ++i) follow_frame(burst, i);
    return hand_in(buffers_of(burst), burst.size, sum_of(burst.length, burst.size));
  }
  rte_mbuf* buffers[kMaxBurst];
  unsigned count = 0;
  uint64_t bytes = 0;
  for (const unsigned i : Bits(packets)) {
    rte_mbuf* buffer = buffer_of(burst, i);
    if (!may_leave(burst, i, mtu)) {
      rte_pktmbuf_free(buffer);
      continue;
    }
    if (burst.reframed) follow_frame(burst, i);
    buffers[count++] = buffer;
    bytes += burst.length[i];
  }
  hand_in(buffers, count, bytes);
}

void Outlet::send_copies(const Burst& burst, PacketMask packets) noexcept {
  const uint32_t mtu = queue_.mtu_.load(std::memory_order_relaxed);
  rte_mbuf* buffers[kMaxBurst];
  unsigned count = 0;
  uint64_t bytes = 0;
  for (const unsigned i : Bits(packets)) {
    if (!may_leave(burst, i, mtu)) continue;
    rte_mbuf* const buffer = rte_pktmbuf_alloc(queue_.pool_);
    void* const frame = buffer != nullptr ? rte_pktmbuf_append(buffer, burst.length[i]) : nullptr;
    if (frame == nullptr) {
      (buffer == nullptr ? full_ : too_big_).add(1);
      rte_pktmbuf_free(buffer);
      continue;
    }
    std::memcpy(frame, burst.data[i], burst.length[i]);
    buffers[count++] = buffer;
    bytes += burst.length[i];
  }
  hand_in(buffers, count, bytes);
}

void Outlet::hand_in(rte_mbuf** buffers, unsigned count, uint64_t bytes) noexcept {
  if (!handover_) return queue_.transmit(buffers, count, bytes);
  const unsigned taken =
      rte_ring_sp_enqueue_burst(handover_.get(), reinterpret_cast<void**>(buffers), count, nullptr);
  if (taken == count) return;
  full_.add(count - taken);
  rte_pktmbuf_free_bulk(buffers + taken, count - taken);
}

Queue::Queue(PortIndex port, const QueueAddress& address, const std::atomic<uint32_t>& mtu, unsigned worker,
             rte_mempool* pool)
    : port_(port), address_(address), mtu_(mtu), worker_(worker), pool_(pool) {}

void Queue::add_exit(Queue& exit) {
  const auto mine = std::find_if(exit.outlets_.begin(), exit.outlets_.end(),
                                 [this](const Outlet& outlet) { return outlet.worker_ == worker_; });
  if (mine != exit.outlets_.end()) return exits_.push_back(&*mine);
  Outlet& made = exit.outlets_.emplace_back(exit, worker_);
  if (made.handover_) exit.handovers_.push_back(made.handover_.get());
  exits_.push_back(&made);
}

void Queue::receive(Burst& burst) noexcept {
  if (!handovers_.empty()) send_handed_over();
  const unsigned count = rte_eth_rx_burst(address_.device, address_.rx, buffers_of(burst), kMaxBurst);
  burst.size = count;
  burst.in_port = port_;
  burst.queue = address_.id;
  if (count == 0) {
    if (address_.reaps_tx && --polls_until_reap_ == 0) flush();
    return;
  }
  burst.find_headroom = headroom_in_mbuf;
  burst.copies = this;
  plain_ = describe_frames(burst, pool_);
  burst.room_offset = plain_ ? sizeof(rte_mbuf) : 0;
  burst.reframed = !plain_;
  std::copy_n(burst.length, kMaxBurst, burst.key.word[kWordLength]);
  for (const unsigned i : Bits(plain_ ? 0 : burst.all()))
    burst.key.word[kWordLength][i] = buffer_of(burst, i)->pkt_len;
  received_.add(count, sum_of(burst.key.word[kWordLength], count));
}

void Queue::dispatch(Burst& burst) noexcept {
  if (burst.size == 0) return;
  const PacketMask all = burst.all();
  const PacketMask leaving =
      (packets_with(burst.verdict, Verdict::Forward) | packets_with(burst.verdict, Verdict::Tx)) & all;
  for (PacketMask rest = leaving; rest != 0;) {
    const PortIndex port = burst.out_port[std::countr_zero(rest)];
    const PacketMask together = packets_with(burst.out_port, port) & rest;
    exits_[port]->send(burst, together);
    rest &= ~together;
  }
  if (leaving == all) return;
  if (const PacketMask passing = packets_with(burst.verdict, Verdict::Pass) & all) pass(burst, passing);
  release(burst, all & ~leaving);
}

void Queue::send_copies(const Burst& burst, PacketMask packets, PortIndex port) noexcept {
  exits_[port]->send_copies(burst, packets);
}

void Queue::pass(const Burst& burst, PacketMask packets) noexcept {
  if (address_.pass_fd < 0) return pass_failed_.add(std::popcount(packets));
  for (const unsigned i : Bits(packets)) {
    if (write(address_.pass_fd, burst.data[i], burst.length[i]) < 0) pass_failed_.add(1);
  }
}

void Queue::release(Burst& burst, PacketMask packets) noexcept {
  if (!plain_) [[unlikely]] {
    for (const unsigned i : Bits(packets)) rte_pktmbuf_free(buffer_of(burst, i));
  } else if (packets == burst.all()) {
    rte_mempool_put_bulk(pool_, burst.buffer, burst.size);
  } else {
    void* buffers[kMaxBurst];
    unsigned count = 0;
    for (const unsigned i : Bits(packets)) buffers[count++] = burst.buffer[i];
    rte_mempool_put_bulk(pool_, buffers, count);
  }
}

void Queue::transmit(rte_mbuf** buffers, unsigned count, uint64_t bytes) noexcept {
  if (count == 0) return;
  const unsigned taken = rte_eth_tx_burst(address_.device, address_.tx, buffers, count);
  polls_until_reap_ = 1;
  if (taken < count) [[unlikely]] {
    bytes -= total_bytes(buffers + taken, count - taken);
    full_.add(count - taken);
    rte_pktmbuf_free_bulk(buffers + taken, count - taken);
  }
  sent_.add(taken, bytes);
}

// A worker with many queues comes here seldom, so it takes all that is waiting, and no more than that.
void Queue::send_handed_over() noexcept {
  rte_mbuf* buffers[kMaxBurst];
  for (rte_ring* ring : handovers_) {
    for (unsigned waiting = rte_ring_count(ring); waiting != 0;) {
      const unsigned count = rte_ring_sc_dequeue_burst(ring, reinterpret_cast<void**>(buffers),
                                                       std::min(waiting, kMaxBurst), nullptr);
      transmit(buffers, count, total_bytes(buffers, count));
      waiting -= count;
    }
  }
}

void Queue::flush() noexcept {
  send_handed_over();
  rte_mbuf* none[1] = {};
  if (address_.reaps_tx) rte_eth_tx_burst(address_.device, address_.tx, none, 0);
  polls_until_reap_ = kIdlePollsPerReap;
}

QueueReport Queue::report() const {
  QueueReport report{.id = address_.id, .rx = received_.get(), .tx = sent_.get()};
  report.losses.tx_full = full_.get();
  report.losses.pass_failed = pass_failed_.get();
  for (const Outlet& outlet : outlets_) {
    report.losses.tx_full += outlet.full_.get();
    report.losses.tx_too_big += outlet.too_big_.get();
    report.losses.tx_dropped += outlet.gone_.get();
  }
  return report;
}

}  // namespace weir
