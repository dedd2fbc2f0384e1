#include "weir/cls/flower/set_bits.h"

#include <fmt/core.h>

#include "weir/base/text.h"

namespace weir::flower {
namespace {

PacketMask packets_tagged(const Burst& burst, uint32_t tag_bit) {
  const __m128i to_sign = _mm_cvtsi32_si128(std::countl_zero(tag_bit));
  const auto signs = [&](unsigned at) {
    return _mm_sll_epi32(_mm_load_si128(reinterpret_cast<const __m128i*>(burst.key.word[kWordTag] + at)),
                         to_sign);
  };
  return packets_by_sign(signs);
}

}  // namespace

void SetMarker::mark(const Burst& burst, PacketMask packets) const noexcept {
  // The burst is this worker's own, and no other stage reads these bits.
  auto* const words = const_cast<uint32_t*>(burst.key.word[kSetWord]);
  std::fill_n(words, kMaxBurst, uint32_t{burst.in_port});
  const PacketMask ip = packets & packets_tagged(burst, tag::kIp);
  const PacketMask ipv6 = ip & packets_tagged(burst, tag::kIpv6);
  for (const Test& test : tests_) {
    const __m128i bit = _mm_set1_epi32(static_cast<int>(test.bit));
    for_each_four(test.set->members(burst.key, test.side, ip & ~ipv6, ipv6),
                  [&](unsigned at, __m128i members) {
                    auto* const four = reinterpret_cast<__m128i*>(words + at);
                    _mm_store_si128(four, _mm_load_si128(four) | (members & bit));
                  });
  }
}

unsigned SetBits::find(const Term& term) const {
  const auto is_its = [&](const Slot& slot) {
    return slot.admitted != 0 && slot.field == term.field && slot.set == term.name;
  };
  return std::find_if(slots_.begin(), slots_.end(), is_its) - slots_.begin();
}

uint32_t SetBits::slots_of(RuleId rule) const {
  const auto found = slots_by_rule_.find(rule);
  return found == slots_by_rule_.end() ? 0 : found->second;
}

uint32_t SetBits::bit_of(const Term& term) const { return 1U << (kFirstSetBit + find(term) % kMaxSetBits); }

bool SetBits::reads(std::string_view set) const noexcept {
  for (unsigned slot = 0; slot < kMaxSetBits; ++slot) {
    if (in_force_[slot] != 0 && slots_[slot].set == set) return true;
  }
  return false;
}

void SetBits::admit(RuleId rule, const Term& term) {
  if (catalog_ == nullptr || !catalog_->contains(term.name)) {
    throw InputError(
        fmt::format("{}: {}", field_info(term.field).name,
                    sets::unknown_set(term.name, catalog_ != nullptr ? *catalog_ : sets::Catalog())));
  }
  unsigned slot = find(term);
  if (slot == kMaxSetBits) {
    slot = std::find_if(slots_.begin(), slots_.end(), [](const Slot& s) { return s.admitted == 0; }) -
           slots_.begin();
    if (slot == kMaxSetBits) {
      throw InputError(fmt::format(
          "a stage may test at most {} sets, counting src_ip and dst_ip apart; put the rule in another stage",
          kMaxSetBits));
    }
    slots_[slot] = {std::string(term.name), term.field};
  }
  uint32_t& taken = slots_by_rule_[rule];
  if ((taken >> slot & 1) == 0) ++slots_[slot].admitted;
  taken |= 1U << slot;
}

void SetBits::forget(RuleId rule) noexcept {
  if (slots_by_rule_.empty()) return;
  for (const unsigned slot : Bits(slots_of(rule))) --slots_[slot].admitted;
  slots_by_rule_.erase(rule);
}

SetMarker SetBits::prepare(const StageUpdate& update) {
  prepared_ = in_force_;
  if (slots_by_rule_.empty()) return SetMarker({});
  for (const StageRule& rule : update.removed) {
    for (const unsigned slot : Bits(slots_of(rule.id))) --prepared_[slot];
  }
  for (const StageRule& rule : update.added) {
    for (const unsigned slot : Bits(slots_of(rule.id))) ++prepared_[slot];
  }
  std::vector<SetMarker::Test> tests;
  for (unsigned slot = 0; slot < kMaxSetBits; ++slot) {
    if (prepared_[slot] == 0) continue;
    const auto set = catalog_->find(slots_[slot].set);
    if (set == catalog_->end()) {
      throw InputError(fmt::format("a rule still names the set {}; delete the rule first",
                                   quote_for_message(slots_[slot].set)));
    }
    const sets::Side side = slots_[slot].field == Field::SrcIp ? sets::Side::Source : sets::Side::Destination;
    tests.push_back({set->second, side, 1U << (kFirstSetBit + slot)});
  }
  return SetMarker(std::move(tests));
}

}  // namespace weir::flower
