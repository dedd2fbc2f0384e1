#pragma once

#include "weir/base/bytes.h"
#include "weir/packet/burst.h"

namespace weir {

// Spreads flows over paths: the same for both directions, in every run and on every machine. All the
// fragments of a packet go by its addresses, and frames without IP by their MAC addresses. It has no secret,
// so it must never place an entry in a table.
inline uint32_t flow_hash(const Burst& burst, unsigned i) noexcept {
  const auto word = [&](unsigned which) -> uint64_t { return burst.key.word[which][i]; };
  const auto mix = [](uint64_t value) {
    value *= 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
  };
  const uint64_t tags = word(kWordTag);
  const uint64_t ports = (tags & (tag::kPorts | tag::kFragment)) == tag::kPorts ? word(kWordPorts) : 0;
  uint64_t source = word(kWordSrc0) << 16 | ports >> 16;
  uint64_t destination = word(kWordDst0) << 16 | (ports & 0xffff);
  if ((tags & tag::kIp) == 0) {
    destination = load_unaligned<uint64_t>(burst.data[i]) << 16 >> 16;
    source = load_unaligned<uint64_t>(burst.data[i] + 4) >> 16;
  } else if ((tags & tag::kIpv6) != 0) {
    for (unsigned part = 2; part < 8; part += 2) {
      source = mix(source) + word(kWordSrc0 + part);
      destination = mix(destination) + word(kWordDst0 + part);
    }
  }
  return static_cast<uint32_t>(mix(mix(source) + mix(destination) + (tags & tag::kProtocol)) >> 32);
}

}  // namespace weir
