#include "weir/cls/bpf/ebpf_jit.h"

#include <fmt/core.h>

#include <map>

#include "weir/base/error.h"
#include "weir/cls/bpf/ebpf_check.h"
#include "weir/cls/bpf/ebpf_pieces.h"
#include "weir/cls/bpf/machine.h"

namespace weir::bpf {
namespace {

// The program's r0 to r5 stay in those registers. Its others live in the Machine, which frees four.
class PieceTranslator {
 public:
  PieceTranslator(std::span<const Instruction> code, const PiecePlan& plan, size_t piece)
      : code_(code), plan_(plan), first_(plan.starts[piece]), end_(plan.starts[piece + 1]) {
    for (size_t pc = first_; pc < end_; ++pc) labels_.push_back(out_.new_label());
  }

  std::vector<Instruction> translate() {
    enter();
    for (size_t pc = first_; pc < end_; ++pc) {
      if (plan_.roles[pc] == PiecePlan::Role::Dead) continue;
      out_.bind(labels_[pc - first_]);
      translate(pc);
    }
    leave();
    return out_.finish();
  }

 private:
  static constexpr Register kLeft = R6, kRight = R7, kThird = R8, kMachine = R9;
  static constexpr unsigned kResident = 6;

  static size_t slot(unsigned number) { return offsetof(Machine, registers) + number * sizeof(uint64_t); }

  void enter() {
    out_.move(kMachine, R1);
    for (unsigned r = 0; r < kResident; ++r)
      out_.load(op::kDouble, static_cast<Register>(r), kMachine, slot(r));
    out_.load(op::kWord, kLeft, kMachine, offsetof(Machine, resume_at));
    for (size_t pc = first_ + 1; pc < end_; ++pc) {
      if (plan_.roles[pc] == PiecePlan::Role::Entry)
        out_.jump_if(op::kJeq, kLeft, pc, kRight, labels_[pc - first_]);
    }
  }

  void leave() {
    const Assembler::Label save = out_.new_label();
    for (const auto& [step, label] : ways_out_) {
      out_.bind(label);
      const bool is_final = step >> 16 <= static_cast<unsigned>(Step::Fault);
      if (is_final) out_.store(op::kDouble, kMachine, slot(R0), R0);
      out_.set(is_final ? R0 : kLeft, step);
      is_final ? out_.exit() : out_.jump(save);
    }
    if (!out_.is_used(save)) return;
    out_.bind(save);
    for (unsigned r = 0; r < kResident; ++r)
      out_.store(op::kDouble, kMachine, slot(r), static_cast<Register>(r));
    out_.move(R0, kLeft);
    out_.exit();
  }

  Assembler::Label way_out(Step step, size_t pc = 0) {
    const auto [found, is_new] = ways_out_.try_emplace(encode_step(step, pc));
    if (is_new) found->second = out_.new_label();
    return found->second;
  }
  Assembler::Label way_to(size_t target, size_t from) {
    if (target <= from) return way_out(Step::JumpBack, target);
    return target < end_ ? labels_[target - first_] : way_out(Step::JumpAhead, target);
  }

  static Register home(unsigned number, Register spare) {
    return number < kResident ? static_cast<Register>(number) : spare;
  }
  Register fetch(unsigned number, Register spare) {
    if (number >= kResident) out_.load(op::kDouble, spare, kMachine, slot(number));
    return home(number, spare);
  }
  void copy(Register into, unsigned number) {
    if (const Register from = fetch(number, into); from != into) out_.move(into, from);
  }
  void copy_operand(Register into, const Instruction& at) {
    op::from_register(at.code) ? copy(into, at.src) : out_.set(into, int64_t{at.constant});
  }
  void put_back(unsigned number, Register from) {
    if (number >= kResident) out_.store(op::kDouble, kMachine, slot(number), from);
  }
  void keep_low_half(Register value, bool with_sign = false) {
    if (!with_sign) return out_.with_register(op::kAlu | op::kMov, value, value);
    out_.with_constant(op::kAlu64 | op::kLsh, value, 32);
    out_.with_constant(op::kAlu64 | op::kArsh, value, 32);
  }

  void translate(size_t pc) {
    const Instruction& at = code_[pc];
    const Successors after(at, pc);
    const unsigned kind = op::class_of(at.code);
    if (at.code == (op::kJmp | op::kExit)) return out_.jump(way_out(Step::Exit));
    if (at.code == (op::kJmp | op::kCall))
      return out_.jump(way_out(static_cast<Step>(static_cast<int>(Step::FirstHelper) + at.constant), pc + 1));

    if (after.target) {
      branch(at, way_to(*after.target, pc));
    } else if (kind == op::kAlu || kind == op::kAlu64) {
      calculate(at);
    } else if (kind == op::kLd) {
      out_.set(home(at.dst, kLeft),
               static_cast<uint32_t>(at.constant) | static_cast<uint64_t>(code_[pc + 1].constant) << 32);
      put_back(at.dst, kLeft);
    } else {
      access(at);
    }
    if (after.next && *after.next >= end_) out_.jump(way_to(*after.next, pc));
  }

  void branch(const Instruction& at, Assembler::Label to) {
    const unsigned test = op::operation_of(at.code);
    if (test == op::kJa) return out_.jump(to);
    if (op::class_of(at.code) == op::kJmp32) {  // which rte_bpf lacks
      copy(kLeft, at.dst);
      copy_operand(kRight, at);
      for (const Register side : {kLeft, kRight}) keep_low_half(side, true);
      return out_.jump_if(test, kLeft, kRight, to);
    }
    const Register left = fetch(at.dst, kLeft);
    op::from_register(at.code) ? out_.jump_if(test, left, fetch(at.src, kRight), to)
                               : out_.jump_if(test, left, int64_t{at.constant}, kRight, to);
  }

