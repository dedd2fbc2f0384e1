#pragma once

#include "weir/modules/sampling/sample_stream.h"
#include "weir/modules/sampling/talkers.h"

namespace weir::control {

// Feeds talkers from the sample stream, which unlike a tap leaves the flow table in force. Writer thread
// only.
class StreamTalkers final : private StreamConsumer {
 public:
  // The stream knows only the rule that decided, and the start of a frame. Throws InputError if the filter is
  // bad.
  static bool can_serve(const TapSpec& spec);

  StreamTalkers(SampleStream& stream, TapSpec spec, std::shared_ptr<Talkers> talkers);

  uint64_t lost() const { return stream_.lost() - lost_before_; }

 private:
  void take(const StreamSample& sample) override;

  const SampleStream& stream_;
  const uint64_t lost_before_ = stream_.lost();
  const TapSpec spec_;
  std::optional<bpf::ClassicRunner> filter_;
  const std::shared_ptr<Talkers> talkers_;
  const std::chrono::nanoseconds started_;
  SampleStream::Subscription subscription_;
};

}  // namespace weir::control
