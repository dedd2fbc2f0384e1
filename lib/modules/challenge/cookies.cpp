#include "weir/modules/challenge/cookies.h"

#include <openssl/evp.h>

#include "weir/base/error.h"

namespace weir::challenge {
namespace {

uint32_t period_of(Moment now) { return now.seconds / 10; }

}  // namespace

void Cookies::FreeCipher::operator()(evp_cipher_ctx_st* cipher) const { EVP_CIPHER_CTX_free(cipher); }

Cookies::Cookies(const Key& key) : cipher_(EVP_CIPHER_CTX_new()) {
  if (!cipher_ || EVP_EncryptInit_ex(cipher_.get(), EVP_aes_128_ecb(), nullptr, key.data(), nullptr) != 1)
    throw Error("OpenSSL has no AES, which challenge_syn needs");
}

// One call for all, with whatever lies between them, so that the processor works on several blocks at once.
// For whole blocks it neither fails nor allocates.
void Cookies::encrypt(Block* blocks, PacketMask packets) noexcept {
  const int first = std::countr_zero(packets);
  const int count = static_cast<int>(kMaxBurst) - std::countl_zero(packets) - first;
  auto* const bytes = reinterpret_cast<unsigned char*>(blocks + first);
  int size = count * static_cast<int>(sizeof(Block));
  EVP_EncryptUpdate(cipher_.get(), bytes, &size, bytes, size);
}

// CBC-MAC with AES, since an attacker sees the cookies for his own addresses and must learn nothing from
// them. The first block tells the family, and so the length, as CBC-MAC requires.
void Cookies::hash(const Arrivals::KeyColumn* words, PacketMask packets,
                   PacketMask of_period_before) noexcept {
  PacketMask ipv6 = 0;
  for (unsigned first = 0; first < kMaxBurst && packets >> first != 0; first += 4) {
    // A comparison gives all ones where it holds.
    const auto is_ipv6 = Four((load_four(words[kWordTag] + first) & tag::kIpv6) != 0);
    const auto is_earlier = Four((Four{1, 2, 4, 8} & static_cast<uint32_t>(of_period_before >> first)) != 0);
    const std::array<Four, 4> blocks =
        transpose({(period_ + is_earlier) << 1 | is_ipv6 >> 31, load_four(words[kWordPorts] + first),
                   load_four(words[kWordSrc0] + first), load_four(words[kWordDst0] + first)});
    std::memcpy(&hashes_[first], &blocks, sizeof blocks);
    ipv6 |= static_cast<PacketMask>(_mm_movemask_ps(__m128(is_ipv6))) << first;
  }
  ipv6 &= packets;
  encrypt(hashes_, packets);
  if (ipv6 == 0) return;

  for (const unsigned i : Bits(ipv6)) {
    for (unsigned part = 0; part < 4; ++part)
      chained_[i][part] = hashes_[i][part] ^ words[kWordSrc1 + part][i];
  }
  encrypt(chained_, ipv6);
  for (const unsigned i : Bits(ipv6)) {
    chained_[i][0] ^= words[kWordSrc3][i];
    chained_[i][1] ^= words[kWordDst3][i];
  }
  encrypt(chained_, ipv6);
  for (const unsigned i : Bits(ipv6)) hashes_[i] = chained_[i];
}

void Cookies::prepare(const Arrivals::KeyColumn* words, PacketMask syns, Moment now) noexcept {
  period_ = period_of(now);
  hash(words, syns, 0);
}

PacketMask Cookies::check(const Arrivals::KeyColumn* words, PacketMask resets, const uint32_t* sequences,
                          Moment now) noexcept {
  period_ = period_of(now);
  PacketMask of_period_before = 0;
  for (const unsigned i : Bits(resets))
    of_period_before |= PacketMask{(sequences[i] >> kPeriodShift ^ period_) & 1} << i;
  hash(words, resets, of_period_before);
  PacketMask right = 0;
  for (const unsigned i : Bits(resets))
    right |= PacketMask{((hashes_[i][0] ^ sequences[i]) & kHashBits) == 0} << i;
  return right;
}

}  // namespace weir::challenge
