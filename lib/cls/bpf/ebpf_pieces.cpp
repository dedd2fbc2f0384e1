#include "weir/cls/bpf/ebpf_pieces.h"

#include "weir/cls/bpf/ebpf_check.h"

namespace weir::bpf {
namespace {

constexpr uint64_t kMostPieceSteps = 8192;

// About how many instructions the validator sees for this one, with the ways out of the piece that it adds.
uint64_t steps_for(const Instruction& at) {
  switch (op::class_of(at.code)) {
    case op::kLdx:
      return at.src == R10 ? 2 : 24;
    case op::kSt:
    case op::kStx:
      return at.dst == R10 ? 2 : 24;
    case op::kJmp:
    case op::kJmp32:
      return 12;
    default:
      return 4;
  }
}

std::vector<PiecePlan::Role> find_roles(std::span<const Instruction> code) {
  using Role = PiecePlan::Role;
  std::vector<Role> roles(code.size(), Role::Dead);
  std::vector<size_t> pending;
  const auto reach = [&](size_t pc, Role role) {
    if (roles[pc] == Role::Dead) pending.push_back(pc);
    roles[pc] = std::max(roles[pc], role);
  };
  for (reach(0, Role::Entry); !pending.empty();) {
    const size_t pc = pending.back();
    pending.pop_back();
    const Successors after(code[pc], pc);
    if (after.next) reach(*after.next, code[pc].code == (op::kJmp | op::kCall) ? Role::Entry : Role::Inner);
    if (after.target) reach(*after.target, *after.target <= pc ? Role::Entry : Role::Inner);
  }
  return roles;
}

}  // namespace

PiecePlan::PiecePlan(std::span<const Instruction> code) : roles(find_roles(code)), starts{0} {
  std::vector<uint64_t> arriving(code.size());  // paths from within the piece
  uint64_t steps = 0;
  for (size_t pc = 0; pc < code.size(); ++pc) {
    if (roles[pc] == Role::Dead) continue;
    if (steps + (arriving[pc] + 1) * steps_for(code[pc]) > kMostPieceSteps) {
      starts.push_back(pc);
      steps = 0;
      for (size_t later = pc; later < code.size(); ++later) {
        if (std::exchange(arriving[later], 0) != 0) roles[later] = Role::Entry;
      }
    }
    const uint64_t paths = arriving[pc] + (roles[pc] == Role::Entry ? 1 : 0);
    steps += paths * steps_for(code[pc]);
    const Successors after(code[pc], pc);
    if (after.next && code[pc].code != (op::kJmp | op::kCall)) arriving[*after.next] += paths;
    if (after.target && *after.target > pc) arriving[*after.target] += paths;
  }
  starts.push_back(code.size());
}

}  // namespace weir::bpf
