#pragma once

#include <deque>

#include "weir/modules/sampling/heavy_hitters.h"
#include "weir/modules/sampling/tap.h"

namespace weir::control {

// Sums samples into the heaviest addresses, prefixes, protocols, ports, TCP flags, TTLs and sizes.
class Talkers final : public SampleSink {
 public:
  static constexpr uint32_t kSamplesPerSecond = 20'000;
  static constexpr uint32_t kSnapLength = 256;

  explicit Talkers(HeavyHitters::Weight weight);

  void take(const Sample& sample) override;

  // Of everything since it was made, with `rows` for each list. What was lost is taken to be like the rest.
  std::string text(size_t rows, TapLosses lost) const;
  std::string json(size_t rows, TapLosses lost) const;

 private:
  Traffic with_losses(Traffic traffic, TapLosses lost) const;
  double seconds() const;
  double share_of_heaviest_sources(size_t count) const;
  bool a_source_stands_out() const;

  const HeavyHitters::Weight weight_;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::deque<HeavyHitters> lists_;
  Traffic total_;
  Traffic with_source_;
  uint64_t samples_ = 0;
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
};

}  // namespace weir::control
