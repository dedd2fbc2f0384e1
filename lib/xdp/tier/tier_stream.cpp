// Carries the sample stream's pace to XDP, and its samples back.
#include "weir/modules/sampling/sample_stream.h"
#include "weir/xdp/tier/tier.h"

namespace weir::tier {

void Tier::feed_stream(bool all) noexcept {
  kernel_.pace_stream(stream_.pace());
  const auto offer = [this](const KernelSample& taken) {
    StreamSample sample{.frame = taken.frame,
                        .wire_length = taken.wire_length,
                        .weight = taken.weight,
                        .time = taken.time,
                        .in_port = taken.port,
                        .out_port = taken.port,
                        .in_kernel = true};
    const PlanVersion* const version =
        current_ && current_->side() == taken.side ? current_.get() : previous_.get();
    const bool is_known = taken.side ? version != nullptr && version->describe(taken.slot, sample)
                                     : describe_flow && describe_flow(taken.slot, sample);
    is_known ? stream_.offer(sample) : stream_.lose(1);
  };
  stream_.lose(kernel_.take_stream(all, std::cref(offer)));
}

}  // namespace weir::tier
