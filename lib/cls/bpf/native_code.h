#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "weir/cls/bpf/assembler.h"

struct rte_bpf;

namespace weir::bpf {

// Covers every address of a process.
inline constexpr uint64_t kAddressMask = (uint64_t{1} << 57) - 1;

// A program compiled by rte_bpf, which needs no EAL. Any thread may run it.
class NativeCode {
 public:
  // Each takes two memory mappings, of which Linux allows a process 65,530.
  static constexpr size_t kMostAlive = 16384;

  NativeCode() = default;
  // Stays empty if rte_bpf refuses the program or cannot compile it, or if too many are alive. The program
  // jumps only forward, and gets a pointer to `context_size` bytes.
  NativeCode(std::span<const Instruction> code, size_t context_size);

  static size_t alive();

  explicit operator bool() const { return function_ != nullptr; }
  // The sanitizer would look for a type signature in front of the code.
#ifdef __clang__
  __attribute__((no_sanitize("function")))
#endif
  uint64_t
  operator()(void* context) const noexcept {
    return function_(context);
  }

 private:
  struct Destroy {
    void operator()(rte_bpf* program) const noexcept;
  };

  // Gives the machine code, or none.
  std::span<const uint8_t> compile(std::span<const Instruction> code, size_t context_size);

  uint64_t (*function_)(void*) = nullptr;
  std::unique_ptr<rte_bpf, Destroy> program_;
};

}  // namespace weir::bpf
