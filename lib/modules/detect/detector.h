#pragma once

#include <map>

#include "weir/modules/detect/attack.h"

namespace weir::detect {

inline constexpr Time kTick{50};
inline constexpr size_t kMostAttacks = 128;  // at once, for each detector

// What a detector has learned, for the next daemon. Plain values, for any thread.
struct SavedDetector {
  std::string name;
  std::vector<Prefix> protect;
  Time watched_for{};
  std::vector<Prefix> never_calm;  // targets whose ordinary traffic may be over the threshold
  std::vector<Baseline::Saved> baseline;
};

// One entry of `detect`. It keeps the last half second's samples and no counter for any address, so its
// memory does not depend on how many are attacked. Belongs to one thread.
class Detector {
 public:
  // Attacks take their numbers from `last_id`, which outlives it.
  Detector(DetectorSpec spec, Time now, uint64_t& last_id);
  Detector(const Detector&) = delete;
  Detector& operator=(const Detector&) = delete;

  // Keeps what it has learned, and the attacks on what it still protects.
  void configure(DetectorSpec spec, Time now, std::vector<AttackEvent>& events);

  SavedDetector save(size_t most_samples) const;
  void restore(const SavedDetector& saved);  // before the first sample

  void take(const HeaderSample& sample);  // for a protected address

  // About every kTick.
  void tick(Time now, std::vector<AttackEvent>& events);

  const DetectorSpec& spec() const { return spec_; }
  const std::map<Prefix, Attack>& attacks() const { return attacks_; }
  bool is_learning() const;
  uint64_t started() const { return started_; }
  size_t untracked() const { return untracked_; }  // targets over the threshold for which there is no room

 private:
  struct Slice {
    Time begin;
    std::vector<HeaderSample> samples;
  };
  // A subnet that is over the threshold, or has an address that is, and may be under attack.
  struct Suspicion {
    Time since;
    Time heat{};  // how long it has been over, less half of how long it has not
    bool is_hot = false;
    std::optional<Address> first_address;  // that was over it by itself
  };
  struct AddressRun {
    std::span<HeaderSample* const> samples;
    Volume volume;
    Address address() const { return samples.front()->destination; }
  };
  struct TargetSamples {
    std::vector<const HeaderSample*> samples;
    double subnet_load = 0;
  };
  using Targets = std::map<Prefix, TargetSamples>;

  void slide_window(Time now);
  Targets sort_window(Time elapsed);
  void judge_subnet(std::span<const AddressRun> runs, Time elapsed, Targets& targets);
  void open_attacks(std::span<const AddressRun> runs, size_t attacked, const Suspicion& suspicion);
  bool carries_surge(const AddressRun& run, const Volume& subnet, Time since) const;
  Time watched_since(const Prefix& target) const;
  void open(const Prefix& target, Time since, bool by_subnet);
  void follow_attacks(Targets& targets, std::vector<AttackEvent>& events);
  bool is_hot(const Volume& volume) const;

  DetectorSpec spec_;
  uint64_t& last_id_;
  const Time made_at_;
  Time watched_since_;
  // What `protect` was before its last changes, and since when; the latest first.
  std::deque<std::pair<PrefixList, Time>> earlier_;
  std::vector<Prefix> never_calm_;  // as restored; each is for its first attack
  Time now_;
  Baseline baseline_;

  std::deque<Slice> window_;
  double seconds_ = 0;  // that the window spans
  Slice open_;
  uint64_t taken_ = 0;
  uint64_t first_fresh_ = 0;  // the order of the newest slice's first sample
  uint32_t one_in_ = 1;       // of the samples that it is given, while the open slice is too full for all
  SamplingRandom random_{1};

  std::map<Prefix, Suspicion> suspicions_;
  std::map<Prefix, Attack> attacks_;
  std::deque<std::pair<Prefix, Time>> ended_;  // the latest
  uint64_t started_ = 0;
  uint64_t announced_id_ = 0;
  size_t untracked_ = 0;
};

}  // namespace weir::detect
