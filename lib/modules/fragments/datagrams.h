#pragma once

#include "weir/base/zeroed_block.h"
#include "weir/modules/fragments/piece.h"
#include "weir/packet/first_fragment.h"

namespace weir::fragments {

// Which parts of a datagram have been seen.
class Coverage {
 public:
  enum class Fit : uint8_t {
    New,
    Duplicate,  // the same bytes in the same place
    Unknown,    // it lies among parts that are no longer told apart
    Overlap     // or it disagrees on where the datagram ends
  };

  // `digest` stands for the piece's bytes. Only a New piece changes anything.
  Fit add(const Piece& piece, uint32_t digest) noexcept;
  bool is_complete() const noexcept { return total_ != 0 && seen_ == total_; }
  void clear() noexcept { count_ = total_ = seen_ = 0; }

 private:
  static constexpr unsigned kMostParts = 48;  // the longest datagram has 45 on Ethernet
  static constexpr uint32_t kMerged = 0;
  struct Part {
    uint16_t begin;
    uint16_t end;
    uint32_t digest;
  };

  bool merge_two() noexcept;

  uint32_t count_;
  uint32_t total_;  // zero until the last piece has come
  uint32_t seen_;
  Part parts_[kMostParts + 1];  // in order
};

struct Datagram {
  uint64_t name;
  uint64_t expires;
  bool has_first;
  bool is_refused;  // an action dropped its first fragment
  bool is_spoiled;  // two of its fragments overlapped
  FirstFragment first;
  Coverage coverage;
};

// The datagrams whose fragments one worker has let by lately. Belongs to that worker.
class Datagrams {
 public:
  Datagram* find(uint64_t name, uint64_t now) noexcept {
    const Set& set = set_of(name);
    for (unsigned way = 0; way < kWays; ++way) {
      if (set.names[way] != name) continue;
      Datagram& found = records_of(name)[way];
      return now < found.expires ? &found : nullptr;
    }
    return nullptr;
  }
  void prefetch(uint64_t name) const noexcept { __builtin_prefetch(&set_of(name)); }

  // Gives the name an empty record. It takes the place of one that is done with, or else of the oldest.
  Datagram& open(uint64_t name, uint64_t expires) noexcept;
  // Whether fragments are still expected that need it.
  void set_needed(const Datagram& datagram, bool needed) noexcept;

 private:
  static constexpr unsigned kWays = 8;
  static constexpr size_t kSets = 1024;
  struct Set {
    uint64_t names[kWays];
    uint64_t needed_until[kWays];
  };

  Set& set_of(uint64_t name) const noexcept { return reinterpret_cast<Set*>(sets_.data())[name % kSets]; }
  Datagram* records_of(uint64_t name) const noexcept {
    return reinterpret_cast<Datagram*>(records_.data()) + name % kSets * kWays;
  }

  ZeroedBlock sets_{kSets * sizeof(Set)};
  ZeroedBlock records_{kSets * kWays * sizeof(Datagram)};
};

}  // namespace weir::fragments
