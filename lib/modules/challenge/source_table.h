// What is known of sources, in fixed memory. A keyed hash of the address picks one cache line, which holds
// all that a SYN needs: four known sources, fingerprints of three recent SYNs, and a limit on challenges. The
// last two belong to no source, so a flood of forged ones takes no room from those that are known.
#pragma once

#include "weir/base/keyed_hash.h"
#include "weir/base/prefetch.h"
#include "weir/base/zeroed_block.h"
#include "weir/modules/challenge/moment.h"
#include "weir/pipeline/arrivals.h"

namespace weir::challenge {

enum class Standing : uint8_t {
  Unknown,
  Repeated,  // it sent a SYN again as a stack does, which a forger can do too
  Proven     // it got a challenge
};

// Any number of workers may use it at once. Each word stands alone, so of two that write a line at the same
// moment one may be forgotten, and its source is then challenged once more.
class SourceTable {
 public:
  SourceTable(size_t sources, const KeyedHash& hash)
      : lines_((sources + kKnownInLine - 1) / kKnownInLine), memory_(lines_ * sizeof(Line)), hash_(hash) {}

  // Of packet `i`'s source. It also starts to fetch what the others will need.
  uint64_t locate(const Arrivals::KeyColumn* words, unsigned i) const noexcept {
    const auto pair = [&](KeyWord high, KeyWord low) {
      return uint64_t{words[high][i]} << 32 | words[low][i];
    };
    const uint64_t source = (words[kWordTag][i] & tag::kIpv6) == 0
                                ? hash_(words[kWordSrc0][i], 0, 0)
                                : hash_(pair(kWordSrc0, kWordSrc1), pair(kWordSrc2, kWordSrc3), 1);
    prefetch_for_write(&line_of(source));
    return source;
  }

  Standing standing_of(uint64_t source, Moment now, uint32_t remember_seconds) const noexcept {
    for (const uint64_t& place : line_of(source).known) {
      const uint64_t entry = load(place);
      if (is_of(source, entry) && age_of(entry, now.seconds) <= remember_seconds) [[unlikely]]
        return (entry & kProvenBit) != 0 ? Standing::Proven : Standing::Repeated;
    }
    return Standing::Unknown;
  }

  // In the place of its old entry, or else of the oldest.
  void record(uint64_t source, Standing standing, Moment now) const noexcept {
    uint64_t* chosen = nullptr;
    uint32_t oldest = 0;
    for (uint64_t& place : line_of(source).known) {
      const uint64_t entry = load(place);
      const uint32_t age = is_of(source, entry) ? UINT32_MAX : age_or_empty(entry, now.seconds);
      if (age < oldest) continue;
      chosen = &place;
      oldest = age;
    }
    store(*chosen, entry_of(source, now.seconds) | (standing == Standing::Proven ? kProvenBit : 0));
  }

  // Notes a SYN, and tells whether the same one last came as long ago as a stack waits. So one that is sent
  // without a pause never counts.
  bool is_repeat(uint64_t source, uint32_t destination, uint32_t ports, uint32_t sequence,
                 Moment now) const noexcept {
    const uint64_t syn = hash_(source ^ destination, uint64_t{ports} << 32 | sequence);
    // If newcomers always got a place, a heavy flood would leave no fingerprint for a second.
    uint32_t oldest = kFirstRepeatBy;
    uint64_t* spare = nullptr;
    for (uint64_t& place : line_of(source).syns) {
      const uint64_t entry = load(place);
      const uint32_t age = age_or_empty(entry, now.tenths);
      if (is_of(syn, entry)) [[unlikely]] {
        store(place, entry_of(syn, now.tenths));
        return age > kEarliestRepeat && age <= kLatestRepeat;
      }
      spare = age > oldest ? &place : spare;
      oldest = std::max(oldest, age);
    }
    if (spare != nullptr) store(*spare, entry_of(syn, now.tenths));
    return false;
  }

  // Pays for a challenge. The sources of a line share the limit.
  bool may_challenge(uint64_t source, Moment now, Ticks cost, Ticks depth) const noexcept {
    uint64_t& place = line_of(source).full_at;
    Ticks full_at = load(place);
    if (!TokenBucket::pay(full_at, now.ticks, cost, depth)) return false;
    store(place, full_at);
    return true;
  }

 private:
  static constexpr unsigned kKnownInLine = 4;
  // An entry is the low bits of a hash, kProvenBit, and the low bits of the time at which it was made.
  static constexpr unsigned kTimeBits = 26;
  static constexpr uint32_t kTimeMask = (1U << kTimeBits) - 1;
  static constexpr uint64_t kProvenBit = uint64_t{1} << kTimeBits;
  static constexpr unsigned kHashShift = kTimeBits + 1;
  // In tenths of a second. Stacks wait one second, and then one or two; old ones wait three.
  static constexpr uint32_t kEarliestRepeat = 8;
  static constexpr uint32_t kFirstRepeatBy = 14;
  static constexpr uint32_t kLatestRepeat = 34;

  struct alignas(64) Line {
    uint64_t known[kKnownInLine];
    uint64_t syns[3];
    Ticks full_at;
  };

  static uint64_t load(const uint64_t& word) noexcept { return __atomic_load_n(&word, __ATOMIC_RELAXED); }
  static void store(uint64_t& word, uint64_t value) noexcept {
    __atomic_store_n(&word, value, __ATOMIC_RELAXED);
  }
  static uint64_t entry_of(uint64_t hash, uint32_t time) noexcept {
    return hash << kHashShift | (time & kTimeMask);
  }
  static bool is_of(uint64_t hash, uint64_t entry) noexcept {
    return (hash << kHashShift ^ entry) >> kHashShift == 0;
  }
  // It counts from 1, since another worker may have read the clock a moment later.
  static uint32_t age_of(uint64_t entry, uint32_t time) noexcept {
    return (time + 1 - static_cast<uint32_t>(entry)) & kTimeMask;
  }
  static uint32_t age_or_empty(uint64_t entry, uint32_t time) noexcept {
    return entry == 0 ? kTimeMask : age_of(entry, time);
  }

  Line& line_of(uint64_t source) const noexcept {
    return reinterpret_cast<Line*>(memory_.data())[(source >> 32) * lines_ >> 32];
  }

  size_t lines_;
  ZeroedBlock memory_;
  KeyedHash hash_;
};

}  // namespace weir::challenge
