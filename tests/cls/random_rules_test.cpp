// The engine against a linear search, on random rules over every field.
#include <gtest/gtest.h>

#include <deque>
#include <thread>

#include "tests/cls/engine_rig.h"
#include "tests/support/flower_model.h"
#include "weir/packet/parser.h"

namespace weir::test {
namespace {

class RandomRules : public testing::TestWithParam<int> {
 protected:
  RandomRules() {
    for (unsigned i = 0; i < 6 * kMaxBurst; ++i) packets_.push_back(model_.packet(i / kMaxBurst % 2));
    for (size_t first = 0; first < packets_.size(); first += kMaxBurst) {
      bursts_.push_back(burst_of(std::span(packets_).subspan(first, kMaxBurst)));
      Malformed causes[kMaxBurst];
      EXPECT_EQ(parse_burst(*bursts_.back(), ~PacketMask{0}, kAllWords, causes), 0U);
    }
  }

  void add_rule(const ModelMatch& match) {
    // Narrow rules mostly come first, or a few wide ones would win every packet.
    const Order rank = 64 - std::min<size_t>(match.terms.size(), 8) * 4 - model_.below(16);
    const Order order = rank << 50 | model_.below(1 << 20) << 24 | rig_.id_limit();
    live_[order] = {rig_.add(match.encoded, order), match};
  }
  void add_rules(size_t count) {
    for (size_t i = 0; i < count; ++i) {
      add_rule(model_.match_around(
          model_.chance(50) ? model_.packet() : packets_[model_.below(packets_.size())], 60));
    }
  }
  void add_keyed_rules(size_t count, bool astray = false) {
    for (size_t i = 0; i < count; ++i)
      add_rule(model_.keyed_match(packets_[model_.below(packets_.size())], astray));
  }
  void remove_rules(size_t count) {
    for (size_t i = 0; i < count && !live_.empty(); ++i) {
      const auto victim = std::next(live_.begin(), static_cast<long>(model_.below(live_.size())));
      rig_.remove(victim->second.first);
      live_.erase(victim);
    }
  }

  std::vector<RuleId> right_answers() const {
    std::vector<std::pair<RuleId, const ModelMatch*>> in_order;
    for (const auto& [order, rule] : live_) in_order.emplace_back(rule.first, &rule.second);
    std::vector<RuleId> answers(packets_.size(), kNoRule);
    for (size_t i = 0; i < packets_.size(); ++i) {
      const auto winner = std::find_if(in_order.begin(), in_order.end(),
                                       [&](const auto& rule) { return rule.second->matches(packets_[i]); });
      if (winner != in_order.end()) answers[i] = winner->first;
    }
    return answers;
  }

  void expect_answers(const engine::View& view, const std::vector<RuleId>& answers) {
    for (const Simd simd : EngineRig::every_simd()) {
      for (size_t burst = 0; burst < bursts_.size(); ++burst) {
        const PacketMask asked =
            burst % 2 == 0 ? ~PacketMask{0} : model_.below(~uint64_t{0}) >> model_.below(64);
        const std::vector<RuleId> winners = rig_.lookup(view, simd, bursts_[burst]->key, asked);
        for (const unsigned i : Bits(asked)) {
          ASSERT_EQ(winners[i], answers[burst * kMaxBurst + i])
              << "SIMD " << int(simd) << ", version " << view.version;
        }
      }
    }
  }

