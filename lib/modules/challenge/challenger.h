#pragma once

#include "weir/modules/challenge/settings.h"
#include "weir/modules/challenge/source_table.h"
#include "weir/modules/challenge/syn_ack.h"
#include "weir/modules/challenge/threshold.h"
#include "weir/pipeline/burst_hook.h"

namespace weir::challenge {

// All but Answered say what became of a SYN that met a rule over its threshold.
enum class Event : uint8_t { Sent, Limited, Unanswerable, Answered, Proven, Repeated };
inline constexpr std::string_view kEventNames[] = {"sent",     "limited", "unanswerable",
                                                   "answered", "proven",  "repeated"};
inline constexpr size_t kEvents = std::size(kEventNames);

// What all workers and all rules use at once. It lasts until `sources` changes.
struct Shared {
  Shared(size_t size, const KeyedHash& hash) : sources(size), table(size, hash) {}

  const size_t sources;
  const SourceTable table;
  alignas(64) TokenBucket challenges;
  TokenBucket repeats;
};

// Challenges the SYNs of one worker, and picks out the resets that answer. Belongs to that worker, but any
// thread may read its counts.
class alignas(64) Challenger final : public BurstHook {
 public:
  // All workers count their time from the same `start`.
  Challenger(const Cookies::Key& key, std::chrono::steady_clock::time_point start);

  void begin(const Burst& burst, const Settings& settings, Shared& shared) noexcept;
  void before_stages(PacketMask packets, Drops& drops) noexcept override;
  void before_action(PacketMask packets, ActionType::Effect effect, bool leaving) noexcept override;

  // The action. It leaves the frames as they are, and looks only at SYNs.
  void screen(PacketMask packets, Threshold& threshold, ActionRun& run) noexcept;

  uint64_t count(Event event) const noexcept { return counts_[static_cast<size_t>(event)].get(); }

 private:
  template <class Visit>
  void for_each_moment(PacketMask packets, Visit visit) const noexcept;
  void read_sequences(PacketMask segments) noexcept;
  void note(Event event, PacketMask packets) noexcept;

  PacketMask take_answers(PacketMask resets, Moment now) noexcept;
  PacketMask find_answerable(PacketMask syns) const noexcept;
  PacketMask locate_and_draft(PacketMask syns, Moment now) noexcept;
  PacketMask find_strangers(const Arrivals::KeyColumn* words, PacketMask syns, Moment now,
                            bool monitor) noexcept;
  void send_challenges(PacketMask syns, PacketMask drafted, Moment now) noexcept;

  const std::chrono::steady_clock::time_point start_;
  Cookies cookies_;
  Counter counts_[kEvents];

  // For the burst in hand.
  const Burst* burst_ = nullptr;
  const Settings* settings_ = nullptr;
  Shared* shared_ = nullptr;
  PacketMask arrived_syns_ = 0;
  Arrivals arrivals_{};
  Source sources_[kMaxBurst];
  uint32_t sequences_[kMaxBurst] = {};
  Burst answers_{};
  uint8_t frames_[kMaxBurst][kLongestSynAck] = {};
};

}  // namespace weir::challenge
