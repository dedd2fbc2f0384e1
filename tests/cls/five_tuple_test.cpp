// The engine against a linear search, on large five-tuple rule sets.
#include <gtest/gtest.h>

#include <random>

#include "bench/workload.h"
#include "tests/cls/engine_rig.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

void expect_first_matches(const EngineRig& rig, const engine::View& view, const bench::RuleSet& set,
                          size_t bursts) {
  const std::vector<bench::Header> trace = bench::make_trace(set.rules, bursts * kMaxBurst, 7);
  for (size_t first = 0; first < trace.size(); first += kMaxBurst) {
    KeyColumns keys{};
    std::vector<RuleId> answers;
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      bench::Header header = trace[first + i];
      if (i % 8 == 0) header.dst = trace[first + i + 1].dst;  // often a miss
      keys.word[kWordTag][i] = header.protocol | tag::kIp | tag::kPorts;
      keys.word[kWordPorts][i] = header.src_port << 16 | header.dst_port;
      keys.word[kWordSrc0][i] = header.src;
      keys.word[kWordDst0][i] = header.dst;
      const size_t winner = bench::linear_search(set.rules, header);
      answers.push_back(winner == set.rules.size() ? kNoRule : static_cast<RuleId>(winner));
    }
    for (const Simd simd : EngineRig::every_simd()) {
      ASSERT_EQ(rig.lookup(view, simd, keys, ~PacketMask{0}), answers) << set.name;
    }
  }
}

engine::View install_set(EngineRig& rig, const bench::RuleSet& set, size_t per_commit) {
  engine::View view;
  for (size_t i = 0; i < set.rules.size(); ++i) {
    rig.add(bench::five_tuple_match(set.rules[i], false), i);
    if ((i + 1) % per_commit != 0 && i + 1 != set.rules.size()) continue;
    view = rig.publish();
    rig.reclaim(rig.version(), rig.version());
  }
  return view;
}

TEST(FiveTuples, GeneratedSetsAgreeWhetherBuiltAtOnceOrGrownFromOneRule) {
  for (const auto style :
       {bench::RuleStyle::AccessList, bench::RuleStyle::Firewall, bench::RuleStyle::Mixed}) {
    const bench::RuleSet set = bench::generate_rule_set(style, 5000, 3);
    for (const size_t per_commit : {size_t{1}, set.rules.size()}) {
      EngineRig rig;
      expect_first_matches(rig, install_set(rig, set, per_commit), set, 32);
    }
  }
}

// These mostly have a leaf each, which the vector kernels test eight packets at a time.
TEST(FiveTuples, ExactRulesRefuseAPacketThatDiffersInAnyOneField) {
  const bench::RuleSet set = bench::exact_rule_set(1000);
  EngineRig rig;
  const engine::View view = install_set(rig, set, set.rules.size());
  ASSERT_FALSE(view.tables.empty());
  std::mt19937 random(1);
  for (unsigned burst = 0; burst < 200; ++burst) {
    KeyColumns keys{};
    std::vector<RuleId> answers;
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      const RuleId id = random() % set.rules.size();
      const ClassBenchRule& rule = set.rules[id];
      keys.word[kWordTag][i] = rule.protocol | tag::kIp | tag::kPorts;
      keys.word[kWordPorts][i] = rule.src_port_low << 16 | rule.dst_port_low;
      keys.word[kWordSrc0][i] = rule.src;
      keys.word[kWordDst0][i] = rule.dst;
      const unsigned word = random() % 10;
      if (word <= kWordDst0) keys.word[word][i] ^= 1U << random() % (word == kWordTag ? 8 : 32);
      answers.push_back(word <= kWordDst0 ? kNoRule : id);
    }
    for (const Simd simd : EngineRig::every_simd())
      ASSERT_EQ(rig.lookup(view, simd, keys, ~PacketMask{0}), answers);
  }
}

TEST(FiveTuples, ASetThatCameInBackwardsSettlesOnWhatAFreshBuildCosts) {
  const bench::RuleSet set = bench::generate_rule_set(bench::RuleStyle::Mixed, 6000, 3);
  EngineRig fresh;
  const size_t fresh_steps = install_set(fresh, set, set.rules.size()).bound.total();
  EngineRig grown;
  engine::View view;
  for (size_t i = set.rules.size(); i-- > 0;) {
    grown.add(bench::five_tuple_match(set.rules[i], false), i);
    if (i % 10 == 0) view = grown.publish();
  }
  EXPECT_GT(view.bound.total(), fresh_steps * 3 / 2);
  // Secret hashes differ, and may tip a plan by one table.
  EXPECT_LE(grown.converge(view).bound.total(), fresh_steps * 6 / 5 + engine::steps::kMostInTable);
}

class ClassBenchSets : public testing::TestWithParam<const char*> {};

TEST_P(ClassBenchSets, AgreeWithALinearSearch) {
  WEIR_NEEDS_SHARED("classbench");
  size_t sets = 0;
  for (const auto& file : std::filesystem::directory_iterator(shared_path("classbench"))) {
    if (file.path().filename().string().find(GetParam()) == std::string::npos) continue;
    const bench::RuleSet set = bench::load_whole_rule_set(file.path());
    EngineRig rig;
    expect_first_matches(rig, install_set(rig, set, set.rules.size()), set,
                         set.rules.size() > 20000 ? 8 : 32);
    ++sets;
  }
  EXPECT_GT(sets, 0U);
}

INSTANTIATE_TEST_SUITE_P(Sizes, ClassBenchSets, testing::Values("_1k.", "_10k.", "_100k."));

}  // namespace
}  // namespace weir::test
