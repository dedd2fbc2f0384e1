#pragma once

#include "weir/cls/bpf/classic.h"
#include "weir/cls/bpf/frame_key.h"
#include "weir/cls/engine/pattern.h"

namespace weir::bpf {

// A classic program as patterns over the stage's key, packed tightly. Each frame that the program accepts
// fits one of them, and the program accepts each frame that fits one that is not partial.
class Lowered {
 public:
  Lowered() = default;
  // May open windows, which the caller must then hold.
  Lowered(ClassicView program, bool from_network, WindowTable& table);

  void feed(engine::PatternSink& sink) const;
  WordSet windows() const { return windows_; }
  bool is_partial() const { return partial_; }

 private:
  void pack(const engine::Pattern& pattern);

  std::vector<uint32_t> cells_;
  WordSet windows_ = 0;
  bool partial_ = false;
};

}  // namespace weir::bpf
