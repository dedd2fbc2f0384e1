#pragma once

#include "weir/cls/bpf/classic_jit.h"

namespace weir::bpf {

// A crafted packet can hold libpcap's code for `protochain` in its loop for ever.
inline constexpr uint32_t kMaxClassicTurns = 1024;

// Runs a classic program: compiled if it can be, and otherwise through libpcap. Any thread may run it.
class ClassicRunner {
 public:
  enum class Result : uint8_t { NoMatch, Match, Fault };

  // Leaves the rest of NativeCode's allowance to eBPF objects, which have no other way to run.
  static constexpr size_t kMostCompiled = NativeCode::kMostAlive / 4;

  // Throws InputError for a loop that cannot be bounded.
  explicit ClassicRunner(ClassicView program);

  bool is_compiled() const { return static_cast<bool>(native_); }

  Result run(const uint8_t* data, uint32_t length, uint32_t wire_length) const noexcept {
    if (!native_) return interpret(data, length, wire_length);
    ClassicContext context;
    context.data = data;
    context.length = length;
    context.wire_length = wire_length;
    return native_(&context) != 0 ? Result::Match : Result::NoMatch;
  }

 private:
  Result interpret(const uint8_t* data, uint32_t length, uint32_t wire_length) const noexcept;

  NativeCode native_;
  ClassicProgram interpreted_;
  bool loops_ = false;
};

}  // namespace weir::bpf
