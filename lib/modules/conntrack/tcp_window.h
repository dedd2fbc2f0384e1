// What each end of a TCP connection has sent, and the bounds that this puts on the other's segments. They
// are those of Guido van Rooij's "Real Stateful TCP Packet Filtering", which Linux also uses.
#pragma once

#include <algorithm>
#include <cstdint>

namespace weir::conntrack {

inline constexpr uint32_t kLargestScale = 14;
inline constexpr uint32_t kNoScale = 15;  // its SYN had no such option, so neither end scales

// What matters of a TCP header. All zero for other protocols.
struct Segment {
  static constexpr uint32_t kFin = 0x01;
  static constexpr uint32_t kSyn = 0x02;
  static constexpr uint32_t kRst = 0x04;
  static constexpr uint32_t kAck = 0x10;

  uint32_t flags = 0;  // only those four
  uint32_t sequence = 0;
  uint32_t acknowledged = 0;
  uint32_t length = 0;         // in sequence numbers
  uint32_t highest_acked = 0;  // with its SACK blocks
  uint16_t window = 0;
  uint16_t scale = 0;  // of a SYN

  bool has(uint32_t flag) const noexcept { return (flags & flag) != 0; }
  uint32_t end() const noexcept { return sequence + length; }
  bool is_sound() const noexcept {
    const uint32_t others = flags & ~kAck;
    return others == kSyn || others == kRst || (has(kAck) && (others & ~kFin) == 0);
  }
};

constexpr bool is_after(uint32_t later, uint32_t earlier) {
  return static_cast<int32_t>(later - earlier) > 0;
}
constexpr bool lies_within(uint32_t number, uint32_t first, uint32_t last) {
  return number - first <= last - first;
}

// One end. It takes three words, so that a whole connection fits in one cache line.
struct Peer {
  static constexpr uint32_t kScale = 0x0f;
  static constexpr uint32_t kSeen = 0x10;
  static constexpr uint32_t kAcknowledges = 0x20;
  static constexpr uint32_t kMayHaveClosed = 0x40;     // `end` is that of a FIN which could not be checked
  static constexpr uint32_t kMayHaveRestarted = 0x80;  // its last segment was a SYN with another number
  static constexpr uint32_t kWindowUnit = 64;

  uint32_t end = 0;           // behind its highest sequence number
  uint32_t acknowledged = 0;  // the highest
  uint32_t bits = 0;          // those above, and over them its largest window

  bool has(uint32_t flag) const noexcept { return (bits & flag) != 0; }
  uint32_t scale() const noexcept { return bits & kScale; }
  uint32_t window() const noexcept { return ((bits >> 8) + 1) * kWindowUnit; }
  void widen(uint32_t window) noexcept { bits = std::max(bits, window / kWindowUnit << 8 | (bits & 0xff)); }

  // For a segment with ACK. `others_bits` are the other end's.
  void follow(const Segment& segment, uint32_t others_bits) noexcept {
    if (is_after(segment.end(), end)) end = segment.end();
    if (!has(kAcknowledges) || is_after(segment.acknowledged, acknowledged))
      acknowledged = segment.acknowledged;
    bits = (bits | kAcknowledges) & ~kMayHaveRestarted;
    const bool scales = scale() != kNoScale && (others_bits & kScale) != kNoScale;
    widen(uint32_t{segment.window} << (scales ? scale() : 0));
  }

  // From its first segment. Without its SYN, a window may have the largest scale.
  static Peer from(const Segment& first) noexcept {
    const bool syn = first.has(Segment::kSyn);
    Peer peer{first.end(), first.acknowledged,
              kSeen | (first.has(Segment::kAck) ? kAcknowledges : 0) | (syn ? first.scale : kLargestScale)};
    peer.widen(uint32_t{first.window} << (syn ? 0 : kLargestScale));
    return peer;
  }
};

// Whether the receiver could take it, or has lately taken it.
inline bool fits_sequence(const Segment& segment, const Peer& sender, const Peer& receiver) noexcept {
  const uint32_t expected = receiver.has(Peer::kAcknowledges) ? receiver.acknowledged : sender.end;
  // Some stacks give an RST the number of the FIN before it.
  const uint32_t behind = segment.has(Segment::kRst) ? 1 : receiver.window() + segment.length;
  return lies_within(segment.sequence, expected - behind, expected + receiver.window());
}

// Whether it acknowledges what the receiver has sent, and not too long ago.
inline bool fits_acknowledgement(const Segment& segment, const Peer& sender, const Peer& receiver) noexcept {
  constexpr uint32_t kLeastLag = 66000;
  const uint32_t known = sender.has(Peer::kAcknowledges) ? sender.acknowledged : receiver.end;
  return lies_within(segment.acknowledged, known - std::max(sender.window(), kLeastLag), receiver.end) &&
         !is_after(segment.highest_acked, receiver.end);
}

}  // namespace weir::conntrack
