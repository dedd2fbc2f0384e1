#include "weir/cls/bpf/native_code.h"

#include <rte_bpf.h>

#include <atomic>

#include "weir/cls/bpf/jumps.h"

namespace weir::bpf {
namespace {

std::atomic<size_t> programs_alive = 0;

}  // namespace

NativeCode::NativeCode(std::span<const Instruction> code, size_t context_size) {
  // Padding only lengthens jumps, so each can overflow just once. This is for a JIT with other faults.
  constexpr unsigned kMostRounds = 64;
  if (code.empty() || alive() >= kMostAlive) return;
  std::vector<Instruction> safe = with_backward_jumps(code);
  for (unsigned round = 0; round < kMostRounds && !safe.empty(); ++round) {
    const std::span<const uint8_t> machine_code = compile(safe, context_size);
    const auto overflowed = find_overflowed_jumps(safe, machine_code);
    if (!overflowed) break;
    if (overflowed->empty()) return;
    safe = with_padding(safe, *overflowed);
  }
  function_ = nullptr;
  program_.reset();
}

std::span<const uint8_t> NativeCode::compile(std::span<const Instruction> code, size_t context_size) {
  rte_bpf_xsym memory{};  // see Assembler::trust
  memory.name = "memory";
  memory.type = RTE_BPF_XTYPE_VAR;
  memory.var.desc = {.type = RTE_BPF_ARG_PTR, .size = 2 * kAddressMask};
  const rte_bpf_prm parameters{.ins = reinterpret_cast<const ebpf_insn*>(code.data()),
                               .nb_ins = static_cast<uint32_t>(code.size()),
                               .xsym = &memory,
                               .nb_xsym = 1,
                               .prog_arg = {.type = RTE_BPF_ARG_PTR, .size = context_size}};
  program_.reset(rte_bpf_load(&parameters));
  if (!program_) return {};
  ++programs_alive;

  // Loading succeeds even if the JIT has failed.
  rte_bpf_jit jit{};
  rte_bpf_get_jit(program_.get(), &jit);
  function_ = jit.func;
  return {reinterpret_cast<const uint8_t*>(jit.func), jit.func != nullptr ? jit.sz : 0};
}

size_t NativeCode::alive() { return programs_alive; }

void NativeCode::Destroy::operator()(rte_bpf* program) const noexcept {
  rte_bpf_destroy(program);
  --programs_alive;
}

}  // namespace weir::bpf
