#include "bench/pipeline/clash_chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "bench/pipeline/clash_workload.h"
#include "bench/svg.h"

namespace weir::bench {
namespace {

constexpr std::string_view kTypeColours[] = {"#0072b2", "#009e73", "#d55e00"};
constexpr double kPlotWidth = 340;
constexpr double kPlotTop = 84;
constexpr double kPlotHeight = 200;
constexpr double kBarsTop = 392;
constexpr double kBarPitch = 22;

std::string with_commas(size_t count) {
  return count < 1000 ? std::to_string(count)
                      : fmt::format("{},{:03}", with_commas(count / 1000), count % 1000);
}

std::string draw_rates(const std::vector<MemoryResult>& results, Hit hit, double left,
                       std::string_view title) {
  double fastest = 1;
  double decades = 1;
  for (const MemoryResult& result : results) {
    fastest = std::max(fastest, result.mpps);
    decades = std::max(decades, std::log10(static_cast<double>(result.rules)));
  }
  const int step = 10 * static_cast<int>(std::ceil(fastest / 60));
  const double top = step * std::ceil(fastest / step);
  const auto x_of = [&](size_t rules) {
    return left + kPlotWidth * std::log10(static_cast<double>(rules)) / decades;
  };
  const auto y_of = [&](double mpps) { return kPlotTop + kPlotHeight * (1 - mpps / top); };

  std::string out = svg_text(left, kPlotTop - 14, title);
  for (int mpps = 0; mpps <= top; mpps += step) {
    out += svg_line(left, y_of(mpps), left + kPlotWidth, y_of(mpps));
    out += svg_text(left - 8, y_of(mpps) + 4, std::to_string(mpps), "text-anchor='end'");
  }
  for (size_t rules = 1; x_of(rules) < left + kPlotWidth + 1; rules *= 10)
    out += svg_text(x_of(rules), y_of(0) + 18, with_commas(rules), "text-anchor='middle'");
  out += svg_text(left + kPlotWidth / 2, y_of(0) + 36, "rules", "text-anchor='middle'");

  for (size_t type = 0; type < std::size(kClashTypes); ++type) {
    std::string points;
    for (const MemoryResult& result : results) {
      if (result.type != kClashTypes[type] || result.frame_size != 64 ||
          (result.hit != hit && result.rules != 1))
        continue;
      points += fmt::format("{:.1f},{:.1f} ", x_of(result.rules), y_of(result.mpps));
      out += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'/>\n", x_of(result.rules),
                         y_of(result.mpps), kTypeColours[type]);
    }
    out += fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>\n", points,
                       kTypeColours[type]);
  }
  return out;
}

std::string draw_bars(const std::vector<LiveResult>& results) {
  constexpr double kLeft = 300;
  constexpr double kLongest = 340;
  double fastest = 1e-9;
  for (const LiveResult& result : results) fastest = std::max(fastest, result.mpps);
  std::string out = svg_text(20, kBarsTop - 26, "Live on veth, 64-byte frames: millions of packets a second",
                             kHeadingStyle);
  double y = kBarsTop;
  for (const LiveResult& result : results) {
    std::string_view colour = kPeerColour;
    for (size_t type = 0; type < std::size(kClashTypes); ++type) {
      if (result.filter == fmt::format("weir {}", kClashTypes[type])) colour = kTypeColours[type];
    }
    const double length = kLongest * result.mpps / fastest;
    out += svg_text(20, y + 4, result.filter);
    out += svg_text(kLeft - 10, y + 4,
                    result.rules == 1 ? "one rule"
                                      : fmt::format(fmt::runtime(result.flows == 1 ? "last of {} rules"
                                                                                   : "{} rules and flows"),
                                                    with_commas(result.rules)),
                    "text-anchor='end'");
    out += svg_bar(kLeft, y - 8, length, 15, colour);
    out += svg_text(kLeft + length + 6, y + 4,
                    !result.failure.empty()
                        ? "not measured"
                        : fmt::format("{:.2f}{}", result.mpps,
                                      result.generator_is_limit ? ", the generator's limit" : ""));
    y += kBarPitch;
  }
  return out;
}

}  // namespace

std::string draw_clash_chart(const std::vector<MemoryResult>& memory, const std::vector<LiveResult>& live) {
  const double height =
      live.empty() ? kPlotTop + kPlotHeight + 50 : kBarsTop + kBarPitch * static_cast<double>(live.size());
  std::string out =
      svg_text(20, 30, "In memory, one core, 64-byte frames: millions of packets a second", kHeadingStyle);
  double x = 660;
  for (size_t type = 0; type < std::size(kClashTypes); ++type) {
    out +=
        svg_text(x, 30, kClashTypes[type], fmt::format("font-weight='bold' fill='{}'", kTypeColours[type]));
    x += 20 + 8 * static_cast<double>(kClashTypes[type].size());
  }
  out += draw_rates(memory, Hit::Last, 55, "One flow, which matches the last rule");
  out += draw_rates(memory, Hit::Spread, 480, "A flow for each rule, up to 65,536");
  return svg_document("weir-bench clash", height, out + (live.empty() ? "" : draw_bars(live)));
}

}  // namespace weir::bench
