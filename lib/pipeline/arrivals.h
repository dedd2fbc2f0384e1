#pragma once

#include "weir/packet/answer.h"
#include "weir/pipeline/action.h"

namespace weir {

// Remembers how a burst's packets were addressed when they came in, for one who answers them by the million
// and quotes nothing. Others use Answers. Belongs to one worker.
class Arrivals {
 public:
  using KeyColumn = uint32_t[kMaxBurst];
  static constexpr unsigned kLongestLinkHeader = 30;  // with two tags and PPPoE

  // Once the burst has first been parsed.
  void note(const Burst& burst) noexcept;
  void before_action(const Burst& burst, PacketMask packets, ActionType::Effect effect) noexcept;

  // The words are the tag, the ports and the addresses, by KeyWord.
  const KeyColumn* words() const noexcept { return words_; }
  PacketMask rewrapped() const noexcept { return rewrapped_; }
  // Of an IP packet without labels. kLongestLinkHeader bytes may be read there.
  std::span<const uint8_t> link_header(const Burst& burst, unsigned i) const noexcept {
    if ((rewritten_ & just_packet(i)) != 0) return {link_headers_[i].bytes, link_headers_[i].size};
    return {burst.data[i], burst.offsets[i].network};
  }

 private:
  static constexpr unsigned kAddressingWords = kWordDst3 + 1;

  struct LinkHeader {
    uint8_t bytes[kLongestLinkHeader];
    uint8_t size;
  };
  static LinkHeader link_header_of(const Burst& burst, unsigned i) noexcept;

  KeyColumn words_[kAddressingWords];
  PacketMask rewritten_ = 0;
  PacketMask rewrapped_ = 0;
  LinkHeader link_headers_[kMaxBurst];  // of those in rewritten_
};

}  // namespace weir
