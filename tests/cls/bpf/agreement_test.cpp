// The engine's patterns and the JIT, each against libpcap's interpreter.
#include <set>

#include "tests/cls/bpf/stage_rig.h"
#include "tests/support/paths.h"
#include "weir/cls/bpf/classic_runner.h"
#include "weir/cls/bpf/lowering.h"

namespace weir::test {
namespace {

using bpf::ClassicProgram;
using bpf::ClassicRunner;

// Returns how many of the frames match.
size_t expect_agreement(const std::string& name, const Bytes& match, const ClassicProgram& program,
                        const Frames& frames) {
  const std::vector<StageRig::Finding> findings = StageRig(match).classify(frames);
  const ClassicRunner runner(program);
  size_t matches = 0;
  for (size_t i = 0; i < frames.size(); ++i) {
    const Frame& frame = frames[i];
    const bool wanted = libpcap_accepts(program, frame);
    const bool by_stage = findings[i].rule == 0 && !findings[i].verdict;
    const bool by_runner =
        runner.run(frame.bytes.data(), frame.bytes.size(), frame.wire_length) == ClassicRunner::Result::Match;
    if (by_stage != wanted || by_runner != wanted) {
      ADD_FAILURE() << name << "\nlibpcap " << wanted << ", stage " << by_stage << ", runner " << by_runner
                    << " on " << frame.hex();
      break;
    }
    matches += wanted ? 1 : 0;
  }
  return matches;
}

// Returns how many of the expressions tell the frames apart.
size_t expect_listed_agreement(const Frames& frames) {
  size_t telling = 0;
  for (const std::string expression : listed_expressions()) {
    const size_t matches =
        expect_agreement(expression, filter_match(expression), libpcap_compile(expression), frames);
    telling += matches != 0 && matches != frames.size() ? 1 : 0;
    const ClassicProgram plain = libpcap_compile(expression, false);
    expect_agreement(expression + " (not optimised)", bytecode_match(plain), plain, frames);
  }
  return telling;
}

TEST(BpfAgreement, ListedExpressionsOnGeneratedFrames) {
  EXPECT_GE(expect_listed_agreement(generated_frames(1, 3000, 100)), 120U);
}

TEST(BpfAgreement, ListedExpressionsOnCaptures) {
  WEIR_NEEDS_SHARED("captures");
  EXPECT_GE(expect_listed_agreement(captured_frames()), 70U);
}

void expect_random_agreement(const Frames& frames, unsigned count) {
  Dice dice(2);
  size_t telling = 0;
  for (unsigned i = 0; i < count; ++i) {
    const std::string expression = i % 4 == 0 ? random_flow_expression(dice) : random_expression(dice, i % 4);
    const ClassicProgram program = libpcap_compile(expression);
    if (program.empty()) continue;
    telling += expect_agreement(expression, filter_match(expression), program, frames) != 0 ? 1 : 0;
  }
  EXPECT_GT(telling, count / 3);
}

TEST(BpfAgreement, RandomExpressionsOnGeneratedFrames) {
  expect_random_agreement(generated_frames(3, 1000, 50), 800);
}

TEST(BpfAgreement, RandomExpressionsOnCaptures) {
  WEIR_NEEDS_SHARED("captures");
  expect_random_agreement(captured_frames(), 300);
}

// What no compiler would write.
ClassicProgram random_bytecode(Dice& dice) {
  ClassicProgram program = {{0x02, 0, 0, 0}, {0x02, 0, 0, 1}};
  const uint32_t size = 4 + dice.below(30);
  while (program.size() < size) {
    const uint32_t room = std::min<uint32_t>(size - program.size() + 1, 6);
    const uint32_t k =
        dice.pick({0U, 1U, 2U, 6U, 0xf0U, 0x800U, 0x86ddU, 0x1fffU, 0x80000000U, ~0U, dice.below(64)});
    const uint32_t offset = dice.pick({12U, 14U, 16U, 20U, 23U, 26U, dice.below(64)});
    const auto from_x = static_cast<uint16_t>(dice.pick({0, 0, 8}));
    switch (dice.below(8)) {
      case 0:
      case 1:
        program.push_back(
            {dice.pick<uint16_t>({0x20, 0x28, 0x28, 0x30, 0x40, 0x48, 0x50, 0xb1}), 0, 0, offset});
        break;
      case 2:
        program.push_back(
            {dice.pick<uint16_t>({0x00, 0x01, 0x80, 0x81, 0x07, 0x87, 0x84, 0x40, 0x16}), 0, 0, k});
        break;
      case 3:
        program.push_back({dice.pick<uint16_t>({0x02, 0x03, 0x60, 0x61, 0x05}), 0, 0, dice.below(2)});
        break;
      case 4:
        program.push_back(
            {static_cast<uint16_t>(dice.pick({0x04, 0x14, 0x24, 0x44, 0x54, 0x54, 0xa4}) | from_x), 0, 0, k});
        break;
      case 5:
        program.push_back(
            {static_cast<uint16_t>(dice.pick({0x34, 0x94, 0x64, 0x74}) | from_x), 0, 0, 1 + dice.below(31)});
        break;
      default:
        program.push_back({static_cast<uint16_t>(dice.pick({0x15, 0x15, 0x25, 0x35, 0x45}) | from_x),
                           static_cast<uint8_t>(dice.below(room)), static_cast<uint8_t>(dice.below(room)),
                           k});
    }
  }
  program.push_back({dice.pick<uint16_t>({0x06, 0x06, 0x16}), 0, 0, 1});
  program.push_back({0x06, 0, 0, 0});
  return program;
}

TEST(BpfAgreement, RandomBytecode) {
  const Frames frames = generated_frames(4, 200, 8);
  Dice dice(5);
  size_t telling = 0;
  for (unsigned i = 0; i < 2000; ++i) {
    const ClassicProgram program = random_bytecode(dice);
    EXPECT_TRUE(ClassicRunner(program).is_compiled()) << bpf::print_bytecode(program);
    telling +=
        expect_agreement(bpf::print_bytecode(program), bytecode_match(program), program, frames) != 0 ? 1 : 0;
  }
  EXPECT_GT(telling, 1000U);
}

TEST(BpfAgreement, FiltersTooLargeToAnalyse) {
  std::string hosts = "host 2001:db8::2";
  std::string clauses = "ip";
  for (unsigned i = 0; i < 40; ++i) {
    hosts += " or 2001:" + std::to_string(i) + "::" + std::to_string(i);
    clauses += " and (ip[" + std::to_string(i) + "] & 16 = 0 or ether[" + std::to_string(i) + "] & 4 = 0)";
  }
  const Frames frames = generated_frames(6, 1000, 10);
  for (const std::string& expression : {hosts, clauses})
    EXPECT_GT(expect_agreement(expression, filter_match(expression), libpcap_compile(expression), frames),
              0U);
}

// The rules of a stage as a plain list.
class ListOfFilters {
 public:
  struct Rule {
    RuleId id;
    std::vector<bool> accepts;  // each of the frames
  };

