// Frames and expressions, drawn from a few addresses and ports so that they often meet.
#pragma once

#include <random>
#include <span>
#include <string>
#include <vector>

#include "weir/base/bytes.h"

namespace weir::test {

// In an allocation of just its size, so that AddressSanitizer sees a read past the end.
struct Frame {
  explicit Frame(ByteView from, size_t on_wire = 0)
      : bytes(from.begin(), from.end()), wire_length(std::max(on_wire, from.size())) {}
  std::string hex() const;

  std::vector<uint8_t> bytes;
  uint32_t wire_length;
};
using Frames = std::vector<Frame>;

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}
  uint32_t below(uint32_t limit) { return engine_() % limit; }
  uint32_t any() { return engine_(); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937 engine_;
};

// `whole` frames, a few with damaged bytes, and every truncation of the first `cut` of them.
Frames generated_frames(unsigned seed, size_t whole, size_t cut);
Frames captured_frames();

std::span<const char* const> listed_expressions();
// libpcap refuses some of these as matching nothing.
std::string random_expression(Dice& dice, unsigned depth);
// A conjunction, of the kind that long rule lists are made of.
std::string random_flow_expression(Dice& dice);

}  // namespace weir::test
