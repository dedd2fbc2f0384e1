// Writes the frames of challenges. They have no options and no data, so no SYN is smaller.
#pragma once

#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "weir/modules/challenge/cookies.h"
#include "weir/packet/ether.h"

namespace weir::challenge {

inline constexpr uint32_t kTcpHeaderSize = 20;
inline constexpr uint32_t kIpv4SynAckSize = 20 + kTcpHeaderSize;
inline constexpr uint32_t kIpv6SynAckSize = 40 + kTcpHeaderSize;
inline constexpr uint32_t kLongestSynAck = Arrivals::kLongestLinkHeader + kIpv6SynAckSize;
inline constexpr uint32_t kFlagsAndWindow = kTcpHeaderSize / 4 << 28 | (TH_SYN | TH_ACK) << 16 | 0xffff;

// Of the answer to a frame that came with `link`. Returns where the IP header goes.
[[gnu::always_inline]] inline uint8_t* write_link_header(uint8_t* frame,
                                                         std::span<const uint8_t> link) noexcept {
  constexpr unsigned kRest = Arrivals::kLongestLinkHeader - 16;
  const __m128i swap_macs = _mm_setr_epi8(6, 7, 8, 9, 10, 11, 0, 1, 2, 3, 4, 5, 12, 13, 14, 15);
  _mm_storeu_si128(
      reinterpret_cast<__m128i*>(frame),
      _mm_shuffle_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(link.data())), swap_macs));
  std::memcpy(frame + kRest, link.data() + kRest, 16);
  return frame + link.size();
}

// Answers packet `i`, which came with those words.
inline void write_ipv6_syn_ack(uint8_t* ip, const Arrivals::KeyColumn* words, unsigned i, uint32_t sequence,
                               uint32_t acknowledged) noexcept {
  // The sum comes from the numbers, since loading what was just stored in pieces would stall.
  Checksum sum;
  const auto put = [&](uint8_t* at, uint32_t word) {
    store_be32(at, word);
    sum.add(word);
  };
  store_be32(ip, 0x60000000);
  store_be32(ip + 4, kTcpHeaderSize << 16 | IPPROTO_TCP << 8 | kAnswerTtl);
  for (size_t part = 0; part < 4; ++part) {
    put(ip + 8 + 4 * part, words[kWordDst0 + 2 * part][i]);
    put(ip + 24 + 4 * part, words[kWordSrc0 + 2 * part][i]);
  }
  uint8_t* const tcp = ip + 40;
  put(tcp, std::rotl(words[kWordPorts][i], 16));
  put(tcp + 4, sequence);
  put(tcp + 8, acknowledged);
  put(tcp + 12, kFlagsAndWindow);
  store_be32(tcp + 16, 0);
  sum.add(IPPROTO_TCP + kTcpHeaderSize).store(tcp + 16);
}

// The answers to four packets in a row, as if all were IPv4. Their words are worked out side by side, and
// then turned into a row for each packet.
class Ipv4SynAcks {
 public:
  [[gnu::always_inline]] Ipv4SynAcks(const Arrivals::KeyColumn* words, unsigned first,
                                     const Cookies::Numbers& numbers) noexcept {
    constexpr uint32_t kTtlAndProtocol = kAnswerTtl << 24 | IPPROTO_TCP << 16;
    const Four source = load_four(words[kWordDst0] + first);
    const Four destination = load_four(words[kWordSrc0] + first);
    const Four arrived = load_four(words[kWordPorts] + first);
    const Four ports = arrived << 16 | arrived >> 16;
    const Four addresses = halves(source) + halves(destination);
    const Four ip_sum = addresses + (halves(kStart[0]) + halves(kStart[1]) + halves(kTtlAndProtocol));
    const Four tcp_sum = addresses + halves(ports) + halves(numbers.sequence) + halves(numbers.acknowledged) +
                         (halves(kFlagsAndWindow) + IPPROTO_TCP + kTcpHeaderSize);
    rows_[0] = turn(checksum(ip_sum) | kTtlAndProtocol, source, destination, ports);
    rows_[1] =
        turn(numbers.sequence, numbers.acknowledged, Four{} + kFlagsAndWindow, checksum(tcp_sum) << 16);
  }

  [[gnu::always_inline]] void write(uint8_t* ip, unsigned lane) const noexcept {
    store_be32(ip, kStart[0]);
    store_be32(ip + 4, kStart[1]);
    std::memcpy(ip + 8, &rows_[0][lane], 16);
    std::memcpy(ip + 24, &rows_[1][lane], 16);
  }

 private:
  static constexpr uint32_t kStart[] = {0x45000000 | kIpv4SynAckSize, IP_DF};

  template <class Word>
  static constexpr Word halves(Word word) noexcept {
    return (word >> 16) + (word & 0xffff);
  }
  static Four checksum(Four sum) noexcept { return halves(halves(sum)) ^ 0xffff; }

  static Four in_network_order(Four words) noexcept {
    return Four(_mm_shuffle_epi8(__m128i(words),
                                 _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12)));
  }
  static std::array<Four, 4> turn(Four a, Four b, Four c, Four d) noexcept {
    return transpose({in_network_order(a), in_network_order(b), in_network_order(c), in_network_order(d)});
  }

  std::array<Four, 4> rows_[2];
};

}  // namespace weir::challenge
