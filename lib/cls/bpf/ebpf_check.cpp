#include "weir/cls/bpf/ebpf_check.h"

#include <fmt/core.h>

#include "weir/base/error.h"
#include "weir/cls/bpf/machine.h"
#include "weir/sdk/bpf.h"

namespace weir::bpf {
namespace {

constexpr const char* kUnknownOpcode = "has an opcode that weir lacks; compile with -mcpu=v3 or lower";

const char* fault_in_arithmetic(const Instruction& at) {
  const unsigned operation = op::operation_of(at.code);
  const unsigned bits = op::class_of(at.code) == op::kAlu64 ? 64 : 32;
  if (operation > op::kEnd || at.offset != 0) return kUnknownOpcode;
  if (operation == op::kEnd)
    return bits == 32 && (at.constant == 16 || at.constant == 32 || at.constant == 64) ? nullptr
                                                                                       : kUnknownOpcode;
  if (op::from_register(at.code)) return operation == op::kNeg ? kUnknownOpcode : nullptr;
  if ((operation == op::kDiv || operation == op::kMod) && at.constant == 0) return "divides by zero";
  const bool shifts = operation == op::kLsh || operation == op::kRsh || operation == op::kArsh;
  return shifts && static_cast<uint32_t>(at.constant) >= bits ? "shifts by more than its width" : nullptr;
}

const char* fault_in_jump(const Instruction& at) {
  const unsigned test = op::operation_of(at.code);
  if (test > op::kJsle) return kUnknownOpcode;
  if (test != op::kJa && test != op::kCall && test != op::kExit) return nullptr;
  if (at.code != (op::kJmp | test)) return kUnknownOpcode;
  if (test != op::kCall) return nullptr;
  if (at.src != 0) return "calls a function; compile with -O2, and put WEIR_INLINE before each of your own";
  return at.constant < WEIR_CALL_LOOKUP || at.constant > WEIR_CALL_DELETE
             ? "calls a helper that weir lacks; <weir/sdk/bpf.h> has all that there are"
             : nullptr;
}

const char* fault_in_access(const Instruction& at) {
  const int bytes = static_cast<int>(op::bytes_of(at.code));
  if (op::class_of(at.code) == op::kStx && op::mode_of(at.code) == op::kAtomic) {
    if (at.constant != op::kAdd || bytes < 4)
      return "is an atomic operation that weir lacks; it has only __sync_fetch_and_add with its result "
             "unused";
  } else if (op::mode_of(at.code) != op::kMem) {
    return kUnknownOpcode;
  }
  const unsigned base = op::class_of(at.code) == op::kLdx ? at.src : at.dst;
  const bool outside = at.offset < -static_cast<int>(kStackBytes) || at.offset + bytes > 0;
  return base == R10 && outside ? "reaches outside the stack" : nullptr;
}

const char* fault_in_instruction(const Instruction& at) {
  const unsigned kind = op::class_of(at.code);
  const bool calculates = kind == op::kAlu || kind == op::kAlu64;
  if (at.dst > R10 || at.src > R10) return "names a register past r10";
  if (at.dst == R10 && (calculates || kind == op::kLd || kind == op::kLdx)) return "writes to r10";
  if (calculates) return fault_in_arithmetic(at);
  if (kind == op::kJmp || kind == op::kJmp32) return fault_in_jump(at);
  if (kind == op::kLd) return at.code == op::kLoadWide && at.src == 0 ? nullptr : kUnknownOpcode;
  return fault_in_access(at);
}

}  // namespace

Successors::Successors(const Instruction& at, size_t pc) {
  const bool jumps = op::class_of(at.code) == op::kJmp || op::class_of(at.code) == op::kJmp32;
  const unsigned test = op::operation_of(at.code);
  if (!jumps || (test != op::kJa && test != op::kExit)) next = pc + (at.code == op::kLoadWide ? 2 : 1);
  if (jumps && test != op::kCall && test != op::kExit) target = pc + 1 + at.offset;
}

void check_ebpf(std::span<const Instruction> code) {
  if (code.empty() || code.size() > kMaxEbpfInstructions) {
    throw InputError(fmt::format("has a program of {} instructions; it may have 1 to {}", code.size(),
                                 kMaxEbpfInstructions));
  }
  std::vector<bool> is_start(code.size());
  for (size_t pc = 0; pc < code.size(); pc += code[pc].code == op::kLoadWide ? 2 : 1) is_start[pc] = true;
  const auto is_astray = [&](std::optional<size_t> pc) {
    return pc && (*pc >= code.size() || !is_start[*pc]);
  };

  for (size_t pc = 0; pc < code.size(); ++pc) {
    if (!is_start[pc]) continue;
    const char* fault = fault_in_instruction(code[pc]);
    const Successors after(code[pc], pc);
    if (fault == nullptr && is_astray(after.target)) fault = "jumps out of the program";
    if (fault == nullptr && is_astray(after.next)) fault = "is the last, but does not return";
    if (fault != nullptr) throw InputError(fmt::format("is refused: instruction {} {}", pc, fault));
  }
}

}  // namespace weir::bpf
