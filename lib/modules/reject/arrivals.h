#pragma once

#include "weir/packet/answer.h"
#include "weir/pipeline/action.h"

namespace weir::reject {

// Remembers how a burst's packets were addressed when they came in. An answer must fit what the sender sent,
// and must not give away what NAT or an action has made of it since. Belongs to one worker.
class Arrivals {
 public:
  // Once the burst has first been parsed.
  void note(const Burst& burst) noexcept;
  void before_action(const Burst& burst, PacketMask packets, ActionType::Effect effect) noexcept;

  // Copies the start of packet `i`, with its first addresses, ports and tags, to the same place of a burst
  // that lasts until the next call. Null if it is not IP, has been wrapped or unwrapped, or is source-routed.
  Burst* restore(const Burst& burst, unsigned i) noexcept;

 private:
  static constexpr unsigned kAddressingWords = kWordDst3 + 1;
  static constexpr unsigned kLongestLinkHeader = 22;

  struct LinkHeader {
    uint8_t bytes[kLongestLinkHeader];
    uint8_t size;
  };
  static LinkHeader link_header_of(const Burst& burst, unsigned i) noexcept;
  bool restore_addressing(unsigned i) noexcept;

  uint32_t words_[kAddressingWords][kMaxBurst];
  PacketMask rewritten_ = 0;
  PacketMask rewrapped_ = 0;
  LinkHeader link_headers_[kMaxBurst];  // of those in rewritten_

  Burst restored_;
  uint8_t frame_[icmp_error_headers(true) + kLongestLinkHeader + kLeastIpv6Mtu];
};

}  // namespace weir::reject
