#include "weir/modules/sampling/tap.h"

#include <algorithm>

namespace weir {

Tap::Tap(TapSpec wanted, unsigned workers, std::shared_ptr<SampleSink> into)
    : spec(std::move(wanted)), rings(workers), sink(std::move(into)), one_in(std::max(spec.one_in, 1U)) {
  if (!spec.filter.empty()) filter.emplace(spec.filter);
}

TapLosses Tap::all_losses() const {
  TapLosses sum = lost;
  for (const SampleRing& ring : rings) {
    sum.samples += ring.lost_samples.get();
    sum.packets += ring.lost_packets.get();
  }
  return sum;
}

}  // namespace weir
