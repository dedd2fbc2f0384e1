#pragma once

#include "weir/pipeline/burst_hook.h"

namespace weir {

// A hook that joins a burst only once that turns out to have fragments, and may take packets out of it. It
// belongs to one worker, and lasts as long as the policy.
class FragmentHook : public BurstHook {
 public:
  enum class Layer : uint8_t {
    Outer,     // the packets are fragments as they arrive
    Carried,   // they are tunnel packets, each with a fragment inside
    Unwrapped  // they are such fragments, and a rule has just laid them bare
  };

  // It sets Burst::followers, and returns the packets that it has copied to give back later, which unwrapped
  // ones never are.
  virtual PacketMask admit(PacketMask fragments, Layer layer) noexcept = 0;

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
  // With Snapshot::looks_into_tunnels: those of `packets` to admit as Layer::Carried.
  virtual PacketMask find_carried(const Snapshot& snapshot, Burst& burst, PacketMask packets) noexcept = 0;
};

}  // namespace weir
