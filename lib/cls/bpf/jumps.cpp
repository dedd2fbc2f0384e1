#include "weir/cls/bpf/jumps.h"

#include <Zydis/Zydis.h>

namespace weir::bpf {
namespace {

constexpr Instruction kPlainJump{.code = op::kJmp | op::kJa};
constexpr Instruction kPlainExit{.code = op::kJmp | op::kExit};

bool has_target(const Instruction& at) {
  return op::class_of(at.code) == op::kJmp && at.code != kPlainExit.code;
}

// The JIT tests the divisor, and jumps to the exit.
bool is_checked_division(const Instruction& at) {
  const unsigned kind = op::class_of(at.code);
  const unsigned operation = op::operation_of(at.code);
  return (kind == op::kAlu || kind == op::kAlu64) && (operation == op::kDiv || operation == op::kMod) &&
         op::from_register(at.code);
}

// Puts the instructions of a program in new places, and mends the jumps.
class Rearrangement {
 public:
  explicit Rearrangement(size_t old_places) : new_place_(old_places) {}

  // What is added next stands for this old place.
  void mark(size_t old_place) { new_place_[old_place] = code_.size(); }
  void add(const Instruction& instruction) { code_.push_back(instruction); }
  void add_jump(const Instruction& jump, size_t old_target) {
    jumps_.emplace_back(code_.size(), old_target);
    code_.push_back(jump);
  }
  void copy(const Instruction& instruction, size_t old_place) {
    has_target(instruction) ? add_jump(instruction, old_place + 1 + instruction.offset) : add(instruction);
  }

  std::vector<Instruction> finish() {
    for (const auto& [at, old_target] : jumps_) {
      const auto distance = static_cast<ptrdiff_t>(new_place_[old_target] - at - 1);
      if (!std::in_range<int16_t>(distance)) return {};
      code_[at].offset = static_cast<int16_t>(distance);
    }
    return std::move(code_);
  }

 private:
  std::vector<Instruction> code_;
  std::vector<size_t> new_place_;
  std::vector<std::pair<size_t, size_t>> jumps_;
};

}  // namespace

// The runs between jump targets go in reverse order, behind the exit.
std::vector<Instruction> with_backward_jumps(std::span<const Instruction> code) {
  std::vector<bool> is_target(code.size());
  for (size_t pc = 0; pc < code.size(); ++pc) {
    if (has_target(code[pc])) is_target.at(pc + 1 + code[pc].offset) = true;
  }
  const size_t exit = code.size();
  Rearrangement out(code.size() + 1);
  out.add_jump(kPlainJump, 0);
  out.mark(exit);
  out.add(kPlainExit);
  for (size_t start = code.size(), end = start; start-- > 0;) {
    if (start != 0 && !is_target[start]) continue;
    out.mark(start);
    for (size_t pc = start; pc < end; ++pc)
      code[pc].code == kPlainExit.code ? out.add_jump(kPlainJump, exit) : out.copy(code[pc], pc);
    if (code[end - 1].code != kPlainExit.code && code[end - 1].code != kPlainJump.code)
      out.add_jump(kPlainJump, end);
    end = start;
  }
  return out.finish();
}

std::optional<std::vector<size_t>> find_overflowed_jumps(std::span<const Instruction> code,
                                                         std::span<const uint8_t> machine_code) {
  std::vector<size_t> jumps;
  for (size_t pc = 0; pc < code.size(); ++pc) {
    if (has_target(code[pc]) || is_checked_division(code[pc])) jumps.push_back(pc);
  }
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  std::vector<size_t> overflowed;
  auto jump = jumps.begin();
  for (ZydisDecodedInstruction x86; !machine_code.empty(); machine_code = machine_code.subspan(x86.length)) {
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&decoder, nullptr, machine_code.data(), machine_code.size(), &x86)))
      return std::nullopt;
    if (x86.raw.imm[0].is_relative == 0) continue;
    if (jump == jumps.end()) return std::nullopt;
    if (*jump != 0 && x86.raw.imm[0].value.s >= 0) overflowed.push_back(*jump);
    ++jump;
  }
  return jump == jumps.end() ? std::optional(std::move(overflowed)) : std::nullopt;
}

std::vector<Instruction> with_padding(std::span<const Instruction> code, std::span<const size_t> places) {
  // r1 holds the argument at first, so the validator always knows it to have a value.
  constexpr Instruction kAddNothing{.code = op::kAlu64 | op::kAdd, .dst = R1};
  Rearrangement out(code.size());
  auto padded = places.begin();
  for (size_t pc = 0; pc < code.size(); ++pc) {
    out.mark(pc);
    for (; padded != places.end() && *padded == pc; ++padded) out.add(kAddNothing);
    out.copy(code[pc], pc);
  }
  return out.finish();
}

}  // namespace weir::bpf
