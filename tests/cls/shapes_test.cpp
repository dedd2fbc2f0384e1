// Rule shapes that hash tables cannot tell apart: the answers, the bound, and the plan that they settle on.
#include "bench/lookup/shapes.h"

#include <gtest/gtest.h>
#include <netinet/in.h>

#include "tests/cls/engine_rig.h"
#include "tests/support/flower_model.h"

namespace weir::test {
namespace {

constexpr size_t kShapeRules = 2500;
constexpr size_t kShapePackets = 2 * kMaxBurst;

struct ShapeCase {
  const char* name;
  bench::Shape (*make)(size_t rules, size_t packets, uint64_t seed);
};
void PrintTo(const ShapeCase& shape, std::ostream* out) { *out << shape.name; }

class Shapes : public testing::TestWithParam<ShapeCase> {
 protected:
  Shapes() {
    for (const Bytes& match : shape_.matches) {
      ModelMatch& rule = rules_.emplace_back();
      TermReader reader(match);
      for (Term term; reader.next(term);) rule.terms.push_back(term);
    }
    for (const bench::Header& header : shape_.trace) {
      ModelPacket& packet = packets_.emplace_back();
      packet[Field::SrcIp] = header.src;
      packet[Field::DstIp] = header.dst;
      packet[Field::DstPort] = header.dst_port;
      packet[Field::PktLen] = header.src_port % 9500;
      packet[Field::TcpFlags] = header.src_port & 0xfff;
    }
  }

  // Of the rules that `is_there`.
  void expect_linear_answers(const EngineRig& rig, const engine::View& view, bool (*is_there)(size_t)) {
    std::set<RuleId> winners;
    for (size_t first = 0; first < packets_.size(); first += kMaxBurst) {
      KeyColumns keys{};
      std::vector<RuleId> answers;
      for (unsigned i = 0; i < kMaxBurst; ++i) {
        const ModelPacket& packet = packets_[first + i];
        keys.word[kWordTag][i] = IPPROTO_TCP | tag::kIp | tag::kPorts | tag::kTcp;
        keys.word[kWordSrc0][i] = *packet[Field::SrcIp];
        keys.word[kWordDst0][i] = *packet[Field::DstIp];
        keys.word[kWordPorts][i] = *packet[Field::DstPort];
        keys.word[kWordLength][i] = *packet[Field::PktLen];
        keys.word[kWordTransport][i] = *packet[Field::TcpFlags];
        RuleId winner = 0;
        while (winner < rules_.size() && !(is_there(winner) && rules_[winner].matches(packet))) ++winner;
        answers.push_back(winner == rules_.size() ? kNoRule : winner);
      }
      winners.insert(answers.begin(), answers.end());
      for (const Simd simd : EngineRig::every_simd())
        ASSERT_EQ(rig.lookup(view, simd, keys, ~PacketMask{0}), answers);
    }
    EXPECT_GT(winners.size(), 20U);
  }

  engine::View install(EngineRig& rig, size_t per_commit) {
    engine::View view;
    for (size_t i = 0; i < kShapeRules; ++i) {
      rig.add(shape_.matches[i], i);
      if ((i + 1) % per_commit == 0) view = rig.publish();
    }
    return view;
  }

