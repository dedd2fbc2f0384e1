#include <gmock/gmock.h>

#include <map>
#include <thread>

#include "tests/cls/bpf/corpus.h"
#include "tests/support/input_error.h"
#include "weir/cls/bpf/map_text.h"

namespace weir::test {
namespace {

TEST(BpfMap, AgreesWithAPlainMap) {
  constexpr uint32_t kCapacity = 50;
  bpf::Map map({WEIR_HASH, kCapacity, 11, WEIR_AS_HEX, 4, WEIR_AS_NUMBER});
  std::map<Bytes, uint32_t> model;
  Dice dice(1);
  unsigned refusals = 0;
  for (uint32_t step = 0; step < 50'000; ++step) {
    Bytes key(11, 'k');
    key[dice.below(11)] = static_cast<char>(dice.below(12));
    const bool present = model.contains(key);
    const uint32_t mode = dice.below(4);
    if (mode == 3) {
      ASSERT_EQ(map.erase(key.data()), model.erase(key) != 0 ? WEIR_DONE : WEIR_NOT_FOUND);
    } else {
      const weir_map_status wanted = present ? (mode == WEIR_IF_ABSENT ? WEIR_EXISTS : WEIR_DONE)
                                     : mode == WEIR_IF_PRESENT   ? WEIR_NOT_FOUND
                                     : model.size() == kCapacity ? WEIR_FULL
                                                                 : WEIR_DONE;
      ASSERT_EQ(map.foresee_update(key.data(), mode), wanted);
      ASSERT_EQ(map.update(key.data(), &step, mode), wanted);
      if (wanted == WEIR_DONE) model[key] = step;
      refusals += wanted == WEIR_FULL ? 1 : 0;
    }
    if (step % 100 != 0) continue;
    std::map<Bytes, uint32_t> listed;
    for (bpf::Map::Entry entry = 0; entry < map.entry_limit(); ++entry) {
      if (map.read_key(entry, key.data())) map.read_value(entry, &listed[key]);
    }
    ASSERT_EQ(listed, model);
  }
  EXPECT_GT(refusals, 100U);
}

// Threads fight over a few keys. Each key must be added and removed in turn, and one that nobody touches must
// never seem to be missing.
TEST(BpfMap, KeepsKeysUniqueUnderContention) {
  constexpr uint32_t kKeys = 6, kCapacity = 16, kSteady = 100;
  bpf::Map map({WEIR_HASH, kCapacity, 4, WEIR_AS_NUMBER, 4, WEIR_AS_NUMBER});
  for (uint32_t key = kSteady; key < kSteady + 4; ++key) map.update(&key, &key, WEIR_ANY);
  std::atomic<int> balance[kKeys] = {};
  std::atomic<unsigned> misses = 0;
  const auto fight = [&](unsigned seed) {
    Dice dice(seed);
    for (unsigned step = 0; step < 300'000; ++step) {
      const uint32_t key = dice.below(kKeys);
      const uint32_t steady = kSteady + dice.below(4);
      if (dice.below(2) == 0) {
        if (map.update(&key, &key, WEIR_IF_ABSENT) == WEIR_DONE) ++balance[key];
      } else if (map.erase(&key) == WEIR_DONE) {
        --balance[key];
      }
      if (map.find(&steady) != steady - kSteady) ++misses;
    }
  };
  { const std::jthread one(fight, 1), two(fight, 2), three(fight, 3); }
  EXPECT_EQ(misses, 0U);
  for (uint32_t key = 0; key < kKeys; ++key) EXPECT_EQ(balance[key], map.erase(&key) == WEIR_DONE ? 1 : 0);
  uint32_t added = 0;
  while (map.update(&added, &added, WEIR_IF_ABSENT) == WEIR_DONE) ++added;
  EXPECT_EQ(added, kCapacity - 4) << "entries were lost";
}

TEST(BpfMap, ArraysHaveEveryIndex) {
  bpf::NamedMap map({"m", {WEIR_ARRAY, 3, 4, WEIR_AS_NUMBER, 2, WEIR_AS_NUMBER}});
  map.set("2", "0x100");
  EXPECT_EQ(map.get("2"), "256");
  EXPECT_EQ(map.get("1"), "0");
  EXPECT_TRUE(map.erase("2"));
  EXPECT_EQ(map.get("2"), "0");
  EXPECT_EQ(input_error([&] { map.set("3", "1"); }), "found '3'; expected an index below 3");
  EXPECT_EQ(input_error([&] { map.set("0", "65536"); }), "found '65536'; expected a number of 16 bits");
  const uint32_t past = 3;
  EXPECT_EQ(map.map().update(&past, &past, WEIR_ANY), WEIR_FULL);
}

TEST(BpfMap, AnyDatumPrintsAsWhatReadsBack) {
  Dice dice(2);
  for (const bpf::DatumType type : {bpf::DatumType{WEIR_AS_HEX, 3},
                                    {WEIR_AS_NUMBER, 8},
                                    {WEIR_AS_TEXT, 3},
                                    {WEIR_AS_IPV4, 4},
                                    {WEIR_AS_IPV6, 16}}) {
    for (unsigned i = 0; i < 500; ++i) {
      Bytes datum(type.size, 0);
      for (char& byte : datum) byte = dice.pick({'\0', '\0', 'a', '\n', '\xff'});
      EXPECT_EQ(type.parse(type.print(datum)), datum);
    }
    for (const char* bad : {"hex:00", "hex:0g0000", "no such thing"})
      EXPECT_THROW(type.parse(bad), InputError);
  }
}

}  // namespace
}  // namespace weir::test
