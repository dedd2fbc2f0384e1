#pragma once

#include "weir/pipeline/burst_hook.h"

namespace weir {

// A hook that joins a burst only once that turns out to have fragments, and may take packets out of it. It
// belongs to one worker, and lasts as long as the policy.
class FragmentHook : public BurstHook {
 public:
  // When `packets` have first been parsed, and when they have been `unwrapped`. It sets Burst::followers, and
  // returns the packets that it has copied to give back later, which unwrapped ones never are.
  virtual PacketMask admit(PacketMask packets, PacketMask fragments, bool unwrapped) noexcept = 0;

  // A stage has classified these followers by their own headers, and `found` may now be put right.
  virtual void amend(size_t stage, PacketMask followers, Matches& found) noexcept = 0;

  // Between bursts: some of the packets that are due, or null. They last until the next call.
  virtual Burst* release(const Burst& beside, bool all) noexcept = 0;
};

// All workers use it at once.
class FragmentPlan {
 public:
  virtual ~FragmentPlan() = default;
  virtual FragmentHook& begin(const Snapshot& snapshot, Burst& burst, const ActionRun& run) noexcept = 0;
};

}  // namespace weir
