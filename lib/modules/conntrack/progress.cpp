#include "weir/modules/conntrack/progress.h"

namespace weir::conntrack {
namespace {

using namespace progress;

// Where only one direction is seen, a sender's numbers jump by what was lost on the way here.
bool is_near_own_end(const Segment& segment, const Peer& sender) {
  constexpr uint32_t kMostLost = 1U << 20;
  return sender.has(Peer::kSeen) &&
         lies_within(segment.sequence, sender.end - kMostLost, sender.end + kMostLost);
}

// Whether an RST, or a FIN that no window vouches for, has the very number that is due (RFC 5961). Without
// windows a forger can move the sender's own `end`, so only the receiver's word counts.
bool is_due(Progress now, const Segment& segment, const Peer& sender, const Peer& receiver) {
  if (!receiver.has(Peer::kSeen)) return is_near_own_end(segment, sender);
  if (receiver.has(Peer::kAcknowledges) && receiver.acknowledged - segment.sequence <= 1) return true;
  if ((now & (kLoose | kCarried)) != 0 && (now & kHandshake) == 0) return false;
  if (sender.has(Peer::kSeen)) return sender.end - segment.sequence <= 1;
  return segment.has(Segment::kAck) && fits_acknowledgement(segment, sender, receiver);
}

Progress answered_by(Progress now, bool reply) { return reply ? (now | kAnswered) & ~kToHost : now; }

void follow_numbers(Progress now, const Segment& segment, Peer& sender, const Peer& receiver) {
  if (!sender.has(Peer::kSeen)) sender = Peer::from(segment);
  if (!receiver.has(Peer::kSeen) && (now & kCarried) == 0) {
    if (!is_near_own_end(segment, sender)) return;
  } else if ((now & (kLoose | kCarried)) != 0) {
    if (segment.end() != sender.end) sender.bits &= ~Peer::kMayHaveClosed;
    sender.end = segment.end();
    sender.acknowledged = segment.acknowledged;
  }
  sender.follow(segment, receiver.bits);
}

// For a segment with ACK.
Progress confirm(Progress now, bool reply, const Segment& segment, const Peer& receiver) {
  if ((now & kHandshake) == 0) return reply ? now | kConfirmed : now;
  if (reply) return now;
  // Only a client that got the answer knows its number. With Fast Open, data may have followed that.
  constexpr uint32_t kMostEarlyData = 65535;
  if (receiver.has(Peer::kSeen) && receiver.end - segment.acknowledged <= kMostEarlyData)
    return (now & ~kHandshake) | kConfirmed;
  // Where the answer is not seen, a forger could have sent this ACK too. So the entry can still be evicted.
  return (now & kToHost) != 0 ? (now & ~kHandshake) | kAnswered : now;
}

Progress advance_by_syn(Progress now, bool reply, const Segment& segment, Peer& sender, Peer& receiver) {
  if (is_closed(now)) {
    now = (now & (kConfirmed | kToHost | kCarried)) | kHandshake;
    sender = receiver = {};
  }
  if ((now & kHandshake) == 0) {
    // It may be forged. If it is not, the receiver's answer tells.
    if ((now & kConfirmed) != 0) sender.bits |= Peer::kMayHaveRestarted;
    return kUnproven;
  }
  if (!reply && segment.end() != sender.end) receiver = {};
  if (!sender.has(Peer::kSeen) || !receiver.has(Peer::kSeen)) sender = Peer::from(segment);
  return answered_by(now, reply);
}

Progress advance_by_syn_ack(Progress now, bool reply, const Segment& segment, Peer& sender, Peer& receiver) {
  if (receiver.has(Peer::kMayHaveRestarted)) {
    // Both ends have begun again, unless the two SYNs are stray copies. Loose windows allow for either.
    receiver = Peer::from({.sequence = segment.acknowledged, .window = 4});
    now |= kLoose;
  } else if ((now & kHandshake) == 0 || !receiver.has(Peer::kSeen)) {
    return kUnproven;
  } else if (!sender.has(Peer::kSeen) && (now & kLoose) != 0) {
    // Both directions do come this way, so the ACK that came before this was forged.
    now &= ~kLoose;
    receiver.end = segment.acknowledged;
    receiver.bits &= ~(Peer::kAcknowledges | Peer::kMayHaveClosed);
  }
  sender = Peer::from(segment);
  now = answered_by(now, reply) & ~(3 * kFin | 3 * kReset);
  return reply ? now : confirm(now, reply, segment, receiver);
}

Progress advance_by_ack(Progress now, bool reply, const Segment& segment, Peer& sender,
                        const Peer& receiver) {
  const unsigned direction = reply ? 1 : 0;
  if (!receiver.has(Peer::kSeen)) now |= kLoose;
  if (!sender.has(Peer::kSeen) && (now & kLoose) == 0) return kUnproven;
  const bool closes = segment.has(Segment::kFin) &&
                      ((now & (kLoose | kCarried)) == 0 || is_due(now, segment, sender, receiver));
  follow_numbers(now, segment, sender, receiver);
  if (segment.has(Segment::kFin) && !closes) sender.bits |= Peer::kMayHaveClosed;
  if (closes) now |= kFin << direction;
  if (receiver.has(Peer::kMayHaveClosed) && segment.acknowledged == receiver.end)
    now |= kFin << (direction ^ 1);
  // Whoever still talks has not reset the connection, so that RST was forged.
  return confirm(answered_by(now, reply) & ~(kReset << direction), reply, segment, receiver);
}

}  // namespace

bool admits_unusual(Progress now, bool reply, const Segment& segment, const Peer& sender,
                    const Peer& receiver) noexcept {
  // A SYN makes the receiver say where it stands, so a client that has rebooted gets through.
  if (segment.flags == Segment::kSyn && (!reply || (now & kLoose) != 0)) return true;
  if (segment.flags == Segment::kSyn)
    return (now & kConfirmed) == 0 && (!sender.has(Peer::kSeen) || segment.end() == sender.end);
  if (!receiver.has(Peer::kSeen) || (now & kCarried) != 0) return true;
  const bool resets = segment.has(Segment::kRst);
  const bool acknowledges = segment.has(Segment::kAck) && fits_acknowledgement(segment, sender, receiver);
  if (segment.has(Segment::kSyn) && (now & kHandshake) != 0) return acknowledges;
  if ((now & kLoose) != 0)
    return !resets || !receiver.has(Peer::kAcknowledges) || fits_sequence(segment, sender, receiver);

  // A server that still has an earlier connection answers with a plain ACK, which the client must reset.
  if (!sender.has(Peer::kSeen)) return resets ? acknowledges : segment.flags == Segment::kAck;
  const bool needs_no_ack = resets && (!segment.has(Segment::kAck) || segment.acknowledged == 0);
  return (acknowledges || needs_no_ack) && fits_sequence(segment, sender, receiver);
}

Progress advance_tcp(Progress now, bool reply, const Segment& segment, Peer& sender,
                     Peer& receiver) noexcept {
  if (!segment.has(Segment::kSyn | Segment::kRst))
    return advance_by_ack(now, reply, segment, sender, receiver);
  if (segment.has(Segment::kSyn)) {
    return segment.has(Segment::kAck) ? advance_by_syn_ack(now, reply, segment, sender, receiver)
                                      : advance_by_syn(now, reply, segment, sender, receiver);
  }
  if (!is_due(now, segment, sender, receiver)) return kUnproven;
  return answered_by(now, reply) | kReset << (reply ? 1 : 0);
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
