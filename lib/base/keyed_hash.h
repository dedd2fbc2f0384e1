// Hashes that place entries in tables. Each has a secret, so that outsiders cannot aim packets, rules or
// names at one slot, and no two keys collide under every secret. Their values differ from run to run: those
// that machines or releases must agree on, such as packet/flow_hash.h, are elsewhere. Any thread may use
// them.
#pragma once

#include <immintrin.h>

#include <array>
#include <bit>
#include <span>

#include "weir/base/bytes.h"
#include "weir/base/simd.h"

namespace weir {

// From the kernel's generator. Throws Error.
void fill_with_secret(std::span<std::byte> bytes);

template <class T>
T make_secret() {
  T secret;
  fill_with_secret(std::as_writable_bytes(std::span(&secret, 1)));
  return secret;
}

// For one key at a time. It multiplies 64-bit words in pairs and folds each product, so all its bits are
// good.
class KeyedHash {
 public:
  using Secret = std::array<uint64_t, 8>;

  KeyedHash() : secret_(make_secret<Secret>()) {}
  explicit constexpr KeyedHash(const Secret& secret) : secret_(secret) {}

  // `kind` tells apart keys of different sorts that have the same words.
  uint64_t operator()(uint64_t a, uint64_t b, uint64_t kind = 0) const noexcept {
    return finish(fold(a, b, 0) ^ kind);
  }
  uint64_t operator()(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e) const noexcept {
    return finish(fold(c, d, 2) ^ fold(e, fold(a, b, 0), 4));
  }

  uint64_t operator()(ByteView bytes) const noexcept {
    const char* const start = bytes.data();
    const size_t size = bytes.size();
    const auto wide = [&](size_t at) { return load_unaligned<uint64_t>(start + at); };
    const auto narrow = [&](size_t at) { return load_unaligned<uint32_t>(start + at); };
    const auto byte = [&](size_t at) { return uint32_t{static_cast<uint8_t>(start[at])}; };
    // The loads overlap rather than pass the end.
    if (size < 4)
      return (*this)(size == 0 ? 0 : byte(0) << 16 | byte(size / 2) << 8 | byte(size - 1), 0, size);
    if (size < 8) return (*this)(narrow(0), narrow(size - 4), size);
    uint64_t earlier = 0;
    for (size_t at = 0; at + 16 < size; at += 16) earlier = fold(wide(at), wide(at + 8) ^ earlier, 2);
    return (*this)(wide(size > 16 ? size - 16 : 0), wide(size - 8) ^ earlier, size);
  }

 private:
  static uint64_t folded_product(uint64_t left, uint64_t right) noexcept {
    __extension__ const auto product = static_cast<unsigned __int128>(left) * right;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  uint64_t fold(uint64_t left, uint64_t right, unsigned at) const noexcept {
    return folded_product(left ^ secret_[at], right ^ secret_[at + 1]);
  }
  uint64_t finish(uint64_t mixed) const noexcept {
    return folded_product(mixed ^ secret_[6], secret_[7] | 1);
  }

  Secret secret_;
};

// For keys of 32-bit words that lie in columns, many keys at a time. Take its upper bits.
//
// It makes two sums, each of every 16-bit half of the key times a secret factor of its own. A product of two
// halves is never cut short, so whatever the difference between two keys, a sum is equal for them under at
// most one secret in 65,536. A chain of 32-bit products has no such bound: a difference in the top bit passes
// through each unchanged, and the next word can cancel it.
class ColumnHash {
 public:
  static constexpr unsigned kMostWords = 32;
  using Factors = std::array<std::array<uint32_t, 2>, kMostWords>;  // by word and by sum, two halves each

  struct Column {
    const uint32_t* words;
    uint32_t mask;
  };

  // All of these share their factors, which thus stay in the cache.
  ColumnHash();
  // `factors` outlives it.
  ColumnHash(const Factors& factors, uint64_t seed)
      : factors_(&factors),
        start_(static_cast<uint32_t>(seed)),
        multiplier_(static_cast<uint32_t>(seed >> 32) | 1) {}

