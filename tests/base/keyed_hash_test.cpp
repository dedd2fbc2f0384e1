#include "weir/base/keyed_hash.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>
#include <vector>

namespace weir {
namespace {

using Words = std::array<uint32_t, 3>;

class Hashes : public testing::Test {
 protected:
  // The last one ends.
  ColumnHash next_column_hash() {
    for (auto& pair : factors_) pair = {static_cast<uint32_t>(random()), static_cast<uint32_t>(random())};
    return {factors_, random()};
  }
  KeyedHash next_keyed_hash() {
    KeyedHash::Secret secret;
    std::ranges::generate(secret, std::ref(random));
    return KeyedHash(secret);
  }
  static uint32_t hash_of(const ColumnHash& hash, const Words& key) {
    return hash.of_one(key.size(), [&](unsigned place) { return key[place]; });
  }

  std::mt19937_64 random{9};

 private:
  ColumnHash::Factors factors_{};
};

WEIR_AVX2 void hash_eight(const ColumnHash& hash, std::span<const ColumnHash::Column> columns,
                          uint32_t* hashes) {
  const uint32_t* words[ColumnHash::kMostWords];
  __m256i masks[ColumnHash::kMostWords];
  for (size_t place = 0; place < columns.size(); ++place) {
    words[place] = columns[place].words;
    masks[place] = _mm256_set1_epi32(static_cast<int>(columns[place].mask));
  }
  const ColumnHash::Avx2<ColumnHash::kMostWords> hasher(hash, columns.size());
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(hashes), hasher.of_eight(words, masks, 0));
}

WEIR_AVX512 void hash_64(const ColumnHash& hash, std::span<const ColumnHash::Column> columns,
                         uint32_t* hashes) {
  const uint32_t* words[ColumnHash::kMostWords];
  uint32_t masks[ColumnHash::kMostWords];
  for (size_t place = 0; place < columns.size(); ++place) {
    words[place] = columns[place].words;
    masks[place] = columns[place].mask;
  }
  __m512i parts[4];
  hash.of_64(columns.size(), words, masks, parts);
  std::memcpy(hashes, parts, sizeof parts);
}

TEST_F(Hashes, ColumnsGiveWhatOneKeyDoes) {
  constexpr size_t kKeys = 69;
  std::vector<uint32_t> words(ColumnHash::kMostWords * kKeys);
  for (unsigned count = 0; count <= ColumnHash::kMostWords; ++count) {
    const ColumnHash hash = next_column_hash();
    for (uint32_t& word : words) word = random() % 4 == 0 ? 0x80008000 : random();
    std::vector<ColumnHash::Column> columns;
    for (size_t place = 0; place < count; ++place)
      columns.push_back({&words[place * kKeys], random() % 2 == 0 ? ~0U : static_cast<uint32_t>(random())});
    std::vector<uint32_t> many(kKeys);
    hash.of_many(columns, many);
    for (size_t key = 0; key < kKeys; ++key) {
      ASSERT_EQ(many[key], hash.of_one(count, [&](unsigned place) {
        return columns[place].words[key] & columns[place].mask;
      }));
    }
    if (!has_avx2()) continue;
    uint32_t eight[8];
    hash_eight(hash, columns, eight);
    EXPECT_TRUE(std::equal(eight, eight + 8, many.begin()));
    if (best_simd() < Simd::Avx512) continue;
    uint32_t burst[64];
    hash_64(hash, columns, burst);
    EXPECT_TRUE(std::equal(burst, burst + 64, many.begin()));
  }
}

// Such differences pass through a product or a shift whatever the secret is, so that one word can cancel
// another.
std::vector<uint32_t> sparse_differences() {
  std::vector<uint32_t> differences = {0};
  for (const uint32_t high : {0x80000000U, 0x40000000U, 0U}) {
    for (const uint32_t low : {0x10000U, 0x8000U, 0x18000U, 1U, 0U}) {
      if ((high | low) != 0) differences.push_back(high | low);
    }
  }
  differences.push_back(~0U);
  return differences;
}

TEST_F(Hashes, NoDifferenceOfWordsCollidesUnderManySecrets) {
  const std::vector<uint32_t> differences = sparse_differences();
  const size_t count = differences.size();
  constexpr unsigned kSecrets = 32;
  std::vector<unsigned> same_slot(count * count * count);
  for (unsigned secret = 0; secret < kSecrets; ++secret) {
    const ColumnHash hash = next_column_hash();
    const Words key = {static_cast<uint32_t>(random()), static_cast<uint32_t>(random()), 0};
    for (size_t i = 1; i < same_slot.size(); ++i) {
      const Words other = {key[0] ^ differences[i % count], key[1] ^ differences[i / count % count],
                           differences[i / count / count]};
      ASSERT_NE(hash_of(hash, key), hash_of(hash, other));
      same_slot[i] += (hash_of(hash, key) ^ hash_of(hash, other)) >> 24 == 0 ? 1 : 0;
    }
  }
  EXPECT_LE(std::ranges::max(same_slot), 5);  // of 256 slots
}

TEST_F(Hashes, NoDifferenceOfWideWordsCollides) {
  constexpr uint64_t kTop = uint64_t{1} << 63;
  constexpr uint64_t kValues[] = {0, 1, kTop, kTop | 1U << 31, ~uint64_t{0}};
  for (unsigned secret = 0; secret < 8; ++secret) {
    const KeyedHash hash = next_keyed_hash();
    std::set<uint64_t> seen;
    for (unsigned i = 0; i < 5 * 5 * 5 * 5 * 5; ++i) {
      const auto word = [&](unsigned divisor) { return kValues[i / divisor % 5]; };
      ASSERT_TRUE(seen.insert(hash(word(1), word(5), word(25), word(125), word(625))).second);
      ASSERT_TRUE(i >= 125 || seen.insert(hash(word(1), word(5), word(25))).second);
    }
  }
}

TEST_F(Hashes, EachBitOfATextCountsAndSoDoesItsLength) {
  const KeyedHash hash = next_keyed_hash();
  std::set<uint64_t> seen;
  for (size_t size = 0; size <= 70; ++size) {
    std::vector<char> text(size);  // with nothing readable behind it, for the sanitizer
    ASSERT_TRUE(seen.insert(hash({text.data(), size})).second);
    for (size_t bit = 0; bit < 8 * size; ++bit) {
      text[bit / 8] = static_cast<char>(1 << bit % 8);
      ASSERT_TRUE(seen.insert(hash({text.data(), size})).second) << bit << " of " << size;
      text[bit / 8] = 0;
    }
  }
}

// Addresses and ports are anything but random.
TEST_F(Hashes, OrderlyKeysSpreadOverTheSlots) {
  constexpr unsigned kBits = 12;
  Words (*const kShapes[])(uint32_t) = {
      [](uint32_t i) { return Words{0x0a000000 + i}; }, [](uint32_t i) { return Words{i << 8}; },
      [](uint32_t i) { return Words{i << 20}; },
      [](uint32_t i) {
        return Words{i >> 6 << 8, (i & 63) << 16, 80};
      },
      [](uint32_t i) {
        return Words{i << 30 | (i & 12) << 12, i >> 4 << 30 | (i & 192) << 8, i >> 8 << 28};
      }};
  constexpr unsigned kSecrets = 20;
  for (const auto shape : kShapes) {
    size_t pairs[2] = {};
    for (unsigned secret = 0; secret < kSecrets; ++secret) {
      const ColumnHash narrow = next_column_hash();
      const KeyedHash wide = next_keyed_hash();
      std::vector<unsigned> slots[2] = {std::vector<unsigned>(1 << kBits), std::vector<unsigned>(1 << kBits)};
      for (uint32_t i = 0; i < 1 << kBits; ++i) {
        const Words key = shape(i);
        pairs[0] += slots[0][hash_of(narrow, key) >> (32 - kBits)]++;
        pairs[1] += slots[1][wide(uint64_t{key[0]} << 32 | key[1], key[2]) % (1 << kBits)]++;
      }
      for (const auto& loads : slots) EXPECT_LE(std::ranges::max(loads), 12);
    }
    // Random slots would give half a pair for each key.
    for (const size_t sharing : pairs) EXPECT_LT(sharing, (kSecrets << kBits) * 6 / 10);
  }
}

TEST(Secrets, DifferFromHashToHash) {
  EXPECT_NE(KeyedHash()(1, 2), KeyedHash()(1, 2));
  const auto of_two_keys = [](const ColumnHash& hash) {
    return std::pair(hash.of_one(1, [](unsigned) { return 1U; }),
                     hash.of_one(1, [](unsigned) { return 2U; }));
  };
  EXPECT_NE(of_two_keys(ColumnHash()), of_two_keys(ColumnHash()));
}

}  // namespace
}  // namespace weir
