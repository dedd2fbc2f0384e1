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

// A source's place in the table. Any number of workers may use a line at once. Each word stands alone, so of
// two that write at the same moment one may be forgotten, and its source is then challenged once more.
class Source {
 public:
  static constexpr unsigned kKnownInLine = 4;
  struct alignas(64) Line {
    uint64_t known[kKnownInLine];
    uint64_t syns[3];
    Ticks full_at;
  };

  Source() = default;
  Source(Line& line, uint64_t hash) : line_(&line), fingerprint_(hash << kHashShift) {}

  Standing standing(Moment now, uint32_t remember_seconds) const noexcept {
#pragma GCC unroll 4
    for (const uint64_t& place : line_->known) {
      const uint64_t entry = load(place);
      if (is_of(fingerprint_, entry) && age_of(entry, now.seconds) <= remember_seconds) [[unlikely]]
        return (entry & kProvenBit) != 0 ? Standing::Proven : Standing::Repeated;
    }
    return Standing::Unknown;
  }

  // In the place of its old entry, or else of the oldest.
  void record(Standing standing, Moment now) const noexcept {
    uint64_t* chosen = line_->known;
    uint32_t oldest = 0;
    for (uint64_t& place : line_->known) {
      const uint64_t entry = load(place);
      const uint32_t age = is_of(fingerprint_, entry) ? UINT32_MAX : age_or_empty(entry, now.seconds);
      if (age < oldest) continue;
      chosen = &place;
      oldest = age;
    }
    store(*chosen,
          fingerprint_ | (now.seconds & kTimeMask) | (standing == Standing::Proven ? kProvenBit : 0));
  }

  // Notes a SYN, and tells whether the same one last came as long ago as a stack waits. So one that is sent
  // without a pause never counts. The mix needs no secret: whoever can aim it can also just repeat a SYN.
  bool is_repeat(uint32_t destination, uint32_t ports, uint32_t sequence, Moment now) const noexcept {
    const uint64_t mixed = (uint64_t{ports ^ destination} << 32 | sequence) * 0x9e3779b97f4a7c15;
    const uint64_t syn = (fingerprint_ ^ mixed) >> kHashShift << kHashShift;
    const uint64_t fresh = syn | (now.tenths & kTimeMask);
    // If newcomers always got a place, a heavy flood would leave no fingerprint for a second.
    uint32_t oldest = kFirstRepeatBy;
    uint64_t* spare = nullptr;
#pragma GCC unroll 3
    for (uint64_t& place : line_->syns) {
      const uint64_t entry = load(place);
      const uint32_t age = age_or_empty(entry, now.tenths);
      if (is_of(syn, entry)) {
        store(place, fresh);
        return age > kEarliestRepeat && age <= kLatestRepeat;
      }
      spare = age > oldest ? &place : spare;
      oldest = std::max(oldest, age);
    }
    if (spare != nullptr) store(*spare, fresh);
    return false;
  }

  // Pays for a challenge. The sources of a line share the limit.
  bool may_challenge(Moment now, Ticks cost, Ticks depth) const noexcept {
    const Ticks full_at = std::max(load(line_->full_at), now.ticks) + cost;
    if (full_at > now.ticks + depth) return false;
    store(line_->full_at, full_at);
    return true;
  }

 private:
  // An entry is the low bits of a hash, kProvenBit, and the low bits of the time at which it was made.
  static constexpr unsigned kTimeBits = 26;
  static constexpr uint32_t kTimeMask = (1U << kTimeBits) - 1;
  static constexpr uint64_t kProvenBit = uint64_t{1} << kTimeBits;
  static constexpr unsigned kHashShift = kTimeBits + 1;
  // In tenths of a second. Stacks wait one second, and then one or two; old ones wait three.
  static constexpr uint32_t kEarliestRepeat = 8;
  static constexpr uint32_t kFirstRepeatBy = 14;
  static constexpr uint32_t kLatestRepeat = 34;

  static uint64_t load(const uint64_t& word) noexcept { return __atomic_load_n(&word, __ATOMIC_RELAXED); }
  static void store(uint64_t& word, uint64_t value) noexcept {
    __atomic_store_n(&word, value, __ATOMIC_RELAXED);
  }
  static bool is_of(uint64_t fingerprint, uint64_t entry) noexcept {
    return (fingerprint ^ entry) >> kHashShift == 0;
  }
  // It counts from 1, since another worker may have read the clock a moment later.
  static uint32_t age_of(uint64_t entry, uint32_t time) noexcept {
    return (time + 1 - static_cast<uint32_t>(entry)) & kTimeMask;
  }
  static uint32_t age_or_empty(uint64_t entry, uint32_t time) noexcept {
    return entry == 0 ? kTimeMask : age_of(entry, time);
  }

  Line* line_ = nullptr;
  uint64_t fingerprint_ = 0;
};

// It never changes, so any thread may use it.
class SourceTable {
 public:
  SourceTable(size_t sources, const KeyedHash& hash)
      : lines_((sources + Source::kKnownInLine - 1) / Source::kKnownInLine),
        memory_(lines_ * sizeof(Source::Line)),
        hash_(hash) {}

  // Fills `sources` for those packets, and starts to fetch their lines.
  [[gnu::always_inline]] void locate(const Arrivals::KeyColumn* words, PacketMask packets,
                                     Source* sources) const noexcept {
    // Copies, which the stores below cannot change and so may stay in registers.
    const KeyedHash hash = hash_;
    const size_t count = lines_;
    auto* const lines = reinterpret_cast<Source::Line*>(memory_.data());
    for (const unsigned i : Bits(packets)) {
      const auto pair = [&](KeyWord high, KeyWord low) {
        return uint64_t{words[high][i]} << 32 | words[low][i];
      };
      const uint64_t hashed = (words[kWordTag][i] & tag::kIpv6) == 0
                                  ? hash(words[kWordSrc0][i], 0, 0)
                                  : hash(pair(kWordSrc0, kWordSrc1), pair(kWordSrc2, kWordSrc3), 1);
      Source::Line& line = lines[(hashed >> 32) * count >> 32];
      prefetch_for_write(&line);
      sources[i] = {line, hashed};
    }
  }

 private:
  size_t lines_;
  ZeroedBlock memory_;
  KeyedHash hash_;
};

}  // namespace weir::challenge
