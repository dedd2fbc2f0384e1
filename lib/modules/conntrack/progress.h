// How far a connection has come, and how a packet moves it on.
#pragma once

#include "weir/modules/conntrack/settings.h"
#include "weir/modules/conntrack/tcp_window.h"
#include "weir/modules/conntrack/tuple.h"

namespace weir::conntrack {

using Progress = uint32_t;
namespace progress {
inline constexpr Progress kAnswered = 1;
inline constexpr Progress kConfirmed = 2;    // it is out of the budget, and nothing evicts it
inline constexpr Progress kHandshake = 4;    // it began with a SYN, and the last ACK is still to come
inline constexpr Progress kToHost = 8;       // its answers leave through the kernel, unseen
inline constexpr Progress kFin = 16;         // and the next bit, for the reply direction
inline constexpr Progress kReset = 64;       // likewise
inline constexpr Progress kLoose = 256;      // some segments went unseen, so windows bind only an RST
inline constexpr Progress kCarried = 512;    // XDP takes segments past the workers, so windows bind nothing
inline constexpr Progress kRepeated = kFin;  // not TCP: its opener has sent again since the answer
inline constexpr unsigned kBits = 10;
inline constexpr Progress kUnproven = 1 << kBits;  // no state; an optional would go through memory
}  // namespace progress

inline bool is_closed(Progress now) noexcept {
  using namespace progress;
  return (now & 3 * kReset) != 0 || ((now & kFin) != 0 && (now & (2 * kFin | kToHost)) != 0);
}

// Whether a segment belongs to the connection. One that does not is invalid.
bool admits_unusual(Progress now, bool reply, const Segment& segment, const Peer& sender,
                    const Peer& receiver) noexcept;
inline bool admits(Progress now, bool reply, const Segment& segment, const Peer& sender,
                   const Peer& receiver) noexcept {
  if (segment.flags != Segment::kAck || (sender.bits & receiver.bits & Peer::kSeen) == 0)
    return admits_unusual(now, reply, segment, sender, receiver);
  return (now & (progress::kLoose | progress::kCarried)) != 0 ||
         (fits_sequence(segment, sender, receiver) && fits_acknowledgement(segment, sender, receiver));
}

// For a segment that is admitted. kUnproven if it proves too little to count. Only a SYN changes `receiver`.
Progress advance_tcp(Progress now, bool reply, const Segment& segment, Peer& sender, Peer& receiver) noexcept;

inline Progress advance_other(Progress now, bool reply) noexcept {
  using namespace progress;
  return now | (reply ? kAnswered | kConfirmed : (now & kAnswered) != 0 ? kRepeated : 0);
}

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
