#include "weir/pipeline/outcome.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/pipeline/outputs.h"

namespace weir {
namespace {

size_t hash_treatment(const Treatment& treatment) {
  size_t hash = std::hash<std::string>()(treatment.target) + static_cast<size_t>(treatment.verdict);
  for (const ActionSpec& action : treatment.actions) {
    hash = hash * 31 + std::hash<Bytes>()(action.argument) + std::hash<const void*>()(action.type);
  }
  return hash;
}

}  // namespace

Outcome::Outcome(const Treatment& from, const ActionContext& context, StageKey jump_to)
    : jump(jump_to), treatment(from) {
  switch (from.verdict) {
    case Treatment::Kind::Drop:
      break;
    case Treatment::Kind::Pass:
      verdict = Verdict::Pass;
      break;
    case Treatment::Kind::Tx:
      verdict = Verdict::Tx;
      break;
    case Treatment::Kind::Forward:
    case Treatment::Kind::ForwardToOne:
      verdict = Verdict::Forward;
      break;
    case Treatment::Kind::Next:
    case Treatment::Kind::Goto:
      is_final = false;
      break;
    default:
      throw InputError("the verdict is of an unknown kind");
  }
  if (from.listed_actions().size() > kMaxActions)
    throw InputError(fmt::format("a rule may have at most {} actions", kMaxActions));
  for (const ActionSpec& action : from.actions) {
    const ActionType::Effect effect = action.type->effect();
    needs_connections = needs_connections || action.type->needs_connections();
    if (effect == ActionType::Effect::GoesOn) {
      if (go_on != 0) throw InputError("a rule may have only one go_on action");
      go_on = action.type->go_on_place(action.argument);
    } else if (effect != ActionType::Effect::Marks) {
      add_step(action.type->create(action.argument, context), effect);
    }
    if (const uint32_t rate = action.type->sample_rate(action.argument); rate != 0) {
      if (sample_rate != 0) throw InputError("a rule may have only one sample action");
      sample_rate = rate;
    }
  }
  if (from.forwards()) add_ways_out(context.ports);
  if (go_on != 0) require_fit_to_go_on();
  is_plain = is_final && actions.empty();
  if (!is_final || verdict == Verdict::Drop || actions.size() != 1) return;
  for (const ActionSpec& action : from.actions) {
    if (!action.type->joins()) continue;
    group = action.type;
    only_action = actions.front().action.get();
  }
}

void Outcome::add_step(std::unique_ptr<Action> action, ActionType::Effect effect) {
  using Effect = ActionType::Effect;
  if (!actions.empty() && actions.back().effect == Effect::Wraps) {
    actions.back().then_parse = true;
    leaves_key_stale = false;
  }
  actions.push_back({std::move(action), effect, effect == Effect::Unwraps});
  meters = meters || effect == Effect::Meters;
  unwraps = unwraps || effect == Effect::Unwraps;
  if (effect == Effect::Meters || effect == Effect::Directs || effect == Effect::Rejects) return;
  rewrites = true;
  leaves_key_stale = effect != Effect::Unwraps;
}

// Later rules read the key as it was, and may still drop the packet.
void Outcome::require_fit_to_go_on() const {
  using Effect = ActionType::Effect;
  const bool actions_fit = std::ranges::all_of(actions, [](const Step& step) {
    return step.effect == Effect::Meters || step.effect == Effect::Rewrites;
  });
  if (!actions_fit || (is_final && verdict == Verdict::Drop)) {
    throw InputError(
        "beside go_on, a rule may only police, sample and rewrite, and cannot drop or send to several ports");
  }
}

void Outcome::add_ways_out(std::span<const std::string> ports) {
  std::vector<PortIndex> ways = find_ports(ports, treatment.target);
  port = ways.front();
  if (ways.size() == 1) return;
  const bool to_all = treatment.verdict == Treatment::Kind::Forward;
  add_step(to_all ? make_further_ways_out({ways.begin() + 1, ways.end()}) : make_port_choice(std::move(ways)),
           ActionType::Effect::Directs);
}

Outcome* OutcomePool::acquire(const Treatment& treatment, const ActionContext& context, StageKey jump) {
  const size_t hash = hash_treatment(treatment);
  const auto [begin, end] = outcomes_.equal_range(hash);
  auto found = std::find_if(begin, end, [&](const auto& held) {
    return held.second->jump == jump && held.second->treatment == treatment;
  });
  if (found == end) {
    auto made = std::make_unique<Outcome>(treatment, context, jump);
    size_t& alike = users_by_sample_rate_[made->sample_rate];
    found = outcomes_.emplace(hash, std::move(made));
    ++alike;
  }
  ++found->second->users;
  return found->second.get();
}

Outcome* OutcomePool::acquire_own(const Outcome& like, const ActionContext& context) {
  auto made = std::make_unique<Outcome>(like.treatment, context, like.jump);
  Outcome* const outcome = made.get();
  outcome->excess = std::make_unique<Outcome::Excess[]>(context.workers);
  outcome->users = 1;
  size_t& alike = users_by_sample_rate_[outcome->sample_rate];
  own_.emplace(outcome, std::move(made));
  ++alike;
  return outcome;
}

uint32_t OutcomePool::highest_sample_rate() const {
  for (const auto& [rate, users] : users_by_sample_rate_) {
    if (rate != 0 && users != 0) return rate;
  }
  return 0;
}

void OutcomePool::release(Outcome* outcome) noexcept {
  if (--outcome->users != 0) return;
  const auto alike = users_by_sample_rate_.find(outcome->sample_rate);
  if (--alike->second == 0) users_by_sample_rate_.erase(alike);
  if (outcome->excess) {
    own_.erase(outcome);
    return;
  }
  const auto [begin, end] = outcomes_.equal_range(hash_treatment(outcome->treatment));
  outcomes_.erase(std::find_if(begin, end, [&](const auto& held) { return held.second.get() == outcome; }));
}

}  // namespace weir
