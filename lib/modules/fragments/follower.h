#pragma once

#include <chrono>

#include "weir/modules/fragments/datagrams.h"
#include "weir/modules/fragments/exchange.h"
#include "weir/modules/fragments/matcher.h"
#include "weir/modules/fragments/waiting_room.h"
#include "weir/pipeline/fragment_hook.h"

namespace weir::fragments {

// What became of later fragments. A held one counts again when it leaves.
enum class Fate : uint8_t { Followed, Held, TimedOut, Evicted, HandedOver };
inline constexpr std::string_view kFateNames[] = {"followed", "held", "timed_out", "evicted", "handed_over"};
inline constexpr size_t kFates = std::size(kFateNames);

// Lets a later fragment meet the rules only once its first has, and tells it that one's transport header. One
// whose first does not come is judged by its own headers in the end. Belongs to one worker, but any thread
// may read its counts.
class alignas(64) Follower final : public FragmentHook {
 public:
  Follower(unsigned worker, const KeyedHash& hash, Exchange& exchange);

  void begin(const Snapshot& snapshot, Burst& burst, std::chrono::nanoseconds hold, Scope scope) noexcept;

  // In follower.cpp.
  PacketMask admit(PacketMask fragments, Layer layer) noexcept override;
  void amend(size_t stage, PacketMask followers, Matches& found) noexcept override;
  void before_stages(PacketMask packets, Drops& drops) noexcept override;
  void refused(size_t stage, const Drops& drops) noexcept override;
  PacketMask before_copying(PacketMask packets, Drops& drops) noexcept override;
  void before_leaving(Drops& drops) noexcept override;

  // In follower_release.cpp.
  Burst* release(const Burst& beside, bool all) noexcept override;

  uint64_t count(Fate fate) const noexcept { return counts_[static_cast<size_t>(fate)].get(); }

 private:
  static uint64_t clock_now() noexcept;
  uint64_t time_of(unsigned i) const noexcept {
    return burst_->nanoseconds != nullptr ? burst_->nanoseconds[i] : now_;
  }
  void note(Fate fate, uint64_t fragments = 1) noexcept { counts_[static_cast<size_t>(fate)].add(fragments); }

  Datagram& open(uint64_t name, uint64_t now) noexcept;
  Coverage::Fit cover(Datagram& datagram, const Piece& piece, const uint8_t* frame, uint32_t length) noexcept;
  void admit_first(unsigned i, const Fragment& fragment) noexcept;
  bool admit_later(unsigned i, const Fragment& fragment, Held::State state) noexcept;
  bool admit_carried(unsigned i, const Fragment& fragment, Held::State state) noexcept;
  bool hold(unsigned i, const Fragment& fragment) noexcept;
  size_t call_waiting(Datagram& datagram, uint64_t now) noexcept;
  Datagram* datagram_of(unsigned i) const noexcept;
  PacketMask drop_doomed(PacketMask packets, Drops& drops) noexcept;

  void read_letters() noexcept;
  void find_due(const Burst& beside, bool all) noexcept;
  bool add_to_release(Held& held) noexcept;

  const unsigned worker_;
  const KeyedHash& hash_;
  Exchange& exchange_;
  Datagrams datagrams_;
  WaitingRoom room_;
  std::vector<Held*> called_;  // to be released first; it has room for all
  size_t next_called_ = 0;
  size_t letters_left_ = Exchange::kLetters;  // until the ports get a turn
  Counter counts_[kFates];

  // As of the last burst with fragments.
  CopySink* sink_ = nullptr;
  bool has_own_clock_ = false;  // its packets came with their times
  uint64_t now_ = 0;
  uint64_t hold_ = 0;

  // For the burst in hand.
  const Snapshot* snapshot_ = nullptr;
  Burst* burst_ = nullptr;
  Scope scope_ = Scope::None;
  PacketMask bad_ = 0;
  PacketMask leaders_ = 0;  // first fragments
  Datagram* datagram_of_[kMaxBurst] = {};
  uint64_t names_[kMaxBurst] = {};
  FirstFragment firsts_[kMaxBurst] = {};
  Matcher matcher_;

  Burst released_{};
  Held::State released_as_[kMaxBurst] = {};
  uint64_t released_serials_[kMaxBurst] = {};
  uint64_t released_times_[kMaxBurst] = {};
};

}  // namespace weir::fragments
