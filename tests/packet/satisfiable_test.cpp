#include "weir/packet/satisfiable.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/support/frame_zoo.h"
#include "tests/support/input_error.h"
#include "tests/support/parsed_frame.h"
#include "tests/support/terms.h"
#include "weir/packet/kinds.h"

namespace weir::test {
namespace {

std::vector<ParsedFrame> parsed_zoo() {
  std::vector<ParsedFrame> frames;
  for (const Bytes& frame : frame_zoo()) frames.emplace_back(frame);
  return frames;
}

// An exact value, a mask or a range that takes the value in.
Term widened(Term term, std::mt19937_64& random) {
  const FieldValue noise = (FieldValue{random()} << 64 | random()) & low_bits(term.bits());
  term.form = static_cast<Term::Form>(random() % 3);
  term.second = term.form == Term::Form::Masked ? noise : term.first | noise;
  if (term.form == Term::Form::Range) term.first &= noise;
  return on_all_bits(term);
}

Bytes match_meeting(const ParsedFrame& frame, std::mt19937_64& random) {
  Bytes match;
  for (const Field field : kFieldsWith<trait::kInFrame>) {
    const auto& term = frame.term(field);
    if (term && field != Field::InPort && random() % 2 == 0) append_term(match, widened(*term, random));
  }
  return match;
}

TEST(Satisfiable, NeverRefusesAMatchThatSomePacketMeets) {
  std::mt19937_64 random(2);
  for (const ParsedFrame& frame : parsed_zoo()) {
    for (unsigned round = 0; round < 200; ++round) {
      const Bytes match = match_meeting(frame, random);
      ASSERT_TRUE(frame.meets(match));
      ASSERT_TRUE(is_satisfiable(match)) << explain_unsatisfiable(match).message;
    }
  }
}

// Only the fields that decide a packet's kind take values here, so the zoo holds a witness for every sound
// match.
TEST(Satisfiable, AgreesWithASearchOfAllKindsOfPacket) {
  const std::vector<ParsedFrame> frames = parsed_zoo();
  std::mt19937_64 random(3);
  unsigned refused = 0;
  constexpr unsigned kRounds = 4000;
  for (unsigned round = 0; round < kRounds; ++round) {
    Bytes match;
    for (const Field field : kFieldsWith<trait::kInFrame>) {
      std::optional<Term> term = frames[random() % frames.size()].term(field);
      if (!term || field == Field::InPort || random() % 4 != 0) continue;
      const bool decides_kind =
          term->field == Field::EthType || term->field == Field::IpProto || term->field == Field::IpFlags;
      // The zoo has these two protocols in only a few of the forms that they can take.
      if (term->field == Field::IpProto && (term->first == 51 || term->first == 60)) continue;
      if (!decides_kind) term->form = Term::Form::Masked;
      append_term(match, on_all_bits(*term));
    }
    const bool met = std::any_of(frames.begin(), frames.end(),
                                 [&](const ParsedFrame& frame) { return frame.meets(match); });
    ASSERT_EQ(is_satisfiable(match), met) << round;
    refused += met ? 0 : 1;
  }
  EXPECT_GT(refused, kRounds / 20);
}

TEST(Satisfiable, ShortCutForFiveTuplesAgreesOnDamagedBytes) {
  const std::vector<ParsedFrame> frames = parsed_zoo();
  std::mt19937_64 random(4);
  for (unsigned round = 0; round < 20'000; ++round) {
    Bytes match;
    for (const Field field : {Field::SrcIp, Field::DstIp, Field::IpProto, Field::SrcPort, Field::DstPort}) {
      const auto& term = frames[random() % frames.size()].term(field);
      if (term) append_term(match, random() % 2 == 0 ? *term : widened(*term, random));
    }
    if (!match.empty() && random() % 2 == 0)
      match[random() % match.size()] = static_cast<char>(random() % 20);
    if (!match.empty() && random() % 8 == 0) match.resize(random() % match.size());
    bool fast = false;
    bool slow = false;
    ASSERT_EQ(input_error([&] { fast = is_satisfiable(match); }),
              input_error([&] { slow = kinds_meeting(match) != 0; }));
    ASSERT_EQ(fast, slow);
  }
}

TEST(Satisfiable, IpLenMustLeaveRoomForTheHeaders) {
  for (const auto& [family, protocol, least] : {std::tuple(0x0800, 47, 20),
                                                {0x0800, 1, 24},
                                                {0x0800, 17, 28},
                                                {0x0800, 6, 40},
                                                {0x86dd, 47, 40},
                                                {0x86dd, 6, 60}}) {
    for (const int most : {least - 1, least}) {
      Bytes match;
      for (const auto& [field, value] :
           {std::pair(Field::EthType, family), {Field::IpProto, protocol}, {Field::IpFlags, 0}})
        append_term(match, {.field = field, .first = static_cast<FieldValue>(value)});
      append_term(
          match, {.field = Field::IpLen, .form = Term::Form::Range, .second = static_cast<FieldValue>(most)});
      EXPECT_EQ(is_satisfiable(match), most == least) << protocol << " in " << most;
    }
  }
}

// Journals and clients hold such bytes, from when ip_flags had only two bits.
TEST(IpFlags, AnExactValueOrARangeLeavesTheOtherFlagsOpen) {
  const std::vector<ParsedFrame> frames = parsed_zoo();
  for (char low = 0; low <= 3; ++low) {
    for (char high = low; high <= 3; ++high) {
      const Bytes stored = low == high ? Bytes{13, 0, low} : Bytes{13, 2, low, high};
      Bytes written;
      append_term(written, {Field::IpFlags, Term::Form::Range, false, FieldValue(low), FieldValue(high)});
      EXPECT_TRUE(low != high || written == stored);
      for (const ParsedFrame& frame : frames) {
        const int value = frame[Field::IpFlags] ? static_cast<int>(*frame[Field::IpFlags] & 3) : -1;
        ASSERT_EQ(frame.meets(stored), low <= value && value <= high);
        ASSERT_EQ(frame.meets(written), frame.meets(stored));
      }
    }
  }
  EXPECT_EQ(input_error([] { is_satisfiable(Bytes{13, 0, 4}); }), "ip_flags: a value above 3 needs a mask");
}

TEST(Satisfiable, NamesOnlyTheFieldsAtOdds) {
  Bytes match;
  append_term(match, {.field = Field::SrcIp, .first = 1});
  append_term(match, {.field = Field::IpProto, .first = 1});
  append_term(match, {.field = Field::DstPort, .first = 80});
  EXPECT_EQ(
      input_error([&] { require_satisfiable(match); }),
      "no packet can match this ip_proto together with this dst_port; only tcp, udp and sctp have ports, and "
      "not in later fragments");
}

}  // namespace
}  // namespace weir::test
