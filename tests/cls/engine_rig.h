#pragma once

#include <gtest/gtest.h>

#include <map>
#include <thread>

#include "weir/cls/engine/engine_stage.h"
#include "weir/cls/engine/steps.h"
#include "weir/cls/flower/lowering.h"

namespace weir::test {

// Flower rules in the engine, with its Views in the open so that a test can keep old ones and choose the
// SIMD.
class EngineRig final : public engine::EngineStage, public StageRules {
 public:
  explicit EngineRig(std::span<const std::string> ports = {}) : lowering_(ports) {}

  // Ids are never used twice.
  RuleId add(const Bytes& match, Order order) {
    rules_.push_back({match, order, lowering_.admit(id_limit(), match), true});
    added_.push_back(id_limit() - 1);
    ++size_;
    return added_.back();
  }
  void remove(RuleId id) {
    rules_[id].live = false;
    removed_.push_back(id);
    --size_;
  }

  engine::View publish() {
    engine::View view = prepare_pending();
    commit();
    ++version_;
    added_.clear();
    removed_.clear();
    return view;
  }
  void prepare_and_abort() {
    prepare_pending();
    abort();
    for (const RuleId id : added_) rules_[id].live = false, --size_;
    for (const RuleId id : removed_) rules_[id].live = true, ++size_;
    added_.clear();
    removed_.clear();
  }
  // Returns the next plan's view, or `view` if the stage sees no need for one.
  engine::View converge(engine::View view) {
    using Clock = std::chrono::steady_clock;
    for (auto busy = Clock::now(); Clock::now() - busy < std::chrono::milliseconds(2500);) {
      const Upkeep upkeep = maintain(*this);
      if (upkeep == Upkeep::Publishable) return publish();
      if (upkeep != Upkeep::Idle) busy = Clock::now();
      if (upkeep != Upkeep::Working) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    return view;
  }
  Version version() const { return version_; }

  // It also fails the test if a packet takes more steps than the view's bound.
  std::vector<RuleId> lookup(engine::View view, Simd simd, const KeyColumns& keys, PacketMask packets) const {
    struct Checker final : engine::Verifier {
      Checker(const EngineRig& owner, const KeyColumns& columns) : rig(owner), keys(columns) {}
      bool holds(RuleId rule, unsigned packet) noexcept override {
        ++calls[packet];
        return flower::passes(rig.rules_[rule].checks, keys, packet);
      }
      const EngineRig& rig;
      const KeyColumns& keys;
      std::array<size_t, kMaxBurst> calls{};
    } checker(*this, keys);
    std::vector<RuleId> winners(kMaxBurst);
    view.simd = simd;
    std::vector<size_t> steps(kMaxBurst);
    view.lookup({keys, packets, checker, winners.data(), steps.data()});
    EXPECT_LE(std::ranges::max(steps), view.bound.total());
    // The verifier's own count is a witness that the lookup counts its checks.
    for (const unsigned packet : Bits(packets))
      EXPECT_GE(steps[packet], checker.calls[packet] * engine::steps::kCheck);
    return winners;
  }

  static std::vector<Simd> every_simd() {
    std::vector<Simd> levels = {Simd::Scalar, Simd::Avx2, Simd::Avx512};
    levels.resize(static_cast<size_t>(best_simd()) + 1);
    return levels;
  }

  size_t size() const override { return size_; }
  RuleId id_limit() const override { return static_cast<RuleId>(rules_.size()); }
  std::optional<StageRule> by_id(RuleId id) const override {
    return rules_[id].live ? std::optional(stage_rule(id)) : std::nullopt;
  }

 private:
  struct Rule {
    Bytes match;
    Order order;
    flower::Checks checks;
    bool live;
  };

  StageRule stage_rule(RuleId id) const { return {id, rules_[id].order, rules_[id].match}; }
  engine::View prepare_pending() {
    std::vector<StageRule> lists[2];
    for (const RuleId id : removed_) lists[0].push_back(stage_rule(id));
    for (const RuleId id : added_) lists[1].push_back(stage_rule(id));
    return prepare_view({version_ + 1, lists[0], lists[1], *this});
  }

  void admit(RuleId /*id*/, ByteView /*match*/) override {}
  std::unique_ptr<Classifier> prepare(const StageUpdate& /*update*/) override { return nullptr; }
  void patterns(const StageRule& rule, engine::PatternSink& sink) const override {
    lowering_.patterns(rule.match, sink);
  }
  std::vector<engine::Product> products(const StageRule& rule) const override {
    return lowering_.products(rule.match);
  }

  mutable flower::Lowering lowering_;
  std::vector<Rule> rules_;
  std::vector<RuleId> added_;
  std::vector<RuleId> removed_;
  size_t size_ = 0;
  Version version_ = 0;
};

}  // namespace weir::test
