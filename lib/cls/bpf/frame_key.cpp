#include "weir/cls/bpf/frame_key.h"

#include "weir/base/bytes.h"

namespace weir::bpf {
namespace {

// With `Whole`, the caller knows that every byte asked for is there.
template <bool Whole>
struct FrameBytes {
  const uint8_t* data;
  uint32_t length;

  bool reaches(uint32_t end) const { return Whole || end <= length; }
  uint32_t byte(uint32_t at) const { return reaches(at + 1) ? data[at] : 0; }
  uint32_t half(uint32_t at) const { return reaches(at + 2) ? load_be16(data + at) : byte(at) << 8; }
  uint32_t word(uint32_t at) const {
    return reaches(at + 4) ? load_be32(data + at) : half(at) << 16 | half(at + 2);
  }
};

template <const Family& Kind, bool Whole>
[[gnu::always_inline]] inline void extract_family(FrameBytes<Whole> frame, uint32_t network, KeyColumns& keys,
                                                  unsigned i) {
  uint32_t tag = frame.byte(network + Kind.protocol_at);
  if (network == kEtherTypeAt + 2) tag |= Kind.number << frame_tag::kFamilyShift;
  uint32_t ports_at = network + kIpv6HeaderBytes;
  if constexpr (Kind.number == kIpv4.number) {
    ports_at = network + 4 * (frame.byte(network) & 0xf);
    tag |= (frame.half(network + kIpv4FragmentAt) & kIpv4FragmentBits) != 0 ? frame_tag::kLaterFragment : 0;
  }
#pragma GCC unroll 5
  for (unsigned bit = 0; bit < Kind.reaches.size(); ++bit) {
    const Family::Reach reach = Kind.reaches[bit];
    tag |= uint32_t{frame.reaches((reach.behind_header ? ports_at : network) + reach.bytes)}
           << (frame_tag::kReachShift + bit);
  }
  keys.word[kWordTag][i] = tag;
  keys.word[kWordPorts][i] = frame.word(ports_at);
#pragma GCC unroll 4
  for (unsigned part = 0; part < Kind.address_words; ++part) {
    keys.word[kWordSrc0 + 2 * part][i] = frame.word(network + Kind.source_at + 4 * part);
    keys.word[kWordDst0 + 2 * part][i] = frame.word(network + Kind.destination_at + 4 * part);
  }
}

[[gnu::noinline]] void extract_any(FrameBytes<false> frame, KeyColumns& keys, unsigned i) {
  uint32_t type_at = kEtherTypeAt;
  for (unsigned tags = 0; tags < kMostTagsSkipped && is_vlan_type(frame.half(type_at)); ++tags) type_at += 4;
  const uint32_t network = type_at + 2;
  const Family* const family = frame.reaches(network) ? family_of(frame.half(type_at)) : nullptr;
  if (family == &kIpv4) return extract_family<kIpv4>(frame, network, keys, i);
  if (family == &kIpv6) return extract_family<kIpv6>(frame, network, keys, i);
  if (family == &kArp) return extract_family<kArp>(frame, network, keys, i);
  keys.word[kWordTag][i] = 0;
  keys.word[kWordPorts][i] = 0;
}

void extract_window(const Burst& burst, PacketMask packets, const Window& window, KeyColumns& keys) {
  const Anchor anchor = window.place.anchor;
  for (const unsigned i : Bits(packets)) {
    const FrameBytes<false> frame{burst.data[i], burst.length[i]};
    const uint32_t start = window.from_network ? burst.offsets[i].network : 0;
    uint32_t at = start;
    if (anchor.ip_length_at != Anchor::kUnused) at += 4 * (frame.byte(start + anchor.ip_length_at) & 0xf);
    if (anchor.tcp_length_at != Anchor::kUnused) at += 4 * (frame.byte(at + anchor.tcp_length_at) >> 4);
    keys.word[window.word][i] = frame.word(at + window.place.offset);
  }
}

}  // namespace

void extract_keys(const Burst& burst, PacketMask packets, std::span<const Window> windows,
                  KeyColumns& keys) noexcept {
  constexpr uint32_t kNetwork = kEtherTypeAt + 2;
  constexpr uint32_t kPlainIpv4 = 0x080045;  // the EtherType, and a header without options
  for (const unsigned i : Bits(packets)) {
    const uint8_t* const data = burst.data[i];
    const uint32_t length = burst.length[i];
    if (length >= kNetwork + 24 && load_be32(data + kEtherTypeAt) >> 8 == kPlainIpv4) [[likely]] {
      extract_family<kIpv4>(FrameBytes<true>{data, length}, kNetwork, keys, i);
    } else if (length >= kNetwork + kIpv6HeaderBytes + 4 &&
               family_of(load_be16(data + kEtherTypeAt)) == &kIpv6) {
      extract_family<kIpv6>(FrameBytes<true>{data, length}, kNetwork, keys, i);
    } else {
      extract_any({data, length}, keys, i);
    }
  }
  for (const Window& window : windows) extract_window(burst, packets, window, keys);
}

std::optional<KeyWord> WindowTable::find(Place place, bool from_network) const {
  for (unsigned word = kFirstWindowWord; word < kKeyWords; ++word) {
    const Window& window = windows_[word];
    if (window.word == word && window.place == place && window.from_network == from_network)
      return window.word;
  }
  return std::nullopt;
}

std::optional<KeyWord> WindowTable::open(Place place, bool from_network, WordSet keep) {
  for (unsigned word = kFirstWindowWord; word < kKeyWords; ++word) {
    if (holders_[word] != 0 || (keep >> word & 1) != 0) continue;
    windows_[word] = {place, from_network, static_cast<KeyWord>(word)};
    return windows_[word].word;
  }
  return std::nullopt;
}

void WindowTable::hold(WordSet words) noexcept {
  for (const unsigned word : Bits(words)) ++holders_[word];
}

void WindowTable::release(WordSet words) noexcept {
  for (const unsigned word : Bits(words)) --holders_[word];
}

std::vector<Window> WindowTable::held() const {
  std::vector<Window> open;
  for (unsigned word = kFirstWindowWord; word < kKeyWords; ++word) {
    if (holders_[word] != 0) open.push_back(windows_[word]);
  }
  return open;
}

}  // namespace weir::bpf
