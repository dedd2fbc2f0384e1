#include "weir/packet/flow_hash.h"

#include "weir/base/bytes.h"
#include "weir/base/simd.h"

namespace weir {
namespace {

[[gnu::always_inline]] inline uint32_t stir(uint32_t value) {
  value *= 0x9e3779b1;
  return value ^ value >> 15;
}

[[gnu::always_inline]] inline uint32_t hash_of_ends(uint32_t source, uint32_t destination, uint32_t ports,
                                                    uint32_t tags) {
  ports = (tags & (tag::kPorts | tag::kFragment)) == tag::kPorts ? ports : 0;
  const uint32_t addresses = stir(stir(std::min(source, destination)) + std::max(source, destination));
  return stir(stir(addresses + std::min(ports, ports << 16 | ports >> 16)) + (tags & tag::kProtocol));
}

// A whole column, so that the compiler can use vectors. It is right for IPv4.
WEIR_AVX2 void hash_ipv4_column(const KeyColumns& key, uint32_t* __restrict hashes) {
  for (unsigned i = 0; i < kMaxBurst; ++i)
    hashes[i] = hash_of_ends(key.word[kWordSrc0][i], key.word[kWordDst0][i], key.word[kWordPorts][i],
                             key.word[kWordTag][i]);
}

}  // namespace

uint32_t flow_hash(const Burst& burst, unsigned i) noexcept {
  const auto word = [&](unsigned which) { return burst.key.word[which][i]; };
  uint32_t source = word(kWordSrc0);
  uint32_t destination = word(kWordDst0);
  if ((word(kWordTag) & tag::kIp) == 0) {
    destination = stir(load_be32(burst.data[i])) + load_be16(burst.data[i] + 4);
    source = stir(load_be32(burst.data[i] + 6)) + load_be16(burst.data[i] + 10);
  } else if ((word(kWordTag) & tag::kIpv6) != 0) {
    for (unsigned part = 2; part < 8; part += 2) {
      source = stir(source) + word(kWordSrc0 + part);
      destination = stir(destination) + word(kWordDst0 + part);
    }
  }
  return hash_of_ends(source, destination, word(kWordPorts), word(kWordTag));
}

void flow_hashes(const Burst& burst, PacketMask packets, uint32_t (&hashes)[kMaxBurst]) noexcept {
  constexpr int kFewestForAColumn = 8;
  if (std::popcount(packets) >= kFewestForAColumn && has_avx2()) {
    uint32_t families[kMaxBurst];
    for (unsigned i = 0; i < kMaxBurst; ++i)
      families[i] = burst.key.word[kWordTag][i] & (tag::kIp | tag::kIpv6);
    hash_ipv4_column(burst.key, hashes);
    packets &= ~packets_with(families, tag::kIp);
  }
  for (const unsigned i : Bits(packets)) hashes[i] = flow_hash(burst, i);
}

}  // namespace weir
