// Writes the frame of a challenge. It has no options and no data, so no SYN is smaller.
#pragma once

#include <netinet/tcp.h>

#include "weir/modules/challenge/cookies.h"
#include "weir/packet/ether.h"

namespace weir::challenge {

inline constexpr uint32_t kTcpHeaderSize = 20;
inline constexpr uint32_t kLongestSynAck = Arrivals::kLongestLinkHeader + 40 + kTcpHeaderSize;

// Answers packet `i`, which came with that link header and those words. Returns the frame's size.
inline uint32_t write_syn_ack(uint8_t* frame, std::span<const uint8_t> link, const Arrivals::KeyColumn* words,
                              unsigned i, Cookies::Numbers numbers) noexcept {
  constexpr unsigned kMacs = 2 * ether::kMacSize;
  constexpr uint32_t kFlagsAndWindow = kTcpHeaderSize / 4 << 28 | (TH_SYN | TH_ACK) << 16 | 0xffff;
  std::memcpy(frame, link.data() + ether::kMacSize, ether::kMacSize);
  std::memcpy(frame + ether::kMacSize, link.data(), ether::kMacSize);
  std::memcpy(frame + kMacs, link.data() + kMacs, Arrivals::kLongestLinkHeader - kMacs);

  // The sums come from the numbers, since loading what was just stored in pieces would stall.
  uint8_t* at = frame + link.size();
  const auto put = [&](Checksum& sum, uint32_t word) {
    store_be32(at, word);
    sum.add(word);
    at += 4;
  };
  Checksum sum;
  if ((words[kWordTag][i] & tag::kIpv6) == 0) {
    uint8_t* const ip = at;
    at += 12;
    put(sum, words[kWordDst0][i]);
    put(sum, words[kWordSrc0][i]);
    Checksum of_header = sum;
    at = ip;
    put(of_header, 0x45000000 | (20 + kTcpHeaderSize));
    put(of_header, 0x4000);  // "don't fragment"
    put(of_header, kAnswerTtl << 24 | IPPROTO_TCP << 16);
    of_header.store(ip + 10);
    at = ip + 20;
  } else {
    store_be32(at, 0x60000000);
    store_be32(at + 4, kTcpHeaderSize << 16 | IPPROTO_TCP << 8 | kAnswerTtl);
    at += 8;
    for (unsigned part = 0; part < 4; ++part) put(sum, words[kWordDst0 + 2 * part][i]);
    for (unsigned part = 0; part < 4; ++part) put(sum, words[kWordSrc0 + 2 * part][i]);
  }
  sum.add(IPPROTO_TCP + kTcpHeaderSize);
  put(sum, std::rotl(words[kWordPorts][i], 16));
  put(sum, numbers.sequence);
  put(sum, numbers.acknowledged);
  put(sum, kFlagsAndWindow);
  store_be32(at, 0);
  sum.store(at);
  return static_cast<uint32_t>(at + 4 - frame);
}

}  // namespace weir::challenge
