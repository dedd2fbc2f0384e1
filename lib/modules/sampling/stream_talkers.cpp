#include "weir/modules/sampling/stream_talkers.h"

#include <algorithm>

namespace weir::control {
namespace {

// An index is safe only if it is the length of an IPv4 header.
bool keeps_to_start_of_frame(const bpf::ClassicInstruction& step) {
  namespace op = bpf::op;
  constexpr uint64_t kLongestIpv4Header = 60;
  const unsigned mode = op::mode_of(step.code);
  if (op::class_of(step.code) == op::kLdx && mode != op::kMsh) return false;
  if (op::class_of(step.code) > op::kLdx) return step.code != op::kTax;
  if (mode != op::kAbs && mode != op::kInd && mode != op::kMsh) return true;
  return (mode == op::kInd ? kLongestIpv4Header : 0) + step.k + op::bytes_of(step.code) <= WEIR_STREAM_BYTES;
}

}  // namespace

bool StreamTalkers::can_serve(const TapSpec& spec) {
  return !spec.names_rules() && std::ranges::all_of(spec.filter, keeps_to_start_of_frame);
}

StreamTalkers::StreamTalkers(SampleStream& stream, TapSpec spec, std::shared_ptr<Talkers> talkers)
    : stream_(stream), spec_(std::move(spec)), talkers_(std::move(talkers)), started_(stream.now()) {
  if (!spec_.filter.empty()) filter_.emplace(spec_.filter);
  subscription_ = stream.subscribe(*this);
  stream.catch_up();
}

void StreamTalkers::take(const StreamSample& sample) {
  if (sample.time < started_ || !spec_.takes(sample.verdict)) return;
  if (filter_ && filter_->run(sample.frame.data(), sample.frame.size(), sample.wire_length) !=
                     bpf::ClassicRunner::Result::Match)
    return;
  talkers_->take({.frame = sample.frame,
                  .wire_length = sample.wire_length,
                  .received_length = sample.wire_length,
                  .weight = sample.weight});
}

}  // namespace weir::control