  void calculate(const Instruction& at) {
    const unsigned operation = op::operation_of(at.code);
    const bool narrow = op::class_of(at.code) == op::kAlu;
    const Register value = operation == op::kMov ? home(at.dst, kLeft) : fetch(at.dst, kLeft);
    if (operation == op::kDiv || operation == op::kMod) {
      divide(at, value, narrow);
    } else if (operation == op::kArsh && narrow) {  // which rte_bpf lacks
      copy_operand(kRight, at);
      out_.with_constant(op::kAlu64 | op::kAnd, kRight, 31);
      keep_low_half(value, true);
      out_.with_register(op::kAlu64 | op::kArsh, value, kRight);
      keep_low_half(value);
    } else if (operation == op::kEnd || !op::from_register(at.code)) {
      out_.with_constant(at.code, value, operation == op::kNeg ? 0 : at.constant);
    } else if (at.src == at.dst) {  // the JIT shifts the wrong register when one is shifted by itself
      copy(kRight, at.src);
      out_.with_register(at.code, value, kRight);
    } else {
      out_.with_register(at.code, value, fetch(at.src, kRight));
    }
    put_back(at.dst, value);
  }

  // Always in 64 bits, since the JIT's narrow division clears the upper half of r0.
  void divide(const Instruction& at, Register value, bool narrow) {
    copy_operand(kRight, at);
    if (narrow) {
      keep_low_half(kRight);
      keep_low_half(value);
    }
    out_.jump_if(op::kJeq, kRight, 0, kThird, way_out(Step::Fault));
    // The validator itself divides any constants that it can see, and -2^63 / -1 kills the process.
    out_.store(op::kDouble, kMachine, offsetof(Machine, spill), kRight);
    out_.load(op::kDouble, kRight, kMachine, offsetof(Machine, spill));
    out_.with_register(op::kAlu64 | op::operation_of(at.code), value, kRight);
  }

  void access(const Instruction& at) {
    const bool loads = op::class_of(at.code) == op::kLdx;
    const unsigned base = loads ? at.src : at.dst;
    const bool on_stack = base == R10 && op::mode_of(at.code) != op::kAtomic;
    if (!on_stack) locate(at, base, loads);
    const Register pointer = on_stack ? kMachine : kRight;
    const size_t offset = on_stack ? offsetof(Machine, stack) + kStackBytes + at.offset : 0;
    if (loads) {
      out_.load(op::size_of(at.code), home(at.dst, kLeft), pointer, offset);
      return put_back(at.dst, kLeft);
    }
    const bool constant = op::class_of(at.code) == op::kSt;
    if (constant) out_.set(kLeft, int64_t{at.constant});
    out_.store(op::size_of(at.code), pointer, offset, constant ? kLeft : fetch(at.src, kLeft),
               op::mode_of(at.code));
  }

  // Leaves the real address in kRight, or faults.
  void locate(const Instruction& at, unsigned base, bool loads) {
    const int bytes = static_cast<int>(op::bytes_of(at.code));
    copy(kLeft, base);
    if (at.offset != 0) out_.with_constant(op::kAlu64 | op::kAdd, kLeft, at.offset);
    // A locked instruction across two cache lines would stall every core.
    if (op::mode_of(at.code) == op::kAtomic)
      out_.jump_if(op::kJset, kLeft, bytes - 1, kRight, way_out(Step::Fault));

    static_assert(offsetof(Machine, regions) == 0);
    out_.move(kRight, kLeft);
    out_.with_constant(op::kAlu64 | op::kRsh, kRight, 28);
    out_.with_constant(op::kAlu64 | op::kAnd, kRight, (kRegions - 1) * sizeof(Machine::Bounds));
    out_.move(kThird, kMachine);
    out_.with_register(op::kAlu64 | op::kAdd, kThird, kRight);

    keep_low_half(kLeft);
    out_.load(op::kWord, kRight, kThird,
              loads ? offsetof(Machine::Bounds, readable) : offsetof(Machine::Bounds, writable));
    out_.with_constant(op::kAlu64 | op::kSub, kRight, bytes);
    out_.jump_if(op::kJsgt, kLeft, kRight, way_out(Step::Fault));
    out_.load(op::kDouble, kRight, kThird, offsetof(Machine::Bounds, origin));
    out_.with_register(op::kAlu64 | op::kAdd, kLeft, kRight);
    out_.trust(kRight, kLeft);
  }

  std::span<const Instruction> code_;
  const PiecePlan& plan_;
  size_t first_;
  size_t end_;
  Assembler out_;
  std::vector<Assembler::Label> labels_;
  std::map<uint32_t, Assembler::Label> ways_out_;
};

}  // namespace

CompiledEbpf compile_ebpf(std::span<const Instruction> code) {
  const PiecePlan plan(code);
  CompiledEbpf compiled;
  for (size_t piece = 0; piece + 1 < plan.starts.size(); ++piece) {
    if (NativeCode::alive() >= NativeCode::kMostAlive)
      throw InputError(
          fmt::format("does not fit: weir holds at most {} pieces of compiled code", NativeCode::kMostAlive));
    if (!compiled.pieces.emplace_back(PieceTranslator(code, plan, piece).translate(), sizeof(Machine)))
      throw InputError("could not be compiled by rte_bpf; may this process map executable memory?");
    compiled.piece_of.resize(plan.starts[piece + 1], static_cast<uint16_t>(piece));
  }
  return compiled;
}

}  // namespace weir::bpf