  FlowerModel model_{static_cast<uint64_t>(GetParam())};
  std::vector<ModelPacket> packets_;
  std::vector<std::unique_ptr<Burst>> bursts_;
  EngineRig rig_{kModelPorts};
  std::map<Order, std::pair<RuleId, ModelMatch>> live_;
};

TEST_P(RandomRules, AFreshBuildAgreesWithALinearSearch) {
  add_rules(size_t{4} << 2 * GetParam());
  const std::vector<RuleId> answers = right_answers();
  EXPECT_GT(std::set(answers.begin(), answers.end()).size(), std::min<size_t>(live_.size() / 8, 50));
  expect_answers(rig_.publish(), answers);
}

// Most rules fit a table of exact addresses. The others overlap them, and so tie with them or beat them.
TEST_P(RandomRules, TablesVectorsAndLooseRulesTogetherAgreeWithALinearSearch) {
  add_keyed_rules(3000, true);
  add_keyed_rules(100);
  add_rules(200);
  rig_.publish();
  ModelMatch plain{{{.field = Field::IpTtl, .first = 64}}};
  append_term(plain.encoded, plain.terms[0]);
  add_rule(plain);
  const engine::View view = rig_.publish();
  EXPECT_FALSE(view.tables.empty());
  EXPECT_FALSE(view.remainder->vectors().empty());
  EXPECT_FALSE(view.remainder->scan_rows().empty());
  expect_answers(view, right_answers());
}

TEST_P(RandomRules, EveryVersionInUseStaysRightThroughUpdatesAndAborts) {
  std::deque<std::pair<engine::View, std::vector<RuleId>>> held;
  // With odd seeds there is a hash table, whose rules the answers need not go through.
  for (Order order = 0; order < (GetParam() % 2 == 1 ? 3000U : 0U); ++order)
    rig_.add(model_.keyed_match(packets_[order % packets_.size()], true).encoded, order);
  add_rules(30);
  for (int round = 0; round < 40; ++round) {
    held.emplace_back(rig_.publish(), right_answers());
    while (held.size() > 1 + model_.below(5)) held.pop_front();
    rig_.reclaim(held.front().first.version, rig_.version());
    rig_.maintain(rig_);
    if (model_.chance(30)) {
      const auto before = live_;
      remove_rules(10);
      add_rules(5);
      add_keyed_rules(5);
      rig_.prepare_and_abort();
      live_ = before;
    }
    for (const auto& [view, answers] : held) ASSERT_NO_FATAL_FAILURE(expect_answers(view, answers));
    remove_rules(model_.below(round < 30 ? 8 : 60));
    add_rules(model_.below(round < 30 ? 15 : 4));
    add_keyed_rules(model_.below(round < 30 ? 10 : 2));
    EXPECT_TRUE(GetParam() % 2 == 0 || !held.back().first.tables.empty());
  }
}

TEST_P(RandomRules, RulesThatNoKeyTellsApartKeepTheirOrder) {
  const ModelMatch same = model_.match_around(packets_[0], 0);
  for (int i = 0; i < 100; ++i) add_rule(same);
  std::pair previous(rig_.publish(), right_answers());
  for (int round = 0; !live_.empty(); ++round) {
    // Taking the winner away each time brings every rule to light.
    rig_.remove(live_.begin()->second.first);
    live_.erase(live_.begin());
    remove_rules(model_.below(8));
    for (uint64_t i = round < 20 ? model_.below(12) : 0; i > 0; --i) add_rule(same);
    std::pair current(rig_.publish(), right_answers());
    ASSERT_NO_FATAL_FAILURE(expect_answers(previous.first, previous.second));
    ASSERT_NO_FATAL_FAILURE(expect_answers(current.first, current.second));
    rig_.reclaim(rig_.version(), rig_.version());
    previous = std::move(current);
  }
}

TEST_P(RandomRules, ABackgroundPlanTakesOverWithTheUpdatesMadeMeanwhile) {
  add_rules(8);
  std::shared_ptr<const ZeroedBlock> arena = rig_.publish().arena;
  while (live_.size() < 300) {
    add_rules(8);
    rig_.publish();
  }
  Stage::Upkeep upkeep = Stage::Upkeep::Idle;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(120);
  while ((upkeep = rig_.maintain(rig_)) != Stage::Upkeep::Publishable) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    remove_rules(1);
    add_rules(1);
    arena = rig_.publish().arena;
    if (upkeep != Stage::Upkeep::Working) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  remove_rules(5);
  add_rules(5);
  const engine::View view = rig_.publish();
  EXPECT_NE(view.arena, arena);
  expect_answers(view, right_answers());
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomRules, testing::Range(1, 5));

}  // namespace
}  // namespace weir::test
