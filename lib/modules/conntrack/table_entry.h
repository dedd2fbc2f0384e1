// How Table lays out a connection. Only its own sources include this.
#pragma once

#include <type_traits>

#include "weir/modules/conntrack/table.h"

namespace weir::conntrack {

template <class Word>
Word load_word(const Word& word) noexcept {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}
template <class Word>
void store_word(Word& word, std::type_identity_t<Word> value) noexcept {
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
}
template <class Word>
bool swap_word(Word& word, std::type_identity_t<Word> seen, std::type_identity_t<Word> next) noexcept {
  return __atomic_compare_exchange_n(&word, &seen, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

struct Table::Status {
  enum Phase : uint32_t { Idle, Pending, Live };
  static constexpr uint32_t kGenerations = 1U << (30 - progress::kBits);

  static Status of(Phase phase, uint32_t generation, Progress progress = 0, Tick expires = 0) {
    return {uint64_t{expires} << 32 | (generation % kGenerations << 2 | phase) << progress::kBits | progress};
  }
  Progress progress() const { return bits & ((1U << progress::kBits) - 1); }
  Phase phase() const { return static_cast<Phase>(bits >> progress::kBits & 3); }
  uint32_t generation() const { return static_cast<uint32_t>(bits) >> (progress::kBits + 2); }
  Tick expires() const { return static_cast<Tick>(bits >> 32); }
  bool lives_at(Tick now) const { return phase() == Live && now <= expires(); }
  bool is(Handle handle) const { return phase() == Live && generation() == handle.generation; }
  bool is_confirmed() const { return (progress() & progress::kConfirmed) != 0; }

  uint64_t bits;
};

struct alignas(64) Table::Entry {
  uint64_t status_bits;
  uint64_t addresses[2];  // the arrays are by direction
  uint32_t ports[2];      // in a free entry, the first is the next free one
  uint32_t kind_and_traits;
  uint32_t ring_place;  // once it is confirmed, what would acknowledge the last SYN
  // Each is written only by the worker of its direction, without the status's protection. A worker that
  // stalls while the entry changes hands may spoil the numbers of a handshake, which its SYNs then set again.
  Peer peers[2];

  uint32_t& next_free() { return ports[0]; }
  // Whether it answers a SYN that came when the connection was open.
  bool is_answer_to_restart(const Segment& segment, const Peer& receiver) const {
    return receiver.has(Peer::kMayHaveRestarted) && segment.has(Segment::kAck) &&
           segment.has(Segment::kSyn | Segment::kRst) && segment.acknowledged == load_word(ring_place);
  }
  Traits traits() const { return load_word(kind_and_traits) & trait::kAll; }
  Peer peer(unsigned direction) const {
    const Peer& from = peers[direction];
    const uint32_t bits = load_word(from.bits);
    return {load_word(from.end), load_word(from.acknowledged), bits};
  }
  // The flags go last, since they vouch for the numbers. What is the same is left, to keep the line shared.
  void set_peer(unsigned direction, const Peer& before, const Peer& next) {
    Peer& to = peers[direction];
    if (next.end == before.end && next.acknowledged == before.acknowledged && next.bits == before.bits)
      return;
    store_word(to.end, next.end);
    store_word(to.acknowledged, next.acknowledged);
    store_word(to.bits, next.bits);
  }
  Status status() const { return {load_word(status_bits)}; }
  bool change(Status seen, Status next) { return swap_word(status_bits, seen.bits, next.bits); }
};

struct Table::Ipv6Part {
  uint64_t addresses[2][3];
};

inline Table::Entry& Table::entry_at(uint32_t entry) const noexcept {
  return reinterpret_cast<Entry*>(entries_.data())[entry];
}
inline Table::Ipv6Part& Table::ipv6_part(uint32_t entry) const noexcept {
  return reinterpret_cast<Ipv6Part*>(ipv6_parts_.data())[entry];
}

[[gnu::always_inline]] inline void Table::get_tuple(uint32_t entry, unsigned direction,
                                                    Tuple& tuple) const noexcept {
  const Entry& held = entry_at(entry);
  const uint32_t kind = load_word(held.kind_and_traits) & ~trait::kAll;
  const bool ipv6 = (kind & Tuple::kIpv6) != 0;
  tuple.ports = load_word(held.ports[direction]);
  tuple.kind = direction != 0 ? Tuple::inverse_kind(kind) : kind;
  tuple.addresses[0] = load_word(held.addresses[direction]);
#pragma GCC unroll 3
  for (unsigned part = 1; part < 4; ++part)
    tuple.addresses[part] = ipv6 ? load_word(ipv6_part(entry).addresses[direction][part - 1]) : 0;
}

inline Tuple Table::tuple_at(uint32_t entry, unsigned direction) const noexcept {
  Tuple tuple;
  get_tuple(entry, direction, tuple);
  return tuple;
}

}  // namespace weir::conntrack
