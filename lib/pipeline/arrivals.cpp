#include "weir/pipeline/arrivals.h"

#include <algorithm>
#include <cstring>

namespace weir {

void Arrivals::note(const Burst& burst) noexcept {
  for (unsigned word = 0; word < kAddressingWords; ++word)
    std::copy_n(burst.key.word[word], burst.size, words_[word]);
  rewritten_ = rewrapped_ = 0;
}

void Arrivals::before_action(const Burst& burst, PacketMask packets, ActionType::Effect effect) noexcept {
  using Effect = ActionType::Effect;
  if (effect == Effect::Wraps || effect == Effect::Unwraps) rewrapped_ |= packets;
  if (effect != Effect::Rewrites) return;
  for (const unsigned i : Bits(packets & ~rewritten_)) link_headers_[i] = link_header_of(burst, i);
  rewritten_ |= packets;
}

Arrivals::LinkHeader Arrivals::link_header_of(const Burst& burst, unsigned i) noexcept {
  LinkHeader header{
      .size = static_cast<uint8_t>(std::min<unsigned>(burst.offsets[i].network, kLongestLinkHeader))};
  std::memcpy(header.bytes, burst.data[i], header.size);
  return header;
}

}  // namespace weir
