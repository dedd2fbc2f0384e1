// A sample of about the last hour of ordinary traffic. Each type belongs to one thread.
#pragma once

#include <deque>

#include "weir/modules/detect/services.h"
#include "weir/modules/sampling/sampling_random.h"

namespace weir::detect {

// One target's ordinary traffic. Where little of that was seen, that of other protected addresses fills in.
struct Ordinary {
  struct Packet {
    Header header;
    float share;  // they add up to 1
  };

  std::vector<Packet> packets;
  std::vector<Service> services;  // its own, however small
  double pps = 0;
  double grain = 0;           // the share of a typical sample, and so the least that can be told from none
  size_t subnet_samples = 0;  // in the baseline, from the target's /24 or /48
  size_t all_samples = 0;     // and from any address

  double share_of(std::span<const Signature> signatures) const;
};

// It keeps epochs of equal size, each of which covers a longer time the older it is. So its memory is
// bounded, and a flood that creeps up cannot push out what came before it.
class Baseline {
 public:
  struct Saved {
    Address destination = 0;
    Header header;
    float packets = 1;
    Time age{};
  };

  explicit Baseline(Time now) { epochs_.push_back({now, now}); }

  // About `most` samples that stand for all, the oldest first.
  std::vector<Saved> save(size_t most, Time now) const;
  // From those, as if no time had passed since.
  Baseline(std::span<const Saved> saved, Time now);

  // Times never fall.
  void learn(const HeaderSample& sample, Time time);
  void advance(Time now);

  // Forgets the samples for a target from a time on: all, or those that one of the signatures matches.
  void forget(const Prefix& target, Time from, std::span<const Signature> only = {});

  // From what was seen before a time.
  Ordinary recall(const Prefix& target, Time before) const;
  double pps(const Prefix& target, Time before) const;

  Time oldest() const { return epochs_.front().begin; }
  size_t size() const;

 private:
  struct Kept {
    Address destination;
    Header header;
    float packets;
    uint32_t time;  // milliseconds into its epoch
  };
  struct Epoch {
    Time begin;
    Time end;
    unsigned level = 0;  // how often it has been merged
    std::vector<Kept> kept;
    double seconds() const;
    std::span<const Kept> before(Time time) const;
  };

  void thin(Epoch& epoch);
  void merge_old_epochs();

  std::deque<Epoch> epochs_;  // the oldest first; the last is still growing
  SamplingRandom random_{1};
};

}  // namespace weir::detect
