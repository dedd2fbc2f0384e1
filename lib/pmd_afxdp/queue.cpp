#include "weir/pmd_afxdp/queue.h"

#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_ring.h>
#include <sys/uio.h>

#include <algorithm>

#include "weir/pmd_afxdp/mbuf_frames.h"

namespace weir {
namespace {

// A card may finish sending long after it was asked, and most ports' TAPs never give a frame. Each look costs
// a system call, so it comes only now and then.
constexpr unsigned kIdlePollsPerFlush = 4;
constexpr unsigned kPollsPerFlush = 64;
constexpr unsigned kPollsPerTapLook = 256;
constexpr unsigned kTapLooksAfterFrame = 1024;

uint64_t total_bytes(rte_mbuf* const* buffers, unsigned count) {
  uint64_t bytes = 0;
  for (unsigned i = 0; i < count; ++i) bytes += buffers[i]->pkt_len;
  return bytes;
}

}  // namespace

Queue::Queue(const QueuePlace& place, const QueueAddress& address, const PortPaths& paths, rte_mempool* pool)
    : place_(place), address_(address), paths_(paths), pool_(pool) {
  if (address.socket >= 0) sender_.emplace(address.socket, address.ring, address.zero_copy, pool);
  if (address.tap_fd >= 0) tap_ = std::make_unique<TapReader>(address.tap_fd, pool);
}

void Queue::add_exit(Queue& exit) {
  const auto mine = std::find_if(exit.outlets_.begin(), exit.outlets_.end(),
                                 [this](const Outlet& outlet) { return outlet.worker() == worker(); });
  const bool is_new = mine == exit.outlets_.end();
  Outlet& outlet = is_new ? exit.outlets_.emplace_back(exit, worker()) : *mine;
  if (is_new && outlet.handover() != nullptr) exit.handovers_.push_back(outlet.handover());
  if (exit.place_.link == 0)
    exits_.push_back(
        {&exit.paths_, exit.place_.port == place_.port ? 1U << place_.link : 0, exit.address_.pass_fd});
  exits_.back().outlets.push_back(&outlet);
}

unsigned Queue::receive_from_tap(Burst& burst) noexcept {
  const unsigned count = tap_->receive(buffers_of(burst), kMaxBurst);
  tap_turns_ = count != 0 ? kTapLooksAfterFrame : tap_turns_ - 1;
  from_tap_ = count != 0;
  return count;
}

// While both have frames, the socket and the TAP take turns.
unsigned Queue::receive_from_kernel(Burst& burst) noexcept {
  if (++polls_ % kPollsPerTapLook == 0) look_at_tap();
  if (polls_ % kPollsPerFlush == 0) flush();
  const bool socket_first = std::exchange(from_tap_, false);
  if (tap_turns_ != 0 && !socket_first) {
    if (const unsigned count = receive_from_tap(burst)) return count;
  }
  const unsigned count = rte_eth_rx_burst(address_.device, address_.rx, buffers_of(burst), kMaxBurst);
  if (count == 0) {
    if (polls_ % kIdlePollsPerFlush == 0) flush();
    return socket_first ? receive_from_tap(burst) : 0;
  }
  if ((paths_.standby.load(std::memory_order_relaxed) >> place_.link & 1) == 0) [[likely]]
    return count;
  ignored_.add(count, total_bytes(buffers_of(burst), count));
  rte_pktmbuf_free_bulk(buffers_of(burst), count);
  return 0;
}

void Queue::receive(Burst& burst) noexcept {
  if (!handovers_.empty()) send_handed_over();
  const unsigned count = sender_
                             ? receive_from_kernel(burst)
                             : rte_eth_rx_burst(address_.device, address_.rx, buffers_of(burst), kMaxBurst);
  burst.size = count;
  burst.in_port = place_.port;
  burst.queue = address_.id;
  if (count == 0) return;
  burst.find_headroom = headroom_in_mbuf;
  burst.copies = this;
  plain_ = address_.gives_plain_buffers || are_plain_buffers(burst, pool_);
  received_.add(count, plain_ ? describe_plain_frames(burst) : describe_frames(burst));
  if (address_.leaves_checksums) finish_checksums(burst);
}

void Queue::dispatch(Burst& burst) noexcept {
  if (burst.size == 0) return;
  const PacketMask all = burst.all();
  const PacketMask leaving =
      (packets_with(burst.verdict, Verdict::Forward) | packets_with(burst.verdict, Verdict::Tx)) & all;
  for (PacketMask rest = leaving; rest != 0;) {
    const PortIndex port = burst.out_port[std::countr_zero(rest)];
    const PacketMask together = packets_with(burst.out_port, port) & rest;
    exits_[port].send(burst, together);
    rest &= ~together;
  }
  if (leaving == all) return;
  if (const PacketMask passing = packets_with(burst.verdict, Verdict::Pass) & all)
    pass(burst, passing, from_tap_ ? address_.tap_fd : address_.pass_fd);
  release(burst, all & ~leaving);
}

void Queue::send_copies(const Burst& burst, PacketMask packets, PortIndex port) noexcept {
  exits_[port].send_copies(burst, packets, pool_);
}

// Packets that were held may have come by any port.
void Queue::send_by_verdict(const Burst& burst, PacketMask packets) noexcept {
  for (PacketMask rest = packets & (burst.with_verdict(Verdict::Forward) | burst.with_verdict(Verdict::Tx));
       rest != 0;) {
    const PortIndex port = burst.out_port[std::countr_zero(rest)];
    const PacketMask together = packets_with(burst.out_port, port) & rest;
    send_copies(burst, together, port);
    rest &= ~together;
  }
  if (const PacketMask passing = packets & burst.with_verdict(Verdict::Pass))
    pass(burst, passing, exits_[burst.in_port].pass_fd);
}

uint32_t Queue::mtu(PortIndex port) const noexcept {
  return port < exits_.size() ? exits_[port].paths->mtu.load(std::memory_order_relaxed) : 0;
}

bool Queue::is_up(PortIndex port) const noexcept {
  return port >= exits_.size() || exits_[port].paths->up.load(std::memory_order_relaxed);
}

void Queue::pass(const Burst& burst, PacketMask packets, int tap) noexcept {
  if (tap < 0) return pass_failed_.add(std::popcount(packets));
  TapHeader nothing_undone;
  for (const unsigned i : Bits(packets)) {
    const iovec parts[] = {{&nothing_undone, sizeof nothing_undone}, {burst.data[i], burst.length[i]}};
    if (writev(tap, parts, std::size(parts)) < 0) pass_failed_.add(1);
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
  const unsigned taken = sender_ ? sender_->send(buffers, count)
                                 : rte_eth_tx_burst(address_.device, address_.tx, buffers, count);
  if (taken < count) [[unlikely]] {
    bytes -= total_bytes(buffers + taken, count - taken);
    full_.add(count - taken);
    rte_pktmbuf_free_bulk(buffers + taken, count - taken);
  }
  taken_.add(taken, bytes);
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
  if (sender_) sender_->tend((paths_.senders.load(std::memory_order_relaxed) >> place_.link & 1) != 0);
}

QueueReport Queue::report() const {
  QueueReport report{.id = address_.id,
                     .rx = received_.get(),
                     .tx = sender_ ? sender_->sent() : taken_.get(),
                     .losses = {.no_buffer = tap_ ? tap_->lost() : 0,
                                .tx_full = full_.get(),
                                .tx_dropped = sender_ ? sender_->dropped() : 0,
                                .pass_failed = pass_failed_.get()},
                     .tx_waiting = sender_ ? sender_->waiting() : 0};
  for (const Outlet& outlet : outlets_) outlet.add_to(report);
  return report;
}

}  // namespace weir
