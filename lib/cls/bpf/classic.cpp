#include "weir/cls/bpf/classic.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir::bpf {
namespace {

// Linux gives the loads from here up special meanings.
constexpr uint32_t kFirstKernelOffset = 0xffe00000;

bool reads_scratch(unsigned code) { return code == (op::kLd | op::kMem) || code == (op::kLdx | op::kMem); }
bool writes_scratch(unsigned code) { return code == op::kSt || code == op::kStx; }

bool is_classic_opcode(unsigned code) {
  using namespace op;
  if (code > 0xff) return false;
  switch (class_of(code)) {
    case kLd:
      if (mode_of(code) == kAbs || mode_of(code) == kInd) return size_of(code) != kDouble;
      return code == (kLd | kImm) || code == (kLd | kMem) || code == (kLd | kLen);
    case kLdx:
      return code == (kLdx | kImm) || code == (kLdx | kMem) || code == (kLdx | kLen) ||
             code == (kLdx | kMsh | kByte);
    case kAlu:
      return operation_of(code) <= kXor && code != (kAlu | kNeg | kFromRegister);
    case kJmp:
      return operation_of(code) <= kJset && code != (kJmp | kJa | kFromRegister);
    default:
      return writes_scratch(code) || code == kRet || code == kRetA || code == kTax || code == kTxa;
  }
}

const char* fault_in(const ClassicInstruction& at, uint32_t pc, size_t size) {
  using namespace op;
  if (!is_classic_opcode(at.code)) return "has an unknown opcode";
  if ((reads_scratch(at.code) || writes_scratch(at.code)) && at.k >= kScratchWords)
    return "uses a scratch word past M[15]";
  if ((at.code == (kAlu | kDiv) || at.code == (kAlu | kMod)) && at.k == 0) return "divides by zero";
  if ((at.code == (kAlu | kLsh) || at.code == (kAlu | kRsh)) && at.k >= 32)
    return "shifts by more than 31 bits";
  if (class_of(at.code) == kLd && mode_of(at.code) == kAbs && at.k >= kFirstKernelOffset) {
    return "reads what only the kernel knows of a packet, such as its direction or a stripped VLAN tag; test "
           "the frame's own bytes";
  }
  if (!at.is_return() && std::max(at.next_if_true(pc), at.next_if_false(pc)) >= size)
    return at.is_jump() ? "jumps out of the program" : "is the last, but does not return";
  return nullptr;
}

// libpcap leaves the scratch words as it finds them on its stack.
void check_scratch(ClassicView program) {
  constexpr uint32_t kUnreached = ~0U;
  std::vector<uint32_t> written(program.size(), kUnreached);  // on every way to each instruction
  std::vector<uint32_t> pending = {0};
  written[0] = 0;
  while (!pending.empty()) {
    const uint32_t pc = pending.back();
    pending.pop_back();
    const ClassicInstruction& at = program[pc];
    if (reads_scratch(at.code) && (written[pc] >> at.k & 1) == 0)
      throw InputError(fmt::format("instruction {} may read M[{}] before it is written", pc, at.k));
    if (at.is_return()) continue;
    const uint32_t after = written[pc] | (writes_scratch(at.code) ? 1U << at.k : 0);
    for (const uint32_t next : {at.next_if_true(pc), at.next_if_false(pc)}) {
      if ((written[next] & ~after) == 0) continue;
      written[next] &= after;
      pending.push_back(next);
    }
  }
}

void check_classic_size(uint64_t size) {
  if (size != 0 && size <= kMaxClassicInstructions) return;
  throw InputError(
      fmt::format("the program has {} instructions; it may have 1 to {}", size, kMaxClassicInstructions));
}

class NumberList {
 public:
  explicit NumberList(std::string_view text) : rest_(text) {}

  bool at_end() {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(kSeparators)));
    return rest_.empty();
  }

  uint32_t next(std::string_view what, uint32_t most) {
    if (at_end()) throw InputError(fmt::format("the bytecode ends before {}", what));
    const std::string_view word = rest_.substr(0, rest_.find_first_of(kSeparators));
    rest_.remove_prefix(word.size());
    const std::optional<uint64_t> number = parse_number(word);
    if (number && *number <= most) return static_cast<uint32_t>(*number);
    throw InputError(fmt::format("found {} for {}; expected a number up to {}, as `tcpdump -ddd` prints",
                                 quote_for_message(word), what, most));
  }

 private:
  static constexpr std::string_view kSeparators = ", \t\r\n";
  std::string_view rest_;
};

}  // namespace

void check_classic(ClassicView program) {
  check_classic_size(program.size());
  bool has_reads = false;
  for (uint32_t pc = 0; pc < program.size(); ++pc) {
    if (const char* fault = fault_in(program[pc], pc, program.size()))
      throw InputError(fmt::format("instruction {} {}", pc, fault));
    has_reads |= reads_scratch(program[pc].code);
  }
  if (has_reads) check_scratch(program);
}

ClassicProgram parse_bytecode(std::string_view text) {
  NumberList numbers(text);
  const uint32_t count = numbers.next("the number of instructions", UINT32_MAX);
  check_classic_size(count);
  ClassicProgram program;
  while (!numbers.at_end() && program.size() < count) {
    program.push_back({static_cast<uint16_t>(numbers.next("an opcode", UINT16_MAX)),
                       static_cast<uint8_t>(numbers.next("a jump offset", UINT8_MAX)),
                       static_cast<uint8_t>(numbers.next("a jump offset", UINT8_MAX)),
                       numbers.next("an operand", UINT32_MAX)});
  }
  if (program.size() < count || !numbers.at_end()) {
    throw InputError(fmt::format("the bytecode starts with the count {}, but has {} instructions", count,
                                 program.size() < count ? "fewer" : "more"));
  }
  check_classic(program);
  return program;
}

std::string print_bytecode(ClassicView program) {
  std::string text = std::to_string(program.size());
  for (const ClassicInstruction& at : program)
    text += fmt::format(",{} {} {} {}", at.code, at.if_true, at.if_false, at.k);
  return text;
}

}  // namespace weir::bpf
