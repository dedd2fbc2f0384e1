#include "weir/pipeline/arrivals.h"

#include "weir/packet/header_editor.h"
#include "weir/packet/link_header.h"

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

Burst* Arrivals::restore(const Burst& burst, unsigned i) noexcept {
  constexpr uint32_t kLongestTransportHeader = 60;
  if ((rewrapped_ & just_packet(i)) != 0 || (words_[kWordTag][i] & tag::kIp) == 0) return nullptr;
  const HeaderOffsets offsets = burst.offsets[i];
  if (is_labelled(burst.data[i], offsets)) return nullptr;
  const uint8_t* const ip = burst.data[i] + offsets.network;
  if (offsets.transport != HeaderOffsets::kAbsent) {
    const uint32_t headers = offsets.transport - offsets.network;
    if (headers + kLongestTransportHeader > kLeastIpv6Mtu || is_source_routed(ip, headers)) return nullptr;
  }

  const std::span<const uint8_t> link = link_header(burst, i);
  const auto link_size = static_cast<uint32_t>(link.size());
  const uint32_t copied = std::min(burst.length[i] - offsets.network, kLeastIpv6Mtu);
  uint8_t* const frame = frame_ + icmp_error_headers(true);
  std::memcpy(frame, link.data(), link_size);
  std::memcpy(frame + link_size, ip, copied);

  restored_.size = i + 1;
  restored_.in_port = burst.in_port;
  restored_.set_frame(i, frame, link_size + copied, link_size + burst.wire_length(i) - offsets.network);
  restored_.offsets[i] = offsets;
  restored_.offsets[i].shift(static_cast<int>(link_size) - offsets.network);
  for (unsigned word = 0; word < kAddressingWords; ++word)
    restored_.key.word[word][i] = burst.key.word[word][i];
  return restore_addressing(i) ? &restored_ : nullptr;
}

bool Arrivals::restore_addressing(unsigned i) noexcept {
  HeaderEditor packet(restored_, i);
  for (const HeaderEditor::Side side : {HeaderEditor::Source, HeaderEditor::Destination}) {
    AddressWords address{};
    for (unsigned part = 0; part < (packet.is_ipv6() ? 4 : 1); ++part)
      address[part] = words_[kWordSrc0 + 2 * part + side][i];
    if (address != packet.address(side)) packet.set_address(side, address);
    if (!packet.has(tag::kPorts)) continue;
    const auto port = static_cast<uint16_t>(words_[kWordPorts][i] >> (side == HeaderEditor::Source ? 16 : 0));
    if (port != load_be16(packet.transport() + size_t{2} * side) && !packet.set_port(side, port))
      return false;
  }
  return true;
}

}  // namespace weir
