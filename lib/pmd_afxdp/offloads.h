// Does what a sender has left to a network card that is not there: between virtual machines or containers,
// frames travel with unfinished checksums, and many as one.
#pragma once

#include <optional>
#include <span>

#include "weir/netdev/host_tap.h"
#include "weir/packet/burst.h"

namespace weir {

// For frames that come without a note of what is undone. An unfinished TCP or UDP checksum, also inside a
// tunnel, holds the sum of the pseudo-header alone. A right one that looks so by chance comes out unchanged.
void finish_checksums(Burst& burst) noexcept;

// Where a whole IP packet lies in its frame.
struct IpLayer {
  uint32_t network = 0;
  uint32_t transport = 0;
  uint32_t end = 0;
  uint32_t protocol = 0;
};

// Cuts a frame from a TAP into those that a wire would have carried. Belongs to one worker.
class Segmenter {
 public:
  // False if it cannot be cut. The frame must last until done().
  [[nodiscard]] bool start(const TapHeader& header, std::span<uint8_t> frame) noexcept;
  bool done() const noexcept { return next_ == frame_.size(); }

  size_t next_size() const noexcept { return headers_ + std::min(step_, frame_.size() - next_); }
  void write_next(uint8_t* to) noexcept;
  void give_up() noexcept { next_ = frame_.size(); }

 private:
  bool find_layers(const TapHeader& header, std::span<uint8_t> frame) noexcept;
  void mend_headers(uint8_t* segment, IpLayer layer, size_t size) const noexcept;

  std::span<uint8_t> frame_;
  size_t headers_ = 0;  // the bytes that each segment repeats; 0 if the frame stays whole
  size_t step_ = 0;
  size_t next_ = 0;
  IpLayer outer_;
  std::optional<IpLayer> inner_;  // in a tunnel
  Burst parsed_{};
};

}  // namespace weir
