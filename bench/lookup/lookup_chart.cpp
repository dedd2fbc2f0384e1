#include "bench/lookup/lookup_chart.h"

#include <fmt/core.h>

#include <algorithm>

#include "bench/svg.h"

namespace weir::bench {

std::string draw_lookup_chart(std::span<const RuleSet> sets, std::span<const TrialResult> results) {
  constexpr std::string_view kOwnColour = "#0072b2";
  constexpr double kLeft = 180;
  constexpr double kLongest = 600;
  constexpr double kPitch = 22;
  double fastest = 1e-9;
  for (const TrialResult& result : results) fastest = std::max({fastest, result.weir.mpps, result.acl.mpps});

  std::string out = svg_text(20, 30, "Lookups on one core, and the ratio of their rates", kHeadingStyle);
  out += svg_text(700, 30, "weir", fmt::format("font-weight='bold' fill='{}'", kOwnColour));
  out += svg_text(750, 30, "rte_acl", fmt::format("font-weight='bold' fill='{}'", kPeerColour));
  double y = 60;
  for (size_t i = 0; i < sets.size(); ++i, y += kPitch) {
    const double own = results[i].weir.mpps;
    const double peer = results[i].acl.mpps;
    out += svg_text(kLeft - 10, y + 4, sets[i].name, "text-anchor='end'");
    out += svg_bar(kLeft, y - 8, kLongest * own / fastest, 8, kOwnColour);
    if (peer == 0) continue;
    out += svg_bar(kLeft, y, kLongest * peer / fastest, 8, kPeerColour);
    out += svg_text(kLeft + kLongest * std::max(own, peer) / fastest + 6, y + 4,
                    fmt::format("{:.1f}", own / peer));
  }
  return svg_document("weir-bench lookup", y, out);
}

}  // namespace weir::bench
