// Compiled eBPF against a plain interpreter, and the corners where rte_bpf goes wrong.
#include <gmock/gmock.h>

#include "tests/cls/bpf/corpus.h"
#include "tests/support/input_error.h"
#include "weir/cls/bpf/ebpf_check.h"
#include "weir/cls/bpf/object_program.h"

namespace weir::test {
namespace {

using Code = std::vector<bpf::Instruction>;

bpf::Instruction make(unsigned code, unsigned dst, unsigned src, int offset, uint32_t constant) {
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(dst), static_cast<uint8_t>(src),
          static_cast<int16_t>(offset), static_cast<int32_t>(constant)};
}

void append_wide(Code& code, unsigned dst, uint64_t value) {
  code.insert(code.end(), {make(0x18, dst, 0, 0, value), make(0, 0, 0, 0, value >> 32)});
}

uint32_t run_compiled(const Code& code) {
  bpf::check_ebpf(code);
  const bpf::ObjectProgram program({.code = code});
  return bpf::ObjectProgram::Runner(program, false).run({});
}

// Nothing for a division by zero.
template <class Unsigned>
std::optional<uint64_t> reference_arithmetic(unsigned operation, Unsigned a, Unsigned b) {
  const unsigned count = b % (8 * sizeof a);
  if ((operation == 0x30 || operation == 0x90) && b == 0) return std::nullopt;
  const Unsigned divisor = b != 0 ? b : 1;
  const auto signed_shift = static_cast<Unsigned>(static_cast<std::make_signed_t<Unsigned>>(a) >> count);
  const Unsigned results[] = {a + b,      a - b, a * b,       a / divisor, a | b, a & b,       a << count,
                              a >> count, -a,    a % divisor, a ^ b,       b,     signed_shift};
  return results[operation >> 4];
}

template <class Unsigned>
bool reference_test(unsigned test, Unsigned a, Unsigned b) {
  const auto x = static_cast<std::make_signed_t<Unsigned>>(a);
  const auto y = static_cast<std::make_signed_t<Unsigned>>(b);
  const bool results[] = {true,   a == b, (a > b), a >= b,  (a & b) != 0, a != b,  (x > y),
                          x >= y, false,  false,   (a < b), a <= b,       (x < y), x <= y};
  return results[test >> 4];
}

uint32_t run_reference(const Code& code) {
  uint8_t stack[512] = {};
  uint64_t r[11] = {};
  r[10] = sizeof stack;
  for (size_t pc = 0;; ++pc) {
    const bpf::Instruction at = code[pc];
    const unsigned kind = at.code & 7;
    const unsigned operation = at.code & 0xf0;
    uint64_t& a = r[at.dst];
    const uint64_t b = (at.code & 8) != 0 ? r[at.src] : static_cast<uint64_t>(int64_t{at.constant});
    const size_t bytes = bpf::op::bytes_of(at.code);
    if (at.code == 0x95) return r[0];
    if (at.code == 0x18) {
      a = static_cast<uint32_t>(at.constant) | static_cast<uint64_t>(code[++pc].constant) << 32;
    } else if (kind == 1) {
      uint64_t value = 0;
      std::memcpy(&value, stack + (r[at.src] + at.offset), bytes);
      a = value;
    } else if (kind == 2 || kind == 3) {
      const uint64_t value = kind == 3 ? r[at.src] : static_cast<uint64_t>(int64_t{at.constant});
      std::memcpy(stack + (a + at.offset), &value, bytes);
    } else if (kind == 5 || kind == 6) {
      if (kind == 5 ? reference_test<uint64_t>(operation, a, b) : reference_test<uint32_t>(operation, a, b))
        pc += at.offset;
    } else if (operation == 0xd0) {
      a = at.code == 0xdc ? __builtin_bswap64(a) >> (64 - at.constant) : a & ~0ULL >> (64 - at.constant);
    } else {
      const auto result = kind == 7 ? reference_arithmetic<uint64_t>(operation, a, b)
                                    : reference_arithmetic<uint32_t>(operation, a, b);
      if (!result) return WEIR_ABORTED;
      a = *result;
    }
  }
}

// r9 points into the stack, for accesses that are checked at run time.
bpf::Instruction random_instruction(Dice& dice, unsigned room) {
  const unsigned dst = dice.below(9);
  const unsigned src = dice.below(9);
  const unsigned form = dice.pick({0, 8});
  const uint32_t constant = dice.pick({1U, 5U, 127U, 128U, ~0U, 0x80000000U, dice.any() | 1});
  const unsigned access = 0x60 | dice.below(4) << 3;
  const unsigned base = 9 + dice.below(2);
  const int offset = -8 - static_cast<int>(dice.below(24));
  const unsigned arithmetic = dice.pick({4, 7});
  switch (dice.below(12)) {
    case 0:
      return make(access | 1, dst, base, offset, 0);
    case 1:
      return form != 0 ? make(access | 3, base, src, offset, 0) : make(access | 2, base, 0, offset, constant);
    case 2:
      return make(arithmetic | form | dice.pick({0x60, 0x70, 0xc0}), dst, form != 0 ? src : 0, 0,
                  form != 0 ? 0 : dice.below(32));
    case 3:
      return dice.below(2) == 0 ? make(0xd4 | form, dst, 0, 0, 16 << dice.below(3))
                                : make(arithmetic | 0x80, dst, 0, 0, 0);
    case 4:
    case 5:
      return make(dice.pick({5, 6}) | form | dice.pick({1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13}) << 4, dst, src,
                  static_cast<int>(dice.below(std::min(room, 12U))), constant);
    case 6:
      if (dice.below(4) == 0) return make(arithmetic | form | dice.pick({0x30, 0x90}), dst, src, 0, constant);
      [[fallthrough]];
    default:
      return make(arithmetic | form | dice.pick({0, 0, 1, 2, 4, 5, 10, 10, 11}) << 4, dst, src, 0, constant);
  }
}

Code random_program(Dice& dice, unsigned size) {
  Code code = {make(0xbf, 9, 10, 0, 0), make(0x07, 9, 0, 0, -5)};
  for (unsigned r = 0; r < 9; ++r) append_wide(code, r, uint64_t{dice.any()} << 32 | dice.any());
  for (unsigned room = size; room > 0; --room) code.push_back(random_instruction(dice, room));
  for (unsigned r = 1; r < 9; ++r) code.insert(code.end(), {make(0x27, 0, 0, 0, 31), make(0x0f, 0, r, 0, 0)});
  code.insert(code.end(), {make(0xbf, 1, 0, 0, 0), make(0x77, 1, 0, 0, 32), make(0xaf, 0, 1, 0, 0),
                           make(0x95, 0, 0, 0, 0)});
  return code;
}

TEST(Ebpf, RandomProgramsAgreeWithAnInterpreter) {
  Dice dice(1);
  unsigned finished = 0;
  for (unsigned i = 0; i < 1500; ++i) {
    const Code code = random_program(dice, i % 10 == 0 ? 200 : 25);
    const uint32_t wanted = run_reference(code);
    ASSERT_EQ(run_compiled(code), wanted) << "program " << i;
    finished += wanted != WEIR_ABORTED ? 1 : 0;
  }
  EXPECT_GT(finished, 1300U);
}

const bpf::Instruction kExit = make(0x95, 0, 0, 0, 0);

TEST(EbpfWorkaround, BitTestWithASmallConstant) {
  for (const uint32_t value : {1, 2})
    EXPECT_EQ(
        run_compiled({make(0xb7, 0, 0, 0, value), make(0x45, 0, 0, 1, 1), make(0xb7, 0, 0, 0, 9), kExit}),
        value == 1 ? 1U : 9U);
}

TEST(EbpfWorkaround, ShiftOfARegisterByItself) {
  EXPECT_EQ(run_compiled({make(0xb7, 0, 0, 0, 3), make(0x6f, 0, 0, 0, 0), kExit}), 24U);
}

TEST(EbpfWorkaround, NarrowDivisionLeavesR0Alone) {
  Code code;
  append_wide(code, 0, uint64_t{7} << 32);
  code.insert(code.end(), {make(0xb7, 2, 0, 0, 2), make(0x3c, 3, 2, 0, 0), make(0x77, 0, 0, 0, 32), kExit});
  EXPECT_EQ(run_compiled(code), 7U);
}

TEST(EbpfWorkaround, TheValidatorSeesNoDivisor) {
  Code code;
  append_wide(code, 0, uint64_t{1} << 63);
  code.insert(code.end(), {make(0x37, 0, 0, 0, -1), kExit});
  EXPECT_EQ(run_compiled(code), 0U);
  EXPECT_EQ(run_compiled({make(0xb7, 2, 0, 0, 0), make(0x3f, 0, 2, 0, 0), kExit}), WEIR_ABORTED);
}

TEST(EbpfWorkaround, LoopsRunUpToTheirLimit) {
  const auto count_to = [](uint32_t last) {
    return run_compiled(
        {make(0xb7, 0, 0, 0, 0), make(0x07, 0, 0, 0, 1), make(0x55, 0, 0, -2, last), kExit, kExit});
  };
  EXPECT_EQ(count_to(bpf::kMaxEbpfTurns + 1), bpf::kMaxEbpfTurns + 1);
  EXPECT_EQ(count_to(bpf::kMaxEbpfTurns + 2), WEIR_ABORTED);
}

TEST(EbpfWorkaround, CountlessPathsAreNotWalked) {
  Code code = {make(0xb7, 0, 0, 0, 0)};
  for (uint32_t i = 0; i < 500; ++i)
    code.insert(code.end(), {make(0x45, 0, 0, 1, 1U << 20), make(0x07, 0, 0, 0, i)});
  code.push_back(kExit);
  EXPECT_EQ(run_compiled(code), 500U * 499 / 2);
}

// Two jumps that overlap, of every length around the limit of a one-byte distance.
TEST(EbpfWorkaround, JumpsOfAnyLengthLandOnTheirTargets) {
  for (unsigned first = 0; first < 48; ++first) {
    for (unsigned second = 0; second < 4 * 40; ++second) {
      const auto count = static_cast<int>(second / 4 + second % 4);
      Code code = {make(0x79, 2, 1, 0, 0), make(0xb7, 0, 0, 0, 0),
                   make(0x15, 2, 0, static_cast<int>(first) + 2, 0)};
      code.insert(code.end(), first, make(0x07, 0, 0, 0, 1));  // four bytes each
      code.insert(code.end(), {make(0x15, 2, 0, count + 1, 1), make(0x07, 0, 0, 0, 1000)});
      code.insert(code.end(), second / 4, make(0x07, 0, 0, 0, 1));
      code.insert(code.end(), second % 4, make(0x04, 0, 0, 0, 1));  // three
      code.push_back(kExit);
      const bpf::NativeCode native(code, 8);
      ASSERT_TRUE(native);
      const uint64_t wanted[] = {uint64_t(count), first, first + 1000 + count};
      for (uint64_t way = 0; way < 3; ++way) ASSERT_EQ(native(&way), wanted[way]) << first << ' ' << second;
    }
  }
}

TEST(EbpfWorkaround, AFailureToCompileIsNoticed) {
  EXPECT_FALSE(bpf::NativeCode(Code{kExit}, 8));
  EXPECT_TRUE(bpf::NativeCode(Code{make(0xb7, 0, 0, 0, 0), kExit}, 8));
}

TEST(Ebpf, RefusesWhatItCannotRun) {
  const std::pair<Code, const char*> cases[] = {
      {{}, "of 0 instructions"},
      {Code(bpf::kMaxEbpfInstructions + 1, kExit), "1 to 8192"},
      {{make(0xb7, 0, 0, 0, 0)}, "does not return"},
      {{make(0x05, 0, 0, -2, 0)}, "jumps out"},
      {{make(0x05, 0, 0, 1, 0), make(0x18, 0, 0, 0, 0), {}, kExit}, "jumps out"},
      {{make(0xb7, 10, 0, 0, 0), kExit}, "writes to r10"},
      {{make(0xb7, 11, 0, 0, 0), kExit}, "past r10"},
      {{make(0x61, 0, 10, -3, 0), kExit}, "outside the stack"},
      {{make(0x62, 10, 0, -513, 0), kExit}, "outside the stack"},
      {{make(0x85, 0, 0, 0, 4), kExit}, "a helper that weir lacks"},
      {{make(0xdb, 1, 2, 0, 0xe1), kExit}, "atomic operation"},
      {{make(0x3f, 0, 1, 1, 0), kExit}, "-mcpu=v3 or lower"}};
  for (const auto& one : cases)
    EXPECT_THAT(input_error([&] { bpf::check_ebpf(one.first); }), testing::HasSubstr(one.second));
}

}  // namespace
}  // namespace weir::test
