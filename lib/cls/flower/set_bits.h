// How flower rules test sets. Each pair of a set and a side that a stage's rules name gets a bit in the upper
// part of kWordInPort. The classifier looks the whole burst up and writes those bits before the engine runs,
// so to a pattern a set is one more bit to compare.
#pragma once

#include <array>
#include <unordered_map>

#include "weir/cls/sets/address_set.h"
#include "weir/cls/stage.h"
#include "weir/packet/field_bits.h"

namespace weir::flower {

inline constexpr KeyWord kSetWord = kWordInPort;
inline constexpr unsigned kFirstSetBit = 8;
inline constexpr unsigned kMaxSetBits = 32 - kFirstSetBit;

inline constexpr Field kLastFieldWithSets = Field::DstIp;
static_assert(all_fields([](const FieldInfo& info) {
                return info.syntax != Syntax::IpAddress || info.id == Field::SrcIp || info.id == Field::DstIp;
              }),
              "a set is looked up by source or by destination, so another address needs a sets::Side");

// The sets of one classifier. Any number of workers use it at once.
class SetMarker {
 public:
  struct Test {
    std::shared_ptr<const sets::AddressSet> set;
    sets::Side side;
    uint32_t bit;
  };
  explicit SetMarker(std::vector<Test> tests) : tests_(std::move(tests)) {}

  bool empty() const noexcept { return tests_.empty(); }
  size_t size() const noexcept { return tests_.size(); }
  void add_bits_read(KeyMask& bits) const noexcept {
    bits[kWordTag] |= tag::kIp | tag::kIpv6;
    for (const Test& test : tests_) {
      const unsigned first = test.side == sets::Side::Source ? kWordSrc0 : kWordDst0;
      for (unsigned part = 0; part < 4; ++part) bits[first + 2 * part] = ~0U;
    }
  }
  // Writes all of kSetWord, the port included.
  void mark(const Burst& burst, PacketMask packets) const noexcept;

 private:
  std::vector<Test> tests_;
};

// Hands out a stage's bits. Its calls follow those of Stage. Writer thread only.
class SetBits {
 public:
  void offer(const sets::Catalog& catalog) noexcept { catalog_ = &catalog; }
  bool reads(std::string_view set) const noexcept;

  // For a term of the rule that is being admitted. Throws InputError if there is no such set or no free bit.
  void admit(RuleId rule, const Term& term);
  void forget(RuleId rule) noexcept;
  // For a term that has been admitted.
  uint32_t bit_of(const Term& term) const;

  // Throws InputError if a rule would be left without its set.
  SetMarker prepare(const StageUpdate& update);
  void commit() noexcept { in_force_ = prepared_; }

 private:
  struct Slot {
    std::string set;
    Field field = Field::SrcIp;
    size_t admitted = 0;  // rules; the slot is free at zero
  };
  using RuleCounts = std::array<size_t, kMaxSetBits>;

  unsigned find(const Term& term) const;  // kMaxSetBits if it has no slot
  uint32_t slots_of(RuleId rule) const;

  const sets::Catalog* catalog_ = nullptr;
  std::array<Slot, kMaxSetBits> slots_;
  std::unordered_map<RuleId, uint32_t> slots_by_rule_;
  RuleCounts in_force_{};
  RuleCounts prepared_{};
};

}  // namespace weir::flower
