// Writes the frame of a challenge. It has no options and no data, so no SYN is smaller.
#pragma once

#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "weir/modules/challenge/cookies.h"
#include "weir/packet/ether.h"

namespace weir::challenge {

inline constexpr uint32_t kTcpHeaderSize = 20;
inline constexpr uint32_t kLongestSynAck = Arrivals::kLongestLinkHeader + 40 + kTcpHeaderSize;

// Answers packet `i`, which came with that link header and those words. Returns the frame's size.
[[gnu::always_inline]] inline uint32_t write_syn_ack(uint8_t* frame, std::span<const uint8_t> link,
                                                     const Arrivals::KeyColumn* words, unsigned i,
                                                     Cookies::Numbers numbers) noexcept {
  constexpr unsigned kMacs = 2 * ether::kMacSize;
  constexpr uint32_t kFlagsAndWindow = kTcpHeaderSize / 4 << 28 | (TH_SYN | TH_ACK) << 16 | 0xffff;
  // In words of eight bytes, each of which the next overwrites in part.
  std::memcpy(frame, link.data() + ether::kMacSize, 8);
  std::memcpy(frame + ether::kMacSize, link.data(), 8);
  std::memcpy(frame + kMacs, link.data() + kMacs, Arrivals::kLongestLinkHeader - kMacs);

  // The sums come from the numbers, since loading what was just stored in pieces would stall.
  Checksum sum;
  const auto put = [&](uint8_t* at, uint32_t word) {
    store_be32(at, word);
    sum.add(word);
  };
  uint8_t* const ip = frame + link.size();
  uint8_t* tcp = ip + 20;
  if ((words[kWordTag][i] & tag::kIpv6) == 0) {
    constexpr uint32_t kStart[] = {0x45000000 | (20 + kTcpHeaderSize), IP_DF,
                                   kAnswerTtl << 24 | IPPROTO_TCP << 16};
    store_be32(ip, kStart[0]);
    store_be32(ip + 4, kStart[1]);
    store_be32(ip + 8, kStart[2]);
    put(ip + 12, words[kWordDst0][i]);
    put(ip + 16, words[kWordSrc0][i]);
    Checksum(sum).add(kStart[0]).add(kStart[1]).add(kStart[2]).store(ip + 10);
  } else {
    store_be32(ip, 0x60000000);
    store_be32(ip + 4, kTcpHeaderSize << 16 | IPPROTO_TCP << 8 | kAnswerTtl);
    for (size_t part = 0; part < 4; ++part) {
      put(ip + 8 + 4 * part, words[kWordDst0 + 2 * part][i]);
      put(ip + 24 + 4 * part, words[kWordSrc0 + 2 * part][i]);
    }
    tcp = ip + 40;
  }
  put(tcp, std::rotl(words[kWordPorts][i], 16));
  put(tcp + 4, numbers.sequence);
  put(tcp + 8, numbers.acknowledged);
  put(tcp + 12, kFlagsAndWindow);
  store_be32(tcp + 16, 0);
  sum.add(IPPROTO_TCP + kTcpHeaderSize).store(tcp + 16);
  return static_cast<uint32_t>(tcp + kTcpHeaderSize - frame);
}

}  // namespace weir::challenge
