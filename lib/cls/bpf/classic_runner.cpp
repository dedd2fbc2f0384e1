#include "weir/cls/bpf/classic_runner.h"

#include <pcap/pcap.h>

#include <algorithm>
#include <bit>

#include "weir/base/error.h"

namespace weir::bpf {
namespace {

static_assert(sizeof(ClassicInstruction) == sizeof(bpf_insn));

// The same program, but returning a ClassicRunner::Result, and counting its turns in a spare scratch word.
// Additions go before and behind it, so that its own jumps stay right.
ClassicProgram with_bounded_loops(ClassicView program) {
  using namespace op;
  using Result = ClassicRunner::Result;
  uint32_t used = 0;
  for (const ClassicInstruction& at : program) {
    if (at.code == kSt || at.code == kStx) used |= 1U << at.k;
  }
  const uint32_t turns = std::countr_one(used);
  const uint32_t saved = std::countr_one(used | 1U << turns);
  if (saved >= kScratchWords) throw InputError("a program that loops may use at most 14 scratch words");

  const auto give = [](Result result) {
    return ClassicInstruction{kRet, 0, 0, static_cast<uint32_t>(result)};
  };
  ClassicProgram bounded = {{kSt, 0, 0, turns}};
  bounded.insert(bounded.end(), program.begin(), program.end());
  for (uint32_t pc = 1; pc <= program.size(); ++pc) {
    const ClassicInstruction at = bounded[pc];
    if (at.code == kRet) bounded[pc] = give(at.k != 0 ? Result::Match : Result::NoMatch);
    if (at.code != kRetA && !at.goes_back()) continue;
    bounded[pc] = {kJmp | kJa, 0, 0, static_cast<uint32_t>(bounded.size()) - pc - 1};
    if (at.code == kRetA) {
      bounded.insert(bounded.end(), {{kJmp | kJeq, 0, 1, 0}, give(Result::NoMatch), give(Result::Match)});
      continue;
    }
    bounded.insert(bounded.end(), {{kSt, 0, 0, saved},
                                   {kLd | kMem, 0, 0, turns},
                                   {kJmp | kJge, 0, 1, kMaxClassicTurns},
                                   give(Result::Fault),
                                   {kAlu | kAdd, 0, 0, 1},
                                   {kSt, 0, 0, turns},
                                   {kLd | kMem, 0, 0, saved}});
    bounded.push_back({kJmp | kJa, 0, 0, at.next_if_true(pc) - static_cast<uint32_t>(bounded.size()) - 1});
  }
  return bounded;
}

}  // namespace

ClassicRunner::ClassicRunner(ClassicView program)
    : loops_(std::any_of(program.begin(), program.end(), [](const auto& at) { return at.goes_back(); })) {
  if (!loops_ && NativeCode::alive() < kMostCompiled) native_ = compile_classic(program);
  if (!native_)
    interpreted_ = loops_ ? with_bounded_loops(program) : ClassicProgram(program.begin(), program.end());
}

ClassicRunner::Result ClassicRunner::interpret(const uint8_t* data, uint32_t length,
                                               uint32_t wire_length) const noexcept {
  const unsigned result =
      bpf_filter(reinterpret_cast<const bpf_insn*>(interpreted_.data()), data, wire_length, length);
  if (loops_) return static_cast<Result>(result);
  return result != 0 ? Result::Match : Result::NoMatch;
}

}  // namespace weir::bpf
