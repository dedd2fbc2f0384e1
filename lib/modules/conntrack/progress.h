// How far a connection has come, and how a packet moves it on. Sequence numbers count only in the handshake,
// so any other packet of an established connection may go unseen.
#pragma once

#include "weir/modules/conntrack/settings.h"
#include "weir/modules/conntrack/tuple.h"

namespace weir::conntrack {

using Progress = uint32_t;
namespace progress {
inline constexpr Progress kAnswered = 1;
inline constexpr Progress kConfirmed = 2;  // it is out of the budget, and nothing evicts it
inline constexpr Progress kHandshake = 4;  // it began with a SYN, and the last ACK is still to come
inline constexpr Progress kToHost = 8;     // its answers leave through the kernel, unseen
inline constexpr Progress kFin = 16;       // and the next bit, for the reply direction
inline constexpr Progress kReset = 64;     // likewise
}  // namespace progress

// What matters of a TCP header. All zero for other protocols.
struct Segment {
  static constexpr uint32_t kFin = 0x01;
  static constexpr uint32_t kSyn = 0x02;
  static constexpr uint32_t kRst = 0x04;
  static constexpr uint32_t kAck = 0x10;

  uint32_t flags = 0;  // only those four
  uint32_t sequence = 0;
  uint32_t acknowledged = 0;
  uint32_t length = 0;  // in sequence numbers

  bool has(uint32_t flag) const noexcept { return (flags & flag) != 0; }
  bool is_sound() const noexcept {
    const uint32_t others = flags & ~kAck;
    return others == kSyn || others == kRst || (has(kAck) && (others & ~kFin) == 0);
  }
};

inline bool is_closed(Progress now) noexcept {
  using namespace progress;
  return (now & 3 * kReset) != 0 || ((now & kFin) != 0 && (now & (2 * kFin | kToHost)) != 0);
}

// `answer_sequence` is that of the SYN which came in the reply direction.
Progress advance_tcp(Progress now, bool reply, const Segment& segment, uint32_t answer_sequence) noexcept;

inline Timeout timeout_of(const Tuple& tuple, Progress now) noexcept {
  using namespace progress;
  if (tuple.is_tcp()) {
    if (is_closed(now)) return Timeout::TcpClosed;
    const bool is_open = (now & kConfirmed) != 0 || (now & (kToHost | kAnswered)) == (kToHost | kAnswered);
    if (!is_open || (now & kHandshake) != 0) return Timeout::TcpOpening;
    return (now & 3 * kFin) != 0 ? Timeout::TcpClosing : Timeout::TcpEstablished;
  }
  if ((now & kAnswered) == 0) return Timeout::Unanswered;
  if (tuple.is_icmp()) return Timeout::Icmp;
  return tuple.protocol() == IPPROTO_UDP ? Timeout::Udp : Timeout::Other;
}

// What a listing calls it.
enum class State : uint8_t { New, Established, Closing, Closed };
inline constexpr std::string_view kStateNames[] = {"new", "established", "closing", "closed"};
State state_of(const Tuple& tuple, Progress now) noexcept;

}  // namespace weir::conntrack
