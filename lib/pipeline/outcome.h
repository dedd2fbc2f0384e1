#pragma once

#include <map>
#include <memory>
#include <span>
#include <unordered_map>

#include "weir/base/counter.h"
#include "weir/pipeline/action.h"
#include "weir/pipeline/spec.h"

namespace weir {

// A stage's number for as long as its name stays in the layout, wherever it moves.
using StageKey = uint16_t;

// A Treatment made ready for the packet path. Rules that are treated alike share one, unless it meters.
// Workers read all but `users`.
struct Outcome {
  struct Step {
    std::unique_ptr<Action> action;
    ActionType::Effect effect;
    bool then_parse = false;
  };
  struct alignas(64) Excess {
    TrafficCounter traffic;
  };

  // If the verdict is final:
  Verdict verdict = Verdict::Drop;
  PortIndex port = 0;
  bool is_final = true;
  bool is_plain = true;  // final, and with no action to run
  bool rewrites = false;
  bool leaves_key_stale = false;  // for a later stage
  bool meters = false;
  bool unwraps = false;
  bool needs_connections = false;
  StageKey jump = 0;
  uint32_t sample_rate = 0;  // N of its `sample` action
  uint32_t go_on = 0;        // N of its `go_on` action
  // Packets whose outcomes have one group are finished together. It is the type of `only_action`, if the
  // one action joins and its packets then leave.
  const void* group = this;
  const Action* only_action = nullptr;
  std::vector<Step> actions;
  std::unique_ptr<Excess[]> excess;  // by worker, in a rule's own outcome: what its meters refused
  Treatment treatment;
  alignas(64) size_t users = 0;  // changes with every update, so it shares no line with what workers read

  // Throws InputError if the treatment names an unknown port. `jump_to` is the key of the stage that it goes
  // to.
  Outcome(const Treatment& from, const ActionContext& context, StageKey jump_to);
  Outcome(const Outcome&) = delete;
  Outcome& operator=(const Outcome&) = delete;

 private:
  void add_step(std::unique_ptr<Action> action, ActionType::Effect effect);
  void require_fit_to_go_on() const;
  void add_ways_out(std::span<const std::string> ports);
};

// The outcomes in use. Writer thread only.
class OutcomePool {
 public:
  // Each counts one user more or less. An outcome with none is freed.
  Outcome* acquire(const Treatment& treatment, const ActionContext& context, StageKey jump);
  Outcome* acquire_own(const Outcome& like, const ActionContext& context);
  void release(Outcome* outcome) noexcept;

  // The lowest N of any `sample` action, or 0.
  uint32_t highest_sample_rate() const;

  template <class Predicate>
  bool any_of(Predicate holds) const {
    for (const auto& [hash, outcome] : outcomes_) {
      if (holds(*outcome)) return true;
    }
    for (const auto& [address, outcome] : own_) {
      if (holds(*outcome)) return true;
    }
    return false;
  }

 private:
  std::unordered_multimap<size_t, std::unique_ptr<Outcome>> outcomes_;
  std::unordered_map<const Outcome*, std::unique_ptr<Outcome>> own_;  // each is one rule's
  std::map<uint32_t, size_t> users_by_sample_rate_;
};

}  // namespace weir