  explicit ListOfFilters(Frames frames) : frames_(std::move(frames)) {}

  void change(StageRig& rig, Dice& dice, unsigned additions, unsigned removals) {
    std::vector<Rule> moved;
    for (; removals > 0; --removals) {
      const auto gone = std::next(rules_.begin(), dice.below(rules_.size()));
      dice.below(4) == 0 ? moved.push_back(gone->second) : rig.remove(gone->second.id);
      rules_.erase(gone);
    }
    for (const Rule& rule : moved) {
      const Order order = new_order(dice);
      rig.reorder(rule.id, order);
      rules_[order] = rule;
    }
    while (additions > 0) {
      const std::string expression =
          dice.below(8) == 0 ? some_frames_source(dice) : random_flow_expression(dice);
      const ClassicProgram program = libpcap_compile(expression);
      if (program.empty()) continue;
      const Order order = new_order(dice);
      Rule& rule = rules_[order] = {rig.add(filter_match(expression), order)};
      for (const Frame& frame : frames_) rule.accepts.push_back(libpcap_accepts(program, frame));
      --additions;
    }
  }

  std::vector<StageRig::Finding> findings() const {
    std::vector<StageRig::Finding> all(frames_.size());
    for (size_t i = 0; i < all.size(); ++i) {
      const auto first = std::find_if(rules_.begin(), rules_.end(),
                                      [&](const auto& rule) { return rule.second.accepts[i]; });
      if (first != rules_.end()) all[i].rule = first->second.id;
    }
    return all;
  }
  const Frames& frames() const { return frames_; }

