#pragma once

#include "tests/modules/rig/rig.h"
#include "tests/support/fragments.h"
#include "weir/packet/link_header.h"

namespace weir::test {

inline constexpr PortIndex kWan = 0;
inline constexpr PortIndex kLan = 1;

// One worker between ports that have MTUs, on a clock of its own. It keeps all that leaves.
class Hop final : public CopySink {
 public:
  explicit Hop(Policy& policy, unsigned worker = 0) : worker_(policy, worker) {}

  // In bursts of that size.
  void send(const std::vector<Bytes>& frames, PortIndex port = kWan, size_t at_once = kMaxBurst) {
    for (size_t from = 0; from < frames.size(); from += at_once) {
      Burst& burst = *burst_;
      burst.size = std::min(at_once, frames.size() - from);
      burst.in_port = port;
      burst.find_headroom = headroom_from_buffer;
      burst.copies = this;
      burst.nanoseconds = arrivals_;
      for (unsigned i = 0; i < burst.size; ++i) {
        const Bytes& frame = frames[from + i];
        buffers_[i].assign(kOfflineHeadroom, 0);
        buffers_[i].insert(buffers_[i].end(), frame.begin(), frame.end());
        burst.buffer[i] = buffers_[i].data();
        burst.set_frame(i, buffers_[i].data() + kOfflineHeadroom, frame.size(), frame.size());
        arrivals_[i] = now;
      }
      worker_.release_held(burst);
      worker_.process(burst);
      send_by_verdict(burst, burst.all());
      worker_.release_held(burst);
    }
  }
  void wait(uint64_t nanoseconds = 0) {
    arrivals_[0] = now += nanoseconds;
    worker_.release_held(*burst_);
  }
  std::vector<Bytes> take(PortIndex port) { return std::exchange(sent[port], {}); }

  void send_copies(const Burst& burst, PacketMask packets, PortIndex port) noexcept override {
    for (const unsigned i : Bits(packets)) {
      const bool fits = burst.length[i] <= size_with_tags(burst.data[i], burst.length[i]) + mtus[port];
      (fits ? sent[port] : too_big)
          .emplace_back(reinterpret_cast<const char*>(burst.data[i]), burst.length[i]);
    }
  }
  void send_by_verdict(const Burst& burst, PacketMask packets) noexcept override {
    for (const unsigned i : Bits(packets)) {
      if (burst.verdict[i] == Verdict::Pass)
        passed.emplace_back(reinterpret_cast<const char*>(burst.data[i]), burst.length[i]);
      if (burst.verdict[i] == Verdict::Forward || burst.verdict[i] == Verdict::Tx)
        send_copies(burst, just_packet(i), burst.out_port[i]);
    }
  }
  uint32_t mtu(PortIndex port) const noexcept override { return mtus[port]; }

  uint32_t mtus[2] = {1500, 1500};
  uint64_t now = 0;
  std::vector<Bytes> sent[2];
  std::vector<Bytes> passed;
  std::vector<Bytes> too_big;

 private:
  Worker worker_;
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  std::vector<uint8_t> buffers_[kMaxBurst];
  uint64_t arrivals_[kMaxBurst] = {};
};

}  // namespace weir::test
