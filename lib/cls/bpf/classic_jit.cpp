#include "weir/cls/bpf/classic_jit.h"

#include <algorithm>
#include <cstddef>

namespace weir::bpf {
namespace {

// The validator may take an instruction once for each path that leads to it.
constexpr uint64_t kMostClassicSteps = 8192;

class ClassicTranslator {
 public:
  explicit ClassicTranslator(ClassicView program) : program_(program), reject_(out_.new_label()) {
    for (size_t pc = 0; pc < program.size(); ++pc) arrivals_.push_back({.label = out_.new_label()});
  }

  std::vector<Instruction> translate() {
    out_.load(op::kDouble, kSpare, kContext, offsetof(ClassicContext, data));
    out_.trust(kData, kSpare);
    out_.load(op::kWord, kLength, kContext, offsetof(ClassicContext, length));
    out_.set(kA, 0);
    out_.set(kX, 0);

    uint64_t steps = 0;
    arrivals_[0].paths = 1;
    arrivals_[0].checked = 0;
    for (uint32_t pc = 0; pc < program_.size(); ++pc) {
      const ClassicInstruction& at = program_[pc];
      const Arrival here = arrivals_[pc];
      if (here.paths == 0) continue;  // the validator refuses dead code
      steps += here.paths;
      if (steps > kMostClassicSteps || at.goes_back()) return {};
      out_.bind(here.label);
      checked_ = here.checked;
      translate(at, pc);
      if (at.is_return()) continue;
      arrive(at.next_if_true(pc), here.paths);
      if (at.is_jump() && !at.is_goto()) arrive(at.next_if_false(pc), here.paths);
    }
    if (out_.is_used(reject_)) {
      out_.bind(reject_);
      out_.set(kA, 0);
      out_.exit();
    }
    return out_.finish();
  }

 private:
  static constexpr Register kA = R0, kContext = R1, kData = R2, kLength = R3, kX = R4, kSpare = R5,
                            kPointer = R6;
  static constexpr uint64_t kLongestFrame = INT32_MAX;

  struct Arrival {
    Assembler::Label label;
    uint64_t paths = 0;
    uint64_t checked = UINT64_MAX;  // every path has found the frame to be this long
  };

  static size_t scratch(uint32_t word) { return offsetof(ClassicContext, scratch) + word * sizeof(uint32_t); }

  void arrive(uint32_t pc, uint64_t paths) {
    arrivals_[pc].paths += paths;
    arrivals_[pc].checked = std::min(arrivals_[pc].checked, checked_);
  }

  void translate(const ClassicInstruction& at, uint32_t pc) {
    switch (op::class_of(at.code)) {
      case op::kLd:
        return load(at, kA);
      case op::kLdx:
        return load(at, kX);
      case op::kSt:
        return out_.store(op::kWord, kContext, scratch(at.k), kA);
      case op::kStx:
        return out_.store(op::kWord, kContext, scratch(at.k), kX);
      case op::kAlu:
        return calculate(at);
      case op::kJmp:
        return branch(at, pc);
      case op::kRet:
        if (at.code != op::kRetA) out_.set(kA, at.k);
        return out_.exit();
      default:
        return at.code == op::kTax ? out_.move(kX, kA) : out_.move(kA, kX);
    }
  }

  void load(const ClassicInstruction& at, Register into) {
    switch (op::mode_of(at.code)) {
      case op::kImm:
        return out_.set(into, at.k);
      case op::kMem:
        return out_.load(op::kWord, into, kContext, scratch(at.k));
      case op::kLen:
        return out_.load(op::kWord, into, kContext, offsetof(ClassicContext, wire_length));
      case op::kMsh:
        load_from_frame(at, into);
        out_.with_constant(op::kAlu | op::kAnd, into, 0xf);
        return out_.with_constant(op::kAlu | op::kLsh, into, 2);
      default:
        return load_from_frame(at, into);
    }
  }

  void load_from_frame(const ClassicInstruction& at, Register into) {
    const int bytes = static_cast<int>(op::bytes_of(at.code));
    const uint64_t end = uint64_t{at.k} + bytes;
    const bool indexed = op::mode_of(at.code) == op::kInd;
    if (!indexed && at.k <= INT16_MAX) {
      if (end > checked_) out_.jump_if(op::kJlt, kLength, end, kSpare, reject_);
      out_.load(op::size_of(at.code), into, kData, at.k);
    } else {
      // In 64 bits, so that the sum cannot wrap.
      out_.set(kSpare, end);
      if (indexed) out_.with_register(op::kAlu64 | op::kAdd, kSpare, kX);
      out_.jump_if(op::kJgt, kSpare, kLength, reject_);
      out_.with_constant(op::kAlu64 | op::kSub, kSpare, bytes);
      out_.with_constant(op::kAlu64 | op::kAnd, kSpare, kLongestFrame);  // gives the validator a range
      out_.move(kPointer, kData);
      out_.with_register(op::kAlu64 | op::kAdd, kPointer, kSpare);
      out_.load(op::size_of(at.code), into, kPointer, 0);
    }
    checked_ = std::max(checked_, end);
    if (bytes > 1) out_.with_constant(op::kAlu | op::kEnd | op::kFromRegister, into, bytes * 8);
  }

  void calculate(const ClassicInstruction& at) {
    const unsigned operation = op::operation_of(at.code);
    if (!op::from_register(at.code))
      return out_.with_constant(at.code, kA, operation == op::kNeg ? 0 : static_cast<int32_t>(at.k));
    if (operation == op::kDiv || operation == op::kMod) {
      // The JIT returns 0 for a divisor of 0, as libpcap does, but the validator refuses one that it can see.
      out_.store(op::kWord, kContext, scratch(kScratchWords), kX);
      out_.load(op::kWord, kX, kContext, scratch(kScratchWords));
    }
    out_.with_register(at.code, kA, kX);
    if (operation == op::kLsh || operation == op::kRsh) {
      // libpcap gives 0 for a count of 32 or more: mask with the sign of X - 32.
      out_.move(kSpare, kX);
      out_.with_constant(op::kAlu64 | op::kSub, kSpare, 32);
      out_.with_constant(op::kAlu64 | op::kArsh, kSpare, 63);
      out_.with_register(op::kAlu | op::kAnd, kA, kSpare);
    }
  }

  void branch(const ClassicInstruction& at, uint32_t pc) {
    uint32_t taken = at.next_if_true(pc);
    uint32_t other = at.next_if_false(pc);
    unsigned test = op::operation_of(at.code);
    if (taken == pc + 1 && test != op::kJset && !at.is_goto()) {
      std::swap(taken, other);
      test = test == op::kJeq ? op::kJne : test == op::kJgt ? op::kJle : op::kJlt;
    }
    if (op::from_register(at.code)) {
      out_.jump_if(test, kA, kX, arrivals_[taken].label);
    } else if (!at.is_goto()) {
      out_.jump_if(test, kA, at.k, kSpare, arrivals_[taken].label);
    }
    if (other != pc + 1) out_.jump(arrivals_[other].label);
  }

  ClassicView program_;
  Assembler out_;
  Assembler::Label reject_;
  std::vector<Arrival> arrivals_;
  uint64_t checked_ = 0;
};

}  // namespace

NativeCode compile_classic(ClassicView program) {
  return {ClassicTranslator(program).translate(), sizeof(ClassicContext)};
}

}  // namespace weir::bpf
