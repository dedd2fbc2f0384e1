#include "weir/modules/sampling/tap.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/cls/bpf/filter.h"

namespace weir {

// tcpdump on a live interface sees frames without their tag, so its users expect a filter to look behind one.
bpf::ClassicProgram TapSpec::compile_filter() const {
  constexpr size_t kLongestDoubled = 4096;
  constexpr std::string_view kLinkWords[] = {"vlan", "mpls", "pppoe", "geneve", "ether", "link"};
  bpf::ClassicProgram plain = bpf::compile_filter(filter);
  if (filter.size() > kLongestDoubled || std::ranges::any_of(kLinkWords, [this](std::string_view word) {
        return filter.find(word) != std::string::npos;
      }))
    return plain;
  return bpf::compile_filter(fmt::format(
      "(not ether proto 0x8100 and not ether proto 0x88a8 and ({0})) or (vlan and ({0}))", filter));
}

Tap::Tap(TapSpec wanted, unsigned workers, std::shared_ptr<SampleSink> into)
    : spec(std::move(wanted)), rings(workers), sink(std::move(into)), one_in(std::max(spec.one_in, 1U)) {
  if (!spec.filter.empty()) filter.emplace(spec.compile_filter());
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