  // Of the key whose words are word_at(0) and so on.
  template <class WordAt>
  uint32_t of_one(unsigned words, WordAt word_at) const noexcept {
    uint32_t first = start_;
    uint32_t second = 0;
    for (unsigned place = 0; place < words; ++place) {
      const __m128i factors = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(&(*factors_)[place]));
      const auto both = static_cast<uint64_t>(
          _mm_cvtsi128_si64(_mm_madd_epi16(_mm_set1_epi32(static_cast<int>(word_at(place))), factors)));
      first += static_cast<uint32_t>(both);
      second += static_cast<uint32_t>(both >> 32);
    }
    return (first ^ std::rotl(second, 16)) * multiplier_;
  }

  // The same for as many keys as there are `hashes`.
  void of_many(std::span<const Column> columns, std::span<uint32_t> hashes) const noexcept;

  // The same for 64 keys, whose word i lies in columns[i].
  WEIR_AVX512_INLINE void of_64(unsigned words, const uint32_t* const* columns, const uint32_t* masks,
                                __m512i (&hashes)[4]) const noexcept {
    __m512i second[4];
#pragma GCC unroll 4
    for (unsigned part = 0; part < 4; ++part) {
      hashes[part] = _mm512_set1_epi32(static_cast<int>(start_));
      second[part] = _mm512_setzero_si512();
    }
    for (unsigned place = 0; place < words; ++place) {
      const __m512i mask = _mm512_set1_epi32(static_cast<int>(masks[place]));
      const __m512i factors[] = {_mm512_set1_epi32(static_cast<int>((*factors_)[place][0])),
                                 _mm512_set1_epi32(static_cast<int>((*factors_)[place][1]))};
#pragma GCC unroll 4
      for (unsigned part = 0; part < 4; ++part) {
        const __m512i word = _mm512_loadu_si512(columns[place] + 16 * part) & mask;
        hashes[part] = _mm512_add_epi32(hashes[part], _mm512_madd_epi16(word, factors[0]));
        second[part] = _mm512_add_epi32(second[part], _mm512_madd_epi16(word, factors[1]));
      }
    }
#pragma GCC unroll 4
    for (unsigned part = 0; part < 4; ++part) {
      hashes[part] = _mm512_mullo_epi32(hashes[part] ^ _mm512_maskz_rol_epi32(0xffff, second[part], 16),
                                        _mm512_set1_epi32(static_cast<int>(multiplier_)));
    }
  }

  // The same for eight keys. A caller makes it outside its loop, so that the secrets stay in registers.
  template <unsigned MostWords>
  class Avx2 {
   public:
    WEIR_AVX2_INLINE Avx2(const ColumnHash& hash, unsigned words)
        : start_(_mm256_set1_epi32(static_cast<int>(hash.start_))),
          multiplier_(_mm256_set1_epi32(static_cast<int>(hash.multiplier_))),
          words_(words) {
#pragma GCC unroll 4
      for (unsigned place = 0; place < words; ++place) {
        factors_[place][0] = _mm256_set1_epi32(static_cast<int>((*hash.factors_)[place][0]));
        factors_[place][1] = _mm256_set1_epi32(static_cast<int>((*hash.factors_)[place][1]));
      }
    }

    WEIR_AVX2_INLINE __m256i of_eight(const uint32_t* const* columns, const __m256i* masks, size_t at) const {
      __m256i first = start_;
      __m256i second = _mm256_setzero_si256();
#pragma GCC unroll 4
      for (unsigned place = 0; place < words_; ++place) {
        const __m256i word =
            _mm256_loadu_si256(reinterpret_cast<const __m256i*>(columns[place] + at)) & masks[place];
        first = _mm256_add_epi32(first, _mm256_madd_epi16(word, factors_[place][0]));
        second = _mm256_add_epi32(second, _mm256_madd_epi16(word, factors_[place][1]));
      }
      const __m256i swapped = _mm256_shuffle_epi8(second, _mm256_broadcastsi128_si256(swap_halves()));
      return _mm256_mullo_epi32(first ^ swapped, multiplier_);
    }

   private:
    __m256i start_;
    __m256i multiplier_;
    __m256i factors_[MostWords][2];
    unsigned words_;
  };

 private:
  static __m128i swap_halves() noexcept {
    return _mm_setr_epi8(2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13);
  }

  const Factors* factors_;
  uint32_t start_;
  uint32_t multiplier_;
};

}  // namespace weir