  bench::Shape shape_ = GetParam().make(kShapeRules, kShapePackets, 5);
  std::vector<ModelMatch> rules_;
  std::vector<ModelPacket> packets_;
};

TEST_P(Shapes, AgreeWithALinearSearchUnderALowBoundHoweverTheyArrive) {
  const auto all = [](size_t /*rule*/) { return true; };
  EngineRig fresh;
  const engine::View built = install(fresh, kShapeRules);
  expect_linear_answers(fresh, built, all);
  EXPECT_LE(built.bound.total(), 48U);
  EXPECT_EQ(built.bound.in_checks, 0U);

  EngineRig grown;
  engine::View view = install(grown, 10);
  expect_linear_answers(grown, view, all);
  view = grown.converge(view);
  EXPECT_LE(view.bound.total(), built.bound.total() * 6 / 5);
  expect_linear_answers(grown, view, all);

  for (RuleId id = 0; id < kShapeRules; id += 3) grown.remove(id);
  expect_linear_answers(grown, grown.publish(), [](size_t rule) { return rule % 3 != 0; });
}

INSTANTIATE_TEST_SUITE_P(Each, Shapes,
                         testing::Values(ShapeCase{"groups",
                                                   [](size_t rules, size_t packets, uint64_t seed) {
                                                     return bench::groups_shape(rules, 200, packets, seed);
                                                   }},
                                         ShapeCase{"nested", bench::nested_shape},
                                         ShapeCase{"masks", bench::masks_shape},
                                         ShapeCase{"lengths", bench::lengths_shape},
                                         ShapeCase{"flags", bench::flags_shape}),
                         testing::PrintToStringParamName());

// So many intervals that their search tree has four levels, and their rows are shared.
TEST(LongLists, FindEveryEdgeInBothFamilies) {
  constexpr uint32_t kEntries = 6000;
  constexpr uint32_t kStep = 715827;  // so that they reach the top
  const auto wide = [](uint32_t low_word) {
    return FieldValue{0x20010db8} << 96 | FieldValue{low_word} << 16;
  };
  Bytes match;
  for (uint32_t i = 0; i < kEntries; ++i) {
    append_term(match, {Field::SrcIp, Term::Form::Range, false, i * kStep, i * kStep + 2});
    append_term(match, {Field::SrcIp, Term::Form::Range, true, wide(i * kStep), wide(i * kStep + 2)});
  }
  EngineRig rig;
  const RuleId listed = rig.add(match, 0);
  const engine::View view = rig.publish();
  ASSERT_EQ(rig.bound()->vector_bits, 2U);

  for (uint32_t first = 0; first < 8 * kEntries; first += kMaxBurst) {
    KeyColumns keys{};
    std::vector<RuleId> answers;
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      const bool ipv6 = i % 2 == 0;
      const uint32_t offset = std::array{~0U, 0U, 2U, 3U}[i / 2 % 4];
      const uint32_t number = (first + i) / 8 * kStep + offset;
      keys.word[kWordTag][i] = tag::kIp | (ipv6 ? tag::kIpv6 : 0);
      for (unsigned part = 0; part < 4; ++part)
        keys.word[kWordSrc0 + 2 * part][i] =
            ipv6 ? static_cast<uint32_t>(wide(number) >> (96 - 32 * part)) : number;
      answers.push_back(offset <= 2 ? listed : kNoRule);
    }
    for (const Simd simd : EngineRig::every_simd())
      ASSERT_EQ(rig.lookup(view, simd, keys, ~PacketMask{0}), answers);
  }
}

TEST(LongLists, AreNotCopiedForEachOfManyMasks) {
  Bytes match;
  for (uint32_t i = 0; i < 2000; ++i)
    append_term(match, {Field::SrcIp, Term::Form::Masked, false, 2 * i, 0xfffe});
  for (uint32_t i = 0; i < 1999; ++i) append_term(match, {.field = Field::DstIp, .first = 2 * i});
  flower::Lowering lowering({});
  size_t weight = 0;
  for (const engine::Product& product : lowering.products(match)) {
    weight += product.weight();
    EXPECT_TRUE(product.pattern.partial);
  }
  EXPECT_EQ(weight, 2000 * engine::Product().weight());
}

TEST(Bounds, FallOnceATableHasLostItsRules) {
  EngineRig rig;
  const auto add = [&](Field field, uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      Bytes match;
      append_term(match, {.field = field, .first = i * 0x9e3779b1U});
      rig.add(match, rig.id_limit());
    }
  };
  add(Field::DstIp, 2500);
  add(Field::SrcIp, 45000);
  ASSERT_EQ(rig.publish().tables.size(), 2U);
  for (RuleId id = 1; id < 2500; ++id) rig.remove(id);
  EXPECT_EQ(rig.converge(rig.publish()).tables.size(), 1U);
}

TEST(Bounds, AHighOneNamesTheRulesThatNeedChecks) {
  EngineRig rig;
  for (uint32_t port = 0; port < 100; ++port) {
    Bytes match;
    append_term(match, {.field = Field::DstPort, .first = port});
    rig.add(match, port);
  }
  rig.publish();
  EXPECT_LE(rig.bound()->steps, 8U);
  EXPECT_TRUE(rig.bound()->costly.empty());

  std::vector<RuleId> checked;
  for (uint32_t i = 0; i < 20; ++i) {
    Bytes match;
    for (const uint32_t mask : {0x00ff00ffU, 0xff00ff00U})
      append_term(match, {Field::SrcIp, Term::Form::Masked, false, i * 0x01010101, mask, {}, true});
    checked.push_back(rig.add(match, 100 + i));
  }
  rig.publish();
  const LookupBound bound = *rig.bound();
  EXPECT_EQ(bound.checks, 20U);
  EXPECT_EQ(bound.costly_count, 20U);
  checked.resize(LookupBound::kMostNamed);
  EXPECT_EQ(bound.costly, checked);
}

}  // namespace
}  // namespace weir::test
