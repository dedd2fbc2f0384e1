#include "weir/cls/bpf/paths.h"

#include <unordered_map>

#include "weir/cls/bpf/symbol.h"

namespace weir::bpf {
namespace {

constexpr size_t kMostPathSteps = 100'000;
constexpr size_t kMostPaths = 2048;
constexpr size_t kStatesKeptPerPlace = 8;
constexpr size_t kShortProgram = 24;  // has too few paths for remembering states to pay

class PathWalker {
 public:
  // How a path ends.
  enum class End : uint8_t {
    Accepts,
    Rejects,
    Unclear,   // it may accept
    Redundant  // another path stands for it
  };

  // With `proving`, whatever might stop the program ends the path. Otherwise the path goes on, and notes what
  // it takes to get past.
  PathWalker(ClassicView program, const Facts& facts, bool proving, size_t& steps)
      : program_(program), proving_(proving), steps_(steps) {
    pending_.reserve(kShortProgram / 2);
    pending_.push_back({.facts = facts});
  }

  bool is_done() const { return pending_.empty(); }
  const Facts& facts() const { return state_.facts; }

  End walk_next_path() {
    state_ = pending_.back();
    pending_.pop_back();
    for (; steps_ != 0; --steps_) {
      const ClassicInstruction& at = program_[state_.pc];
      if (at.is_return()) return end_with(at.code == op::kRetA ? state_.a : Symbol::constant(at.k));
      if (at.goes_back()) return End::Unclear;
      if (op::class_of(at.code) == op::kLd && was_here_before()) return End::Redundant;
      if (at.is_jump() && !at.is_goto()) {
        if (!branch(at)) return End::Redundant;
      } else {
        if (!execute(at) && proving_) return End::Unclear;
        state_.pc = at.next_if_true(state_.pc);
      }
    }
    return End::Unclear;
  }

 private:
  struct State {
    uint32_t pc = 0;
    Symbol a = Symbol::constant(0);
    Symbol x = Symbol::constant(0);
    std::array<Symbol, kScratchWords> scratch;
    Facts facts;
  };

  static End end_with(const Symbol& result) {
    if (!result.is(Symbol::Kind::Constant)) return End::Unclear;
    return result.number != 0 ? End::Accepts : End::Rejects;
  }

  // Without this, a list of addresses would have as many paths as there are ways to miss them all. A is about
  // to be overwritten, so it does not count.
  bool was_here_before() {
    if (program_.size() <= kShortProgram) return false;
    std::vector<State>& earlier = seen_[state_.pc];
    for (const State& other : earlier) {
      if (other.x == state_.x && state_.facts.implies(other.facts) && other.scratch == state_.scratch)
        return true;
    }
    if (earlier.size() < kStatesKeptPerPlace) earlier.push_back(state_);
    return false;
  }

  Symbol operand(const ClassicInstruction& at) const {
    return op::from_register(at.code) ? state_.x : Symbol::constant(at.k);
  }

  // Follows first the branch that says least about the frame, which makes the most later paths redundant.
  bool branch(const ClassicInstruction& at) {
    const unsigned test = op::operation_of(at.code);
    const Symbol right = operand(at);
    const auto take = [&](State& state, bool outcome) {
      state.pc = outcome ? at.next_if_true(state.pc) : at.next_if_false(state.pc);
      return assume(test, state.a, right, outcome, state.facts);
    };
    const bool first = test == op::kJset;
    if (!take(pending_.emplace_back(state_), !first)) pending_.pop_back();
    return take(state_, first);
  }

  // False if the instruction might stop the program.
  bool execute(const ClassicInstruction& at) {
    switch (op::class_of(at.code)) {
      case op::kLd:
        return load(at, state_.a);
      case op::kLdx:
        return load(at, state_.x);
      case op::kSt:
        state_.scratch[at.k] = state_.a;
        return true;
      case op::kStx:
        state_.scratch[at.k] = state_.x;
        return true;
      case op::kAlu: {
        const unsigned operation = op::operation_of(at.code);
        state_.a = calculate(operation, state_.a, operand(at));
        return !op::from_register(at.code) || (operation != op::kDiv && operation != op::kMod);
      }
      default:
        if (at.code == op::kTax) state_.x = state_.a;
        if (at.code == op::kTxa) state_.a = state_.x;
        return true;
    }
  }

  bool load(const ClassicInstruction& at, Symbol& into) {
    const unsigned mode = op::mode_of(at.code);
    if (mode == op::kImm || mode == op::kMem || mode == op::kLen) {
      into = mode == op::kImm ? Symbol::constant(at.k) : mode == op::kMem ? state_.scratch[at.k] : Symbol{};
      return true;
    }
    Symbol address = calculate(op::kAdd, Symbol::offset({}), Symbol::constant(at.k));
    if (mode == op::kInd) {
      address = state_.x.is(Symbol::Kind::Constant) && address.is(Symbol::Kind::Offset)
                    ? calculate(op::kAdd, address, state_.x)
                : state_.x.is(Symbol::Kind::Offset) ? calculate(op::kAdd, state_.x, Symbol::constant(at.k))
                                                    : Symbol{};
    }
    if (!address.is(Symbol::Kind::Offset)) {
      into = {};
      return false;
    }
    const unsigned size = op::bytes_of(at.code);
    into = mode == op::kMsh ? Symbol::offset({.anchor = {.ip_length_at = static_cast<uint16_t>(at.k)}})
                            : Symbol::field(address.place, size);
    const bool is_there = state_.facts.reaches(address.place + size);
    state_.facts.learn_reach(address.place + size);
    return is_there;
  }

  ClassicView program_;
  bool proving_;
  size_t& steps_;
  State state_;
  std::vector<State> pending_;
  std::unordered_map<uint32_t, std::vector<State>> seen_;
};

}  // namespace

std::vector<Facts> accepting_paths(ClassicView program) {
  std::vector<Facts> paths;
  size_t steps = kMostPathSteps;
  for (PathWalker walker(program, {}, false, steps); !walker.is_done();) {
    const PathWalker::End end = walker.walk_next_path();
    if (end == PathWalker::End::Accepts || end == PathWalker::End::Unclear) paths.push_back(walker.facts());
    if (paths.size() >= kMostPaths) steps = 0;  // each of the rest then ends where it stands
  }
  return paths;
}

bool always_accepts(ClassicView program, const Facts& facts, size_t& steps) {
  for (PathWalker walker(program, facts, true, steps); !walker.is_done();) {
    const PathWalker::End end = walker.walk_next_path();
    if (end == PathWalker::End::Rejects || end == PathWalker::End::Unclear) return false;
  }
  return true;
}

}  // namespace weir::bpf
