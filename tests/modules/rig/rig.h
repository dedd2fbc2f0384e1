#pragma once

#include <gmock/gmock.h>

#include "tests/support/frames.h"
#include "tests/support/process.h"
#include "weir/config/install.h"
#include "weir/pipeline/worker.h"
#include "weir/replay/capture.h"

namespace weir::test {

using testing::ElementsAre;
using testing::HasSubstr;

inline constexpr uint64_t kSecond = 1'000'000'000;

// A rule file with the ports wan and lan, and then `body`.
Config two_ports(const std::string& body);

// The same, with one stage `s` whose rule `r` runs these actions on every packet, and passes it.
Config acting(const std::string& actions);

// A rule file in force.
struct InForce {
  explicit InForce(Config rules, unsigned workers = 1);

  RuleInfo rule(std::string_view stage, std::string_view name) const;
  uint64_t dropped_for(DropCause cause) const;

  // Replays frames that are `gap` nanoseconds apart, and returns the trace.
  std::vector<std::string> replay(const std::vector<Bytes>& frames, uint64_t gap = kSecond);
  std::vector<Bytes> replayed(const std::string& file) const;  // such as tx.pcap

  Config config;
  Policy policy;
  ScratchDirectory scratch;
};

// One worker, and bursts for it. Belongs to one thread.
class Feeder {
 public:
  explicit Feeder(Policy& policy, unsigned worker = 0) : worker_(policy, worker) {}

  // Copies the frame into the burst. Without an arrival, the machine's clock counts.
  void add(ByteView frame, std::optional<uint64_t> arrival = {}, size_t headroom = kOfflineHeadroom);
  void arrive_on(PortIndex port) { burst_->in_port = port; }
  bool is_full() const { return size_ == kMaxBurst; }
  const Burst& send();

  // Sends a burst of one frame, and returns its verdict and the frame as it leaves.
  std::pair<std::string_view, Bytes> send(ByteView frame, size_t headroom = kOfflineHeadroom);

 private:
  Worker worker_;
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  Bytes buffers_[kMaxBurst];
  uint64_t arrivals_[kMaxBurst] = {};
  unsigned size_ = 0;
};

struct PlacedFrame {
  Bytes frame;
  size_t headroom = kOfflineHeadroom;
};

// Sends kMaxBurst frames at once, laid out as a port does it, and expects each to fare as it does alone.
void expect_full_burst_fares_as_its_frames_alone(Policy& policy, const std::vector<PlacedFrame>& frames);

// UDP from an address of either family, in a frame of this size.
Bytes frame_from(const std::string& source, size_t size = 100);

}  // namespace weir::test
