// This host's routes, addresses and neighbours, as the kernel has them. One thread, the editor, keeps them up
// to date. The workers read them during a burst, and the policy's writer at any time, all without locks.
#pragma once

#include <deque>

#include "weir/base/counter.h"
#include "weir/modules/route/table/route.h"
#include "weir/modules/route/table/waiting_room.h"

namespace weir::route {

// Some packets to look up. The columns are the key's, by KeyWord.
struct Query {
  const KeyColumn* now;
  const KeyColumn* arrived;  // the kernel too routes a packet before it translates the source
  PacketMask rewrapped;      // for these, `arrived` is of other headers
  const unsigned* in_links;  // by packet

  const KeyColumn* source_columns(unsigned i) const noexcept {
    return (rewrapped >> i & 1) != 0 ? now : arrived;
  }
  AddressWords source(unsigned i, bool ipv6) const noexcept {
    return words_at(source_columns(i) + kWordSrc0, i, ipv6);
  }
  AddressWords destination(unsigned i, bool ipv6) const noexcept {
    return words_at(now + kWordDst0, i, ipv6);
  }

  static AddressWords words_at(const KeyColumn* first, unsigned i, bool ipv6) noexcept {
    if (!ipv6) return {first[0][i]};
    return {first[0][i], first[2][i], first[4][i], first[6][i]};
  }
};

class Tables {
 public:
  explicit Tables(unsigned workers);

  // False offline, on a machine that lacks the ports' interfaces. Nothing else may then be asked.
  bool known() const noexcept { return host_.load(std::memory_order_acquire) != nullptr; }
  const Host& host() const noexcept { return *host_.load(std::memory_order_acquire); }

  // Goes through the policy rules and their tables, for packets of one family. No hop is null.
  void find_hops(const Host& host, const Query& query, PacketMask packets, bool ipv6,
                 const NextHop** hops) const noexcept;
  // For a packet of this host's own.
  const NextHop& find_hop(const IpAddress& destination) const noexcept;

  // Null if the kernel has not known it lately.
  const Neighbour* neighbour_for(const NextHop& hop, const IpAddress& destination) const noexcept {
    return hop.gateway != nullptr ? hop.gateway : neighbours.find({hop.link, destination});
  }

  // Whether a leaf of the local table stands for this host.
  bool is_host(Leaf leaf) const noexcept {
    return leaf.bits != 0 && route(leaf.route()).first.way == Way::Host;
  }

  // The interface that a frame from this port comes in by, going by its tags and destination; or null. With
  // `any_mac`, a frame for another MAC address counts too. The frame has a whole link header.
  static const Entrance* find_entrance(const Host& host, PortIndex port, const uint8_t* frame,
                                       bool any_mac) noexcept;

  // This host's address on the link, and if it can be in the peer's subnet; else one on another link.
  static std::optional<AddressWords> own_address(const Host& host, unsigned link,
                                                 const IpAddress& peer) noexcept;

  // The rest is for the editor, but for what each type says.
  void publish(std::shared_ptr<const Host> host);
  void publish(uint32_t number, const Route* route);

  Reclaimer reclaimer;
  NeighbourTable neighbours;
  WaitingRoom waiting_room;
  std::deque<PrefixTrie> tries;
  struct Figures {
    std::atomic<uint64_t> routes[2] = {};  // prefixes of IPv4 and IPv6
    std::atomic<uint64_t> neighbours = 0;
    Counter resyncs;
    Counter sent_late;  // packets that had waited for their neighbour
    Counter given_up;
  } figures;

 private:
  const Route& route(uint32_t number) const noexcept {
    return *routes_[number].load(std::memory_order_acquire);
  }

  alignas(64) std::atomic<const Host*> host_ = nullptr;
  SegmentedArray<std::atomic<const Route*>> routes_;
  std::shared_ptr<const Host> held_host_;
};

}  // namespace weir::route
