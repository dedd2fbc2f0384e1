#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "weir/packet/columns.h"

namespace weir {

// A port's place in the rule file's `ports`.
using PortIndex = uint8_t;
inline constexpr unsigned kMaxPorts = 256;

// What becomes of a packet in the end.
enum class Verdict : uint8_t { Drop, Pass, Tx, Forward, Aborted };
inline constexpr unsigned kVerdictCount = 5;
inline constexpr std::string_view kVerdictNames[kVerdictCount] = {"drop", "pass", "tx", "forward", "aborted"};

// Where each header starts, from the first byte of the frame.
struct alignas(8) HeaderOffsets {
  static constexpr uint16_t kAbsent = 0xffff;
  uint16_t network;    // the IP header; without one, behind any VLAN tags
  uint16_t transport;  // behind IP options and extension headers; absent in later fragments and without IP
  uint16_t payload;    // behind a TCP, UDP, SCTP or ICMP header; otherwise absent
  // No offset, but the size of a PPPoE header and MPLS labels ahead of an IP header.
  uint16_t encapsulation = 0;

  uint32_t behind_tags() const noexcept { return network - encapsulation; }

  // For when the link header grows or shrinks. What is absent stays so.
  void shift(int bytes) noexcept {
    const __m128i before = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(this));
    const __m128i absent = _mm_cmpeq_epi16(before, _mm_set1_epi16(-1));
    const __m128i steps = _mm_srli_epi64(_mm_set1_epi16(static_cast<short>(bytes)), 16);
    _mm_storel_epi64(reinterpret_cast<__m128i*>(this), _mm_add_epi16(before, steps) | absent);
  }
};

// Walks the set bits of a mask, lowest first: `for (unsigned i : Bits(mask))`.
class Bits {
 public:
  explicit Bits(uint64_t mask) : rest_(mask) {}
  Bits begin() const { return *this; }
  static Bits end() { return Bits(0); }
  unsigned operator*() const { return static_cast<unsigned>(std::countr_zero(rest_)); }
  void operator++() { rest_ &= rest_ - 1; }
  bool operator==(const Bits&) const = default;

 private:
  uint64_t rest_;
};

constexpr PacketMask just_packet(unsigned i) { return PacketMask{1} << i; }

struct Burst;
struct FirstFragment;

// Sends copies of frames, as they are at that moment. Belongs to one worker.
class CopySink {
 public:
  virtual ~CopySink() = default;
  virtual void send_copies(const Burst& burst, PacketMask packets, PortIndex port) noexcept = 0;

  // Sends frames that weir has made out of `answers.in_port`. Each has the place of the packet that it
  // answers.
  virtual void send_answers(const Burst& answers, PacketMask packets) noexcept;

  // Sends copies wherever their verdicts say. They are pieces of the packets in those places.
  virtual void send_by_verdict(const Burst& /*burst*/, PacketMask /*packets*/) noexcept {}

  // Around the processing of a burst of packets that were held, which lie in no buffer of the port's.
  virtual void before_held(const Burst& /*held*/) noexcept {}
  virtual void send_held(const Burst& held) noexcept;

  // The most that a frame for this port may have behind its VLAN tags, or 0 if nothing says.
  virtual uint32_t mtu(PortIndex /*port*/) const noexcept { return 0; }
  // False if the port is known to have no carrier.
  virtual bool is_up(PortIndex /*port*/) const noexcept { return true; }
};

