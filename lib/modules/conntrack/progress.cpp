#include "weir/modules/conntrack/progress.h"

namespace weir::conntrack {

Progress advance_tcp(Progress now, bool reply, const Segment& segment, uint32_t answer_sequence) noexcept {
  using namespace progress;
  const unsigned direction = reply ? 1 : 0;
  if (segment.flags == Segment::kSyn && is_closed(now)) now = (now & (kConfirmed | kToHost)) | kHandshake;
  if (reply) now = (now | kAnswered) & ~kToHost;
  if (segment.has(Segment::kRst)) return now | kReset << direction;
  if (!segment.has(Segment::kAck)) return now;

  // Whoever still talks has not reset the connection, so that RST was forged.
  now &= ~(kReset << direction);
  if (segment.has(Segment::kFin)) now |= kFin << direction;
  if (reply && segment.has(Segment::kSyn)) return now & ~(3 * kFin | 3 * kReset);
  if ((now & kHandshake) == 0) return reply ? now | kConfirmed : now;

  // Only a client that got the answer knows its number. With Fast Open it may acknowledge data too.
  constexpr uint32_t kMostEarlyData = 65535;
  const bool proven = (now & kAnswered) != 0 && segment.acknowledged - answer_sequence - 1 <= kMostEarlyData;
  if (!reply && proven) return (now & ~kHandshake) | kConfirmed;
  // Where the answer is not seen, a forger could have sent this ACK too. So the entry can still be evicted.
  if (!reply && (now & kToHost) != 0) return (now & ~kHandshake) | kAnswered;
  return now;
}

State state_of(const Tuple& tuple, Progress now) noexcept {
  switch (timeout_of(tuple, now)) {
    case Timeout::TcpOpening:
    case Timeout::Unanswered:
      return State::New;
    case Timeout::TcpClosing:
      return State::Closing;
    case Timeout::TcpClosed:
      return State::Closed;
    default:
      return State::Established;
  }
}

}  // namespace weir::conntrack
