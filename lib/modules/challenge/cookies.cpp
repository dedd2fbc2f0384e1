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
  for (const unsigned i : Bits(packets)) {
    const uint32_t family = (words[kWordTag][i] & tag::kIpv6) != 0 ? 1 : 0;
    const uint32_t period = period_ - static_cast<uint32_t>(of_period_before >> i & 1);
    hashes_[i] = {period << 1 | family, words[kWordPorts][i], words[kWordSrc0][i], words[kWordDst0][i]};
    ipv6 |= PacketMask{family} << i;
  }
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
