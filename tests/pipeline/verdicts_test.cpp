#include "tests/pipeline/policy_rig.h"
#include "weir/modules/fragments/settings.h"

namespace weir::test {
namespace {

using Verdicts = PolicyRig;

TEST_F(Verdicts, EachFinalVerdictIsGivenAndCounted) {
  apply(ChangeList()
            .add("one", "d", 1, kDrop)
            .add("one", "p", 2, kPass)
            .add("two", "t", 3, {Kind::Tx})
            .add("three", "f", 4, {Kind::Forward, "lan"}));
  EXPECT_EQ(send(1), "drop");
  EXPECT_EQ(send(2), "pass");
  EXPECT_EQ(send(3, 0), "tx wan");
  EXPECT_EQ(send(3, 1, 0, 1), "tx lan");
  EXPECT_EQ(send(4), "forward lan");
  EXPECT_EQ(send(5), "pass");

  const auto frames = [&](uint64_t count) { return Traffic{count, count * sent_.frame.size()}; };
  const PolicyTotals totals = policy_.totals();
  EXPECT_EQ(totals.received, frames(6));
  EXPECT_EQ(totals.verdicts, (std::array{frames(1), frames(2), frames(2), frames(1), frames(0)}));
  EXPECT_EQ(totals.unmatched, frames(1));
  EXPECT_EQ(policy_.find_rule(1, "t")->traffic, frames(2));
  EXPECT_EQ(policy_.stage_traffic(0), frames(6));
  EXPECT_EQ(policy_.stage_traffic(1), frames(4));
  EXPECT_EQ(policy_.stage_traffic(2), frames(2));
}

TEST_F(Verdicts, TheLowestPriorityWinsAndThenTheEarlierRule) {
  apply(ChangeList()
            .add("one", "late", 1, kPass, 9)
            .add("one", "first", 1, kDrop, 5)
            .add("one", "second", 1, kPass, 5));
  EXPECT_EQ(send(1), "drop");
  EXPECT_EQ(hits("one", "first"), 1U);
  EXPECT_EQ(hits("one", "second") + hits("one", "late"), 0U);
  EXPECT_EQ(names("one"), (std::vector<std::string>{"first", "second", "late"}));
}

TEST_F(Verdicts, NextGoesOnAndGotoSkips) {
  apply(ChangeList()
            .add("one", "n", 1, kNext)
            .add("one", "g", 2, {Kind::Goto, "three"})
            .add("two", "d1", 1, kDrop)
            .add("two", "d2", 2, kDrop)
            .add("three", "n", 2, kNext));
  EXPECT_EQ(send(1), "drop");
  EXPECT_EQ(send(2), "pass");
  EXPECT_EQ(hits("one", "n") + hits("one", "g") + hits("three", "n"), 3U);
  EXPECT_EQ(policy_.totals().unmatched.packets, 1U);
}

TEST_F(Verdicts, TheSeventeenthJumpAborts) {
  apply(ChangeList().add("two", "loop", 1, {Kind::Goto, "one"}));
  for (unsigned round = 1; round <= 2; ++round) {
    EXPECT_EQ(send(1), "aborted");
    EXPECT_EQ(hits("two", "loop"), round * (kMaxJumps + 1));
  }
  EXPECT_EQ(policy_.totals().verdicts[static_cast<unsigned>(Verdict::Drop)].packets, 0U);
}

TEST_F(Verdicts, ALaterStageSeesWhatAnActionDid) {
  Bytes swapped;
  append_term(swapped, {Field::SrcMac, Term::Form::Exact, false, EthernetHeader().dst});
  apply(ChangeList()
            .add("one", "swap", 1, {Kind::Next, "", {{find_action_type("swap_mac")}}})
            .put(Change::Kind::Add, "two", "swapped", swapped, {Kind::Tx}));
  EXPECT_EQ(send(2), "pass");
  EXPECT_EQ(send(1), "tx wan");
  EXPECT_EQ(sent_.frame,
            ethernet(ipv4(udp(1, 1)), {.dst = EthernetHeader().src, .src = EthernetHeader().dst}));
}

TEST_F(Verdicts, SwappingMacsTouchesNothingBehindThem) {
  apply(ChangeList().put(Change::Kind::Add, "one", "all", {},
                         {Kind::Tx, "", {{find_action_type("swap_mac")}}}));
  for (const uint32_t length : {14, 15, 16, 17}) {
    std::vector<uint8_t> frame = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0x88, 0xb5, 15, 16, 17};
    std::vector<uint8_t> expected = {7, 8, 9, 10, 11, 12, 1, 2, 3, 4, 5, 6, 0x88, 0xb5, 15, 16, 17};
    frame = std::vector(frame.begin(), frame.begin() + length);  // so that ASan sees where it ends
    expected.resize(length);
    const auto burst = std::make_unique<Burst>();
    burst->size = 1;
    burst->set_frame(0, frame.data(), length, length);
    Worker(policy_, 0).process(*burst);
    EXPECT_EQ(frame, expected);
  }
}

TEST_F(Verdicts, AStageSeesOnlyItsPortsAndQueues) {
  Layout layout = flower_layout({"one"});
  layout.stages[0].ports = {"lan"};
  layout.stages[0].queues = {3};
  lay_out(layout);
  apply(ChangeList().add("one", "d", 1, kDrop));
  EXPECT_EQ(send(1, 1, 3), "drop");
  EXPECT_EQ(send(1, 0, 3), "pass");
  EXPECT_EQ(send(1, 1, 2), "pass");
  EXPECT_EQ(policy_.stage_traffic(0).packets, 1U);
}

TEST_F(Verdicts, MalformedFramesTakeTheirOwnVerdictAndMeetNoRule) {
  apply(ChangeList().put(Change::Kind::Add, "one", "all", "", kPass));
  const Bytes cut = ethernet(ipv4(udp(1, 1))).substr(0, 20);
  EXPECT_EQ(send_frame(cut), "drop");
  Layout layout = policy_.layout();
  layout.malformed = {Kind::Forward, "lan"};
  lay_out(layout);
  EXPECT_EQ(send_frame(cut), "forward lan");
  EXPECT_EQ(hits("one", "all"), 0U);
  EXPECT_EQ(policy_.totals().malformed[static_cast<unsigned>(Malformed::ShortIp)], (Traffic{2, 40}));
}

// Whole bursts through random chains with jumps, against one packet at a time.
TEST_F(Verdicts, RandomChainsAgreeWithAPacketByPacketModel) {
  Layout layout = policy_.layout();
  layout.settings.edit<fragments::Settings>().follow = false;
  lay_out(layout);
  FlowerModel model(11);
  const char* const stages[] = {"one", "two", "three"};
  const Treatment treatments[] = {
      kDrop, kPass, {Kind::Tx}, kNext, kNext, {Kind::Goto, "one"}, {Kind::Goto, "three"}};
  struct Rule {
    ModelMatch match;
    const Treatment* treatment;
    uint64_t hits = 0;
  };
  std::vector<Rule> rules[3];
  ChangeList list;
  for (size_t i = 0; i < 150; ++i) {
    ModelMatch match;
    while (match.terms.size() < 3) match = model.match_around(model.packet(), 25);
    const Rule& rule = rules[i % 3].emplace_back(Rule{match, &treatments[model.below(7)]});
    list.put(Change::Kind::Add, stages[i % 3], std::to_string(i / 3), rule.match.encoded, *rule.treatment);
  }
  apply(list);

  const auto model_verdict = [&](const ModelPacket& packet) {
    for (size_t stage = 0, jumps = 0; stage < 3;) {
      const auto rule = std::find_if(rules[stage].begin(), rules[stage].end(),
                                     [&](const Rule& each) { return each.match.matches(packet); });
      if (rule == rules[stage++].end()) continue;
      ++rule->hits;
      const Kind kind = rule->treatment->verdict;
      if (kind == Kind::Next) continue;
      if (kind != Kind::Goto)
        return kind == Kind::Drop ? Verdict::Drop : kind == Kind::Tx ? Verdict::Tx : Verdict::Pass;
      if (++jumps > kMaxJumps) return Verdict::Aborted;
      stage = rule->treatment->target == "one" ? 0 : 2;
    }
    return Verdict::Pass;
  };
  Worker worker(policy_, 0);
  for (int round = 0; round < 60; ++round) {
    std::vector<ModelPacket> packets(1 + model.below(kMaxBurst));
    for (ModelPacket& packet : packets) packet = model.packet(round % 2);
    const auto burst = burst_of(packets);
    worker.process(*burst);
    for (size_t i = 0; i < packets.size(); ++i) ASSERT_EQ(burst->verdict[i], model_verdict(packets[i]));
  }
  for (size_t i = 0; i < 150; ++i)
    EXPECT_EQ(hits(stages[i % 3], std::to_string(i / 3)), rules[i % 3][i / 3].hits);
  for (const Verdict verdict : {Verdict::Drop, Verdict::Pass, Verdict::Tx, Verdict::Aborted}) {
    EXPECT_GT(policy_.totals().verdicts[static_cast<unsigned>(verdict)].packets, 0U);
  }
}

}  // namespace
}  // namespace weir::test
