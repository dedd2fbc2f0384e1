// How packets that are decided in the kernel, and never reach a worker, still show in captures and top
// talkers. The sampling module's Sampler is the one that belongs to a policy.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "weir/packet/burst.h"
#include "weir/pipeline/spec.h"

namespace weir {

// The views need last only for the call.
struct EarlySample {
  std::span<const uint8_t> frame;  // as received; may be cut short
  uint32_t wire_length = 0;
  std::string_view stage;  // both are empty for the default verdict
  std::string_view rule;
  Verdict verdict = Verdict::Drop;
  PortIndex in_port = 0;
  uint32_t weight = 1;    // it was picked at random as one in this many
  uint32_t own_rate = 0;  // N if its rule has `sample: N`, otherwise 0
  // The last rule that it met in a stage that only monitors.
  struct {
    std::string_view stage;
    std::string_view rule;
    const Treatment* treatment = nullptr;
  } monitor;
};

// Any thread but a worker may call it.
class EarlySamples {
 public:
  virtual ~EarlySamples() = default;

  // Changes whenever the answers of one_in may have.
  virtual uint64_t generation() const = 0;

  // One in how many of a rule's packets are wanted; 0, as when nobody is listening, for none. More than that
  // may be offered, if `weight` says so. With an empty stage and rule it is the highest rate that any rule
  // with this `own_rate` needs.
  virtual uint32_t one_in(std::string_view stage, std::string_view rule, Verdict verdict,
                          uint32_t own_rate) const = 0;

  // Whether packets are wanted for having met this rule, whatever gives them their verdict later. With an
  // empty stage and rule, whether that may hold for any rule.
  virtual bool singles_out(std::string_view stage, std::string_view rule, uint32_t own_rate) const = 0;
  virtual bool is_listening() const = 0;

  // Never waits for a reader.
  virtual void offer(const EarlySample& sample) = 0;

  // Samples for which the kernel's ring had no room.
  virtual void lose(uint64_t samples) = 0;
};

}  // namespace weir
