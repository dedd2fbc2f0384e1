#include "weir/pmd_afxdp/outlet.h"

#include <fmt/core.h>
#include <linux/if_packet.h>
#include <rte_mbuf.h>
#include <rte_ring.h>
#include <sys/socket.h>

#include <cstring>

#include "weir/base/error.h"
#include "weir/packet/flow_hash.h"
#include "weir/packet/link_header.h"
#include "weir/pmd_afxdp/mbuf_frames.h"
#include "weir/pmd_afxdp/queue.h"

namespace weir {
namespace {

// Calls `send` with each link that gets packets, and those packets. Returns false if no link can send.
template <class Send>
bool spread_over_links(const Exit& exit, const Burst& burst, PacketMask packets, Send send) {
  uint32_t links = exit.paths->senders.load(std::memory_order_relaxed);
  if ((links & exit.own_link) != 0) links = exit.own_link;
  if (links == 0) return false;
  if (std::has_single_bit(links)) [[likely]] {
    send(*exit.outlets[std::countr_zero(links)], packets);
    return true;
  }
  PacketMask shares[PortPaths::kMostLinks] = {};
  const uint64_t count = std::popcount(links);
  for (const unsigned i : Bits(packets)) shares[flow_hash(burst, i) * count >> 32] |= just_packet(i);
  const PacketMask* share = shares;
  for (const unsigned link : Bits(links)) {
    if (*share != 0) send(*exit.outlets[link], *share);
    ++share;
  }
  return true;
}

// For a buffer that is fresh from its pool, and has the room.
inline void fill_buffer(rte_mbuf& buffer, const uint8_t* frame, uint32_t length) {
  rte_pktmbuf_reset(&buffer);
  buffer.pkt_len = buffer.data_len = static_cast<uint16_t>(length);
  auto* const to = rte_pktmbuf_mtod(&buffer, uint8_t*);
  // Answers are short, and a call would cost more than the copy.
  constexpr uint32_t kPart = 48;
  if (length < kPart || length > 2 * kPart) {
    std::memcpy(to, frame, length);
    return;
  }
  std::memcpy(to, frame, kPart);
  std::memcpy(to + length - kPart, frame + length - kPart, kPart);
}

}  // namespace

void Outlet::FreeRing::operator()(rte_ring* ring) const { rte_ring_free(ring); }

Outlet::Outlet(Queue& queue, unsigned worker) : queue_(queue), paths_(queue.paths()), worker_(worker) {
  if (worker == queue.worker()) return;
  const std::string name = fmt::format("weir_{}_{}", queue.number(), worker);
  handover_.reset(
      rte_ring_create(name.c_str(), kHandoverBuffers, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ));
  if (!handover_) throw Error("cannot allocate a ring between two workers; give the EAL more memory");
}

// The MTU leaves out the Ethernet header and its VLAN tags. A frame that spans several buffers is longer than
// any port's, and AF_XDP must never be given one.
inline bool Outlet::may_leave(const Burst& burst, unsigned packet, uint32_t mtu) noexcept {
  const uint32_t length = burst.length[packet];
  if ((length <= mtu || length <= mtu + size_with_tags(burst.data[packet], length)) && burst.is_whole(packet))
      [[likely]] {
    return true;
  }
  too_big_.add(1);
  return false;
}

void Outlet::send(Burst& burst, PacketMask packets) noexcept {
  const uint32_t mtu = paths_.mtu.load(std::memory_order_relaxed);
  const bool all_fit =
      burst.reframed ? !needs_closer_look(burst, mtu) : burst.longest_length <= mtu + RTE_ETHER_HDR_LEN;
  if (all_fit && packets == burst.all()) {
    if (!burst.reframed) return hand_in(buffers_of(burst), burst.size, burst.total_length);
#pragma GCC unroll 4
    for (size_t i = 0, size = burst.size; i < size; ++i) follow_frame(burst, i);
    return hand_in(buffers_of(burst), burst.size, sum_of(burst.length, burst.size));
  }
  rte_mbuf* buffers[kMaxBurst];
  unsigned count = 0;
  if (all_fit && !burst.reframed) {
    for (const unsigned i : Bits(packets)) buffers[count++] = buffer_of(burst, i);
    return hand_in(buffers, count, sum_of_entries(burst.length, packets));
  }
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

void Outlet::send_copies(const Burst& burst, PacketMask packets, rte_mempool* pool) noexcept {
  const uint32_t mtu = paths_.mtu.load(std::memory_order_relaxed);
  const auto wanted = static_cast<unsigned>(std::popcount(packets));
  rte_mbuf* buffers[kMaxBurst];
  if (rte_mempool_get_bulk(pool, reinterpret_cast<void**>(buffers), wanted) != 0) return full_.add(wanted);
  const uint32_t room = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
  unsigned count = 0;
  uint64_t bytes = 0;
  for (const unsigned i : Bits(packets)) {
    const uint32_t length = burst.length[i];
    if (!may_leave(burst, i, mtu)) continue;
    if (length > room) [[unlikely]] {
      too_big_.add(1);
      continue;
    }
    fill_buffer(*buffers[count++], burst.data[i], length);
    bytes += length;
  }
  if (count != wanted) rte_mempool_put_bulk(pool, reinterpret_cast<void**>(buffers + count), wanted - count);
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

void Outlet::send_by_kernel(const Burst& burst, PacketMask packets) noexcept {
  const sockaddr_ll to{.sll_family = AF_PACKET, .sll_ifindex = paths_.kernel_index.load()};
  if (to.sll_ifindex == 0) return dropped_.add(std::popcount(packets));
  for (const unsigned i : Bits(packets)) {
    if (!may_leave(burst, i, paths_.mtu.load(std::memory_order_relaxed))) continue;
    const ssize_t sent = sendto(paths_.kernel_socket, burst.data[i], burst.length[i], MSG_DONTWAIT,
                                reinterpret_cast<const sockaddr*>(&to), sizeof to);
    sent < 0 ? dropped_.add(1) : sent_by_kernel_.add(1, sent);
  }
}

void Outlet::add_to(QueueReport& report) const {
  report.tx += sent_by_kernel_.get();
  report.losses += {.tx_full = full_.get(), .tx_too_big = too_big_.get(), .tx_dropped = dropped_.get()};
}

void Exit::send(Burst& burst, PacketMask packets) const noexcept {
  const auto send = [&](Outlet& outlet, PacketMask some) { outlet.send(burst, some); };
  if (spread_over_links(*this, burst, packets, send)) [[likely]]
    return;
  outlets[0]->send_by_kernel(burst, packets);
  for (const unsigned i : Bits(packets)) rte_pktmbuf_free(buffer_of(burst, i));
}

void Exit::send_copies(const Burst& burst, PacketMask packets, rte_mempool* pool) const noexcept {
  const auto send = [&](Outlet& outlet, PacketMask some) { outlet.send_copies(burst, some, pool); };
  if (!spread_over_links(*this, burst, packets, send)) outlets[0]->send_by_kernel(burst, packets);
}

}  // namespace weir
