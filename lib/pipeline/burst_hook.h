#pragma once

#include <typeinfo>
#include "weir/cls/stage.h"
#include "weir/packet/parser.h"
#include "weir/pipeline/action.h"

namespace weir {

struct Snapshot;

// Follows one burst through a worker. Each call is for many packets at once, and a policy without hooks makes
// none. It belongs to that worker, and must not lock, allocate, throw or log.
class BurstHook {
 public:
  // One that only watches is spared the calls in which it could act: before_stages, before_stage,
  // before_action and before_leaving. It also gets no `parsed` without a malformed packet, and no
  // `classified` without a rule or verdict.
  enum class Role : bool { Acts, Watches };

  explicit BurstHook(Role role = Role::Acts) : role_(role) {}
  virtual ~BurstHook() = default;

  bool acts() const noexcept { return role_ == Role::Acts; }

  // After each parse. `causes` is by packet, and is set for those in `malformed`.
  virtual void parsed(PacketMask /*packets*/, PacketMask /*malformed*/,
                      const Malformed* /*causes*/) noexcept {}

  // Once, with the packets that are well formed. No rule sees those that it adds to `drops`.
  virtual void before_stages(PacketMask /*packets*/, Drops& /*drops*/) noexcept {}

  // Returns the packets whose keys it may have changed.
  virtual PacketMask before_stage(size_t /*stage*/, PacketMask /*packets*/) noexcept { return 0; }

  virtual void classified(size_t /*stage*/, PacketMask /*packets*/, PacketMask /*matched*/,
                          const Matches& /*found*/) noexcept {}

  // `leaving` if the rule's verdict sends the packets somewhere.
  virtual void before_action(PacketMask /*packets*/, ActionType::Effect /*effect*/,
                             bool /*leaving*/) noexcept {}

  // The stage behind the last one stands for drops by a hook.
  virtual void refused(size_t /*stage*/, const Drops& /*drops*/) noexcept {}

  // No rule decided these. `has_actions` if the default verdict sends them to several ports.
  virtual void before_default(PacketMask /*packets*/, bool /*has_actions*/) noexcept {}

  // Copies of these are about to leave ahead of the burst. Returns those that it has not added to `drops`.
  virtual PacketMask before_copying(PacketMask packets, Drops& /*drops*/) noexcept { return packets; }

  // Every packet has its verdict, and this is the last chance to drop it.
  virtual void before_leaving(Drops& /*drops*/) noexcept {}

  // The verdicts are final. `received_lengths` is by packet.
  virtual void finished(const Burst& /*burst*/, const uint32_t* /*received_lengths*/) noexcept {}

 private:
  Role role_;
};

// A module's share in one version of the policy. All workers use it at once.
class HookPlan {
 public:
  virtual ~HookPlan() = default;

  // The hook of worker `run.worker`, or of the trial; null if this burst needs none.
  virtual BurstHook* begin(const Snapshot& snapshot, Burst& burst, const ActionRun& run) noexcept = 0;
};

// For an action: its module's hook, which must be following the burst.
template <class Hook>
Hook& hook_of(const ActionRun& run) noexcept {
  static_assert(std::is_final_v<Hook>);
  for (BurstHook* const* each = run.hooks.data();; ++each) {
    BurstHook& hook = **each;
    if (typeid(hook) == typeid(Hook)) return static_cast<Hook&>(hook);
  }
}

}  // namespace weir