// The packets that one queue gave at once, with their metadata in parallel arrays apart from the buffers.
// Belongs to one worker.
struct alignas(64) Burst {
  // Filled by the port.
  unsigned size = 0;
  PortIndex in_port = 0;
  uint16_t queue = 0;
  // Says how many bytes before data[i] may be written. If null, none may.
  size_t (*find_headroom)(const Burst&, unsigned i) noexcept = nullptr;
  // If not zero, a quicker way to the same: every frame's room starts this far into its `buffer`.
  uint32_t room_offset = 0;
  // A port may clear this if all frames are whole, and then gives their sum and the longest. Any change to
  // where a frame starts or ends sets it.
  bool reframed = true;
  uint32_t total_length = 0;
  uint32_t longest_length = 0;
  // When each packet arrived, counted from any start and never falling. If null, just now.
  const uint64_t* nanoseconds = nullptr;
  const uint64_t* serials = nullptr;    // if set, a number for each packet, which it keeps if it is held
  CopySink* copies = nullptr;           // if null, copies go nowhere
  alignas(64) void* buffer[kMaxBurst];  // the port's own handle; nothing else looks inside
  uint8_t* data[kMaxBurst];             // the first byte of the frame
  uint32_t length[kMaxBurst];           // how many bytes may be read there

  // Filled by the parser, but for kWordLength.
  KeyColumns key;
  HeaderOffsets offsets[kMaxBurst];
  PacketMask fragments = 0;  // those with tag::kFragment

  // Filled by the pipeline. Both masks are zero again when it is done.
  PacketMask held = 0;              // have left the burst, and will come again in another
  PacketMask followers = 0;         // arrived as later fragments, and their first fragment is known
  FirstFragment* firsts = nullptr;  // by packet, for those
  Verdict verdict[kMaxBurst];
  PortIndex out_port[kMaxBurst];  // for Tx and Forward

  // `on_wire` exceeds `readable` only in a capture that was cut to a snap length.
  void set_frame(unsigned i, uint8_t* frame, uint32_t readable, uint32_t on_wire) noexcept {
    reframed = true;
    data[i] = frame;
    length[i] = readable;
    key.word[kWordLength][i] = on_wire;
  }
  // Moves the frame's start, so that it grows by that much or shrinks.
  void grow_front(unsigned i, int bytes) noexcept {
    set_frame(i, data[i] - bytes, length[i] + bytes, wire_length(i) + bytes);
  }
  // Leaves out what lies behind the first `bytes`.
  void trim(unsigned i, uint32_t bytes) noexcept { set_frame(i, data[i], std::min(length[i], bytes), bytes); }
  bool is_whole(unsigned i) const noexcept { return length[i] == wire_length(i); }
  size_t headroom(unsigned i) const noexcept {
    if (room_offset != 0) [[likely]]
      return data[i] - static_cast<const uint8_t*>(buffer[i]) - room_offset;
    return find_headroom != nullptr ? find_headroom(*this, i) : 0;
  }
  uint32_t wire_length(unsigned i) const noexcept { return key.word[kWordLength][i]; }
  PacketMask all() const noexcept {
    return (size == kMaxBurst ? ~PacketMask{0} : (PacketMask{1} << size) - 1) & ~held;
  }
  void settle(unsigned i, Verdict given, PortIndex forward_to = 0) noexcept {
    verdict[i] = given;
    out_port[i] = given == Verdict::Forward ? forward_to : in_port;
  }
  void settle_all(PacketMask packets, Verdict given, PortIndex forward_to) noexcept {
    const PortIndex port = given == Verdict::Forward ? forward_to : in_port;
    if (packets == all()) {
      std::memset(verdict, static_cast<int>(given), sizeof verdict);
      std::memset(out_port, port, sizeof out_port);
      return;
    }
    fill_entries(verdict, packets, given);
    fill_entries(out_port, packets, port);
  }
  PacketMask with_verdict(Verdict wanted) const noexcept { return packets_with(verdict, wanted) & all(); }
};

inline void CopySink::send_answers(const Burst& answers, PacketMask packets) noexcept {
  send_copies(answers, packets, answers.in_port);
}

inline void CopySink::send_held(const Burst& held) noexcept { send_by_verdict(held, held.all()); }

// Burst::find_headroom for frames in plain memory, where `buffer` is the first byte that may be written.
inline size_t headroom_from_buffer(const Burst& burst, unsigned i) noexcept {
  return burst.data[i] - static_cast<const uint8_t*>(burst.buffer[i]);
}

// What such frames are given: as much as a DPDK buffer has.
inline constexpr size_t kOfflineHeadroom = 128;

}  // namespace weir
