#include <gmock/gmock.h>

#include "tests/pipeline/policy_rig.h"

namespace weir::test {
namespace {

using Transactions = PolicyRig;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(Transactions, EveryBadChangeIsListedAndNothingIsApplied) {
  apply(ChangeList().add("one", "kept", 1, kDrop));
  const Version before = policy_.version();
  ChangeList list;
  list.del("one", "kept").add("two", "fine", 2, kDrop).add("two", "fine", 3, kDrop).del("one", "kept");
  list.add("twoo", "x", 4, kDrop)
      .add("one", "x", 4, {Kind::Forward, "wam"})
      .add("one", "x", 4, {Kind::Goto, "none"});
  list.add("one", "a\nb", 4, kDrop)
      .put(Change::Kind::Add, "one", "x", "\x08", kDrop)
      .add("one", "x", 4, kDrop, kMaxPriority + 1);
  list.put(Change::Kind::Replace, "one", "absent", "", kDrop);

  const char* const causes[] = {"already has a rule 'fine'",
                                "has no rule 'kept'",
                                "did you mean 'two'",
                                "did you mean 'wan'",
                                "no stage 'none'",
                                "control characters",
                                "cut off",
                                "priority",
                                "has no rule 'absent'"};
  const std::vector<ChangeError> errors = policy_.commit({.changes = list.changes});
  ASSERT_EQ(errors.size(), std::size(causes));
  for (size_t i = 0; i < errors.size(); ++i) {
    EXPECT_EQ(errors[i].index, i + 2);
    EXPECT_THAT(errors[i].message, HasSubstr(causes[i]));
  }
  EXPECT_EQ(policy_.version(), before);
  EXPECT_THAT(names("one"), ElementsAre("kept"));
  EXPECT_THAT(names("two"), ElementsAre());
  EXPECT_EQ(send(1), "drop");
  EXPECT_EQ(send(2), "pass");
}

TEST_F(Transactions, ADryRunChangesNothing) {
  const Layout layout = flower_layout({"new"});
  EXPECT_TRUE(policy_.commit({&layout, ChangeList().add("new", "d", 1, kDrop).changes, true}).empty());
  EXPECT_EQ(policy_.layout().stages.size(), 3U);
  EXPECT_EQ(send(1), "pass");
}

TEST_F(Transactions, EachChangeSeesThoseBeforeIt) {
  apply(ChangeList().add("one", "a", 1, kDrop).add("one", "b", 2, kDrop).add("one", "c", 3, kDrop));
  ChangeList list;
  list.del("one", "a").add("one", "a", 4, kDrop).add("one", "brief", 5, kDrop).del("one", "brief");
  list.put(Change::Kind::Put, "one", "b", port_match(2, 2), kDrop)
      .del("one", "b")
      .del("one", "b", Change::Kind::DeleteIfExists);
  list.put(Change::Kind::Put, "one", "a", port_match(4, 4), kDrop, 1);
  apply(list);
  EXPECT_THAT(names("one"), ElementsAre("a", "c"));
  for (const uint16_t port : {1, 2, 3, 4, 5})
    EXPECT_EQ(send(port), port == 3 || port == 4 ? "drop" : "pass") << port;
}

TEST_F(Transactions, AMovedRuleKeepsItsCountersAndAChangedOneKeepsItsPlace) {
  apply(ChangeList().add("one", "a", 1, kDrop).add("one", "b", 1, kPass));
  EXPECT_EQ(send(1), "drop");
  apply(ChangeList().put(Change::Kind::Replace, "one", "a", port_match(1, 1), kDrop, 2000));
  EXPECT_EQ(send(1), "pass");
  EXPECT_EQ(hits("one", "a"), 1U);
  apply(ChangeList().put(Change::Kind::Replace, "one", "a", port_match(1, 1), {Kind::Tx}));
  EXPECT_EQ(hits("one", "a"), 0U);
  EXPECT_EQ(send(1), "tx wan");
}

TEST_F(Transactions, ARuleThatTakesAFreedIdStartsFromZero) {
  for (int round = 0; round < 5; ++round) {
    apply(ChangeList().add("one", "r", 1, kDrop));
    EXPECT_EQ(hits("one", "r"), 0U);
    send(1, 0, 0, round % 2);
    apply(ChangeList().del("one", "r"));
  }
}

TEST_F(Transactions, StagesKeepTheirRulesAndJumpsWhenTheLayoutChanges) {
  apply(ChangeList()
            .add("one", "jump", 1, {Kind::Goto, "three"})
            .add("two", "d", 1, kDrop)
            .add("three", "t", 1, {Kind::Tx}));
  EXPECT_EQ(send(1), "tx wan");
  lay_out(flower_layout({"zero", "one", "three", "two"}));
  EXPECT_EQ(send(1), "tx wan");
  EXPECT_EQ(hits("three", "t"), 2U);

  const Layout without = flower_layout({"one", "two"});
  EXPECT_THROW((void)policy_.commit({.layout = &without}), InputError);
  EXPECT_EQ(send(1), "tx wan");
  EXPECT_TRUE(policy_.commit({&without, ChangeList().del("one", "jump").changes}).empty());
  EXPECT_EQ(send(1), "drop");
  lay_out(flower_layout({"one", "two", "three"}));
  EXPECT_THAT(names("three"), ElementsAre());
}

class FewSequences : public PolicyRig {
 protected:
  FewSequences() : PolicyRig({.ports = kModelPorts, .runtime_sequences = 16}) {}
};

TEST_F(FewSequences, RunTimeRulesAreRenumberedInTheSameOrder) {
  apply(ChangeList().add("one", "z", 1, kDrop));
  send(1);
  for (int i = 0; i < 100; ++i) {
    apply(ChangeList().del("one", "y", Change::Kind::DeleteIfExists).add("one", "y", 1, kPass));
    policy_.maintain();
    EXPECT_LT(policy_.find_rule(0, "y")->spec.sequence, kFirstRuntimeSequence + 16);
  }
  EXPECT_THAT(names("one"), ElementsAre("z", "y"));
  EXPECT_EQ(send(1), "drop");
  EXPECT_EQ(hits("one", "z"), 2U);
}

}  // namespace
}  // namespace weir::test