 private:
  // Made-up addresses seldom turn up in a capture.
  std::string some_frames_source(Dice& dice) const {
    const std::vector<uint8_t>& bytes = frames_[dice.below(frames_.size())].bytes;
    return "ether[26:4] = " + std::to_string(bytes.size() >= 30 ? load_be32(&bytes[26]) : 0);
  }
  Order new_order(Dice& dice) { return Order{dice.below(1000)} << 40 | ++sequence_; }

  Frames frames_;
  std::map<Order, Rule> rules_;
  uint64_t sequence_ = 0;
};

void expect_agreement_under_updates(Frames frames) {
  Dice dice(7);
  StageRig rig;
  ListOfFilters list(std::move(frames));
  std::vector<StageRig::Finding> before;
  std::set<RuleId> winners;
  for (unsigned round = 0; round < 8; ++round) {
    list.change(rig, dice, round == 0 ? 600 : 60, round == 0 ? 0 : 100);
    const Classifier* const previous = rig.commit();
    ASSERT_TRUE(previous == nullptr || rig.classify(list.frames(), previous) == before) << "round " << round;
    before = list.findings();
    ASSERT_TRUE(rig.classify(list.frames()) == before) << "round " << round;
    for (const StageRig::Finding& finding : before) winners.insert(finding.rule);
  }
  EXPECT_GT(winners.size(), 5U);
}

TEST(BpfAgreement, LargeStageUnderUpdates) { expect_agreement_under_updates(generated_frames(8, 800, 10)); }

TEST(BpfAgreement, LargeStageUnderUpdatesOnCaptures) {
  WEIR_NEEDS_SHARED("captures");
  expect_agreement_under_updates(captured_frames());
}

struct PatternList : engine::PatternSink {
  explicit PatternList(const std::string& expression) {
    bpf::WindowTable windows;
    bpf::Lowered(libpcap_compile(expression), false, windows).feed(*this);
  }
  void add(const engine::Pattern& pattern) final { all.push_back(pattern); }
  std::vector<engine::Pattern> all;
};

TEST(BpfLowering, CommonFiltersNeedNoProgramAndNoWideLeaf) {
  const std::pair<const char*, size_t> cases[] = {
      {"tcp and src host 192.0.2.1 and dst host 192.0.2.2 and src port 1 and dst port 2", 1},
      {"ip src net 10.0.0.0/8", 1},
      {"host 192.0.2.1", 6},
      {"udp dst portrange 1000-2000", 2},
      {"ip and tcp port 22", 2},
      {"ip proto 47", 1}};
  for (const auto& [expression, count] : cases) {
    const PatternList patterns(expression);
    EXPECT_EQ(patterns.all.size(), count) << expression;
    for (const engine::Pattern& pattern : patterns.all) {
      EXPECT_FALSE(pattern.partial) << expression;
      EXPECT_EQ(pattern.columns & ~(1U << kWordSrc0 | 1U << kWordDst0), 0U) << expression;
    }
  }
}

// Otherwise a list of such filters would be walked one by one.
TEST(BpfLowering, EveryPatternKeepsWhatTellsTheRuleApart) {
  for (const char* expression :
       {"udp[8:4] = 0xa1b2c3d4", "tcp[((tcp[12] & 0xf0) >> 2):4] = 0xa1b2c3d4", "ether src 00:00:a1:b2:c3:d4",
        "vlan 7 and vlan 8 and ip host 161.178.195.212", "host 161.178.195.212 and not port 22",
        "host ::a1b2:c3d4", "mpls and ip src 161.178.195.212", "ip6 dst ::a1b2:c3d4 and ip6 protochain 6"}) {
    const PatternList patterns(expression);
    EXPECT_FALSE(patterns.all.empty()) << expression;
    for (const engine::Pattern& pattern : patterns.all) {
      const auto has_it = [](uint32_t value) { return value == 0xa1b2c3d4 || value >> 16 == 0xc3d4; };
      EXPECT_TRUE(std::any_of(pattern.value.begin(), pattern.value.end(), has_it)) << expression;
    }
  }
}

}  // namespace
}  // namespace weir::test
