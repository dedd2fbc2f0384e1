#include "weir/base/keyed_hash.h"

#include <sys/random.h>

#include <cerrno>

#include "weir/base/error.h"

namespace weir {
namespace {

const ColumnHash::Factors& shared_factors() {
  static const auto factors = make_secret<ColumnHash::Factors>();
  return factors;
}

}  // namespace

void fill_with_secret(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = getrandom(bytes.data(), bytes.size(), 0);
    if (count < 0 && errno != EINTR) throw_errno("cannot make a secret key");
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

ColumnHash::ColumnHash() : ColumnHash(shared_factors(), make_secret<uint64_t>()) {}

void ColumnHash::of_many(std::span<const Column> columns, std::span<uint32_t> hashes) const noexcept {
  constexpr size_t kVectors = 4;  // whose sums fit in the registers
  const auto spread = [](uint32_t value) { return _mm_set1_epi32(static_cast<int>(value)); };
  size_t at = 0;
  for (; at + 4 * kVectors <= hashes.size(); at += 4 * kVectors) {
    __m128i first[kVectors] = {spread(start_), spread(start_), spread(start_), spread(start_)};
    __m128i second[kVectors] = {};
    for (size_t place = 0; place < columns.size(); ++place) {
      const auto* const words = reinterpret_cast<const __m128i*>(columns[place].words + at);
#pragma GCC unroll 4
      for (size_t i = 0; i < kVectors; ++i) {
        const __m128i word = _mm_loadu_si128(words + i) & spread(columns[place].mask);
        first[i] = _mm_add_epi32(first[i], _mm_madd_epi16(word, spread((*factors_)[place][0])));
        second[i] = _mm_add_epi32(second[i], _mm_madd_epi16(word, spread((*factors_)[place][1])));
      }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < kVectors; ++i) {
      _mm_storeu_si128(
          reinterpret_cast<__m128i*>(&hashes[at]) + i,
          _mm_mullo_epi32(first[i] ^ _mm_shuffle_epi8(second[i], swap_halves()), spread(multiplier_)));
    }
  }
  for (; at < hashes.size(); ++at)
    hashes[at] = of_one(columns.size(),
                        [&](unsigned place) { return columns[place].words[at] & columns[place].mask; });
}

}  // namespace weir
