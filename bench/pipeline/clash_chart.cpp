#include "bench/pipeline/clash_chart.h"

#include <fmt/core.h>

#include "bench/gnuplot.h"
#include "bench/pipeline/clash_workload.h"

namespace weir::bench {
namespace {

// A line for each stage type that was measured.
std::string plot_rates(const std::vector<MemoryResult>& results, Hit hit, std::string_view title) {
  std::string data;
  std::string lines;
  for (size_t type = 0; type < std::size(kClashTypes); ++type) {
    std::string rows;
    for (const MemoryResult& result : results) {
      if (result.type == kClashTypes[type] && result.frame_size == 64 &&
          (result.hit == hit || result.rules == 1))
        rows += fmt::format("{} {}\n", result.rules, result.mpps);
    }
    if (rows.empty()) continue;
    data += gnuplot_data(kClashTypes[type], rows);
    lines += fmt::format("${0} with linespoints linetype {1} title '{0}', ", kClashTypes[type], type + 1);
  }
  return fmt::format("{}set title '{}'\nplot {}\n", data, title, lines);
}

std::string plot_live(const std::vector<LiveResult>& results) {
  std::string rows;
  for (const LiveResult& result : results) {
    size_t type = 0;  // the one past weir's is the peers' colour
    while (type < std::size(kClashTypes) && result.filter != fmt::format("weir {}", kClashTypes[type]))
      ++type;
    const std::string load = result.rules == 1   ? "one rule"
                             : result.flows == 1 ? fmt::format("last of {} rules", result.rules)
                                                 : fmt::format("{} rules and flows", result.rules);
    const std::string figure = !result.failure.empty()
                                   ? "not measured"
                                   : fmt::format("{:.2f}{}", result.mpps,
                                                 result.generator_is_limit ? ", the generator's limit" : "");
    rows += fmt::format("{} {} {} {}\n", gnuplot_cell(result.filter + ": " + load), result.mpps, type + 1,
                        gnuplot_cell(figure));
  }
  return gnuplot_data("live", rows) + R"(
set title "Live on veth, 64-byte frames: millions of packets a second"
set origin 0, 0
set size 1, 1 - share
unset logscale
unset xlabel
unset ylabel
set grid xtics noytics
stats $live using 2 nooutput
set xrange [0:1.7 * STATS_max + 0.01]
set yrange [|$live| - 0.4:-0.6]
plot $live using (0):0:(0):2:($0 - 0.35):($0 + 0.35):3:yticlabels(1) with boxxyerror linecolor variable notitle, \
     $live using 2:0:4 with labels left offset 0.5, 0 notitle
)";
}

}  // namespace

void draw_clash_chart(const std::string& file, const std::vector<MemoryResult>& memory,
                      const std::vector<LiveResult>& live) {
  constexpr size_t kRatesHeight = 340;
  const size_t height = kRatesHeight + (live.empty() ? 0 : 90 + 22 * live.size());
  std::string script = fmt::format("share = {}.0 / {}", kRatesHeight, height) + R"(
set multiplot
set size 0.5, share
set origin 0, 1 - share
set logscale x
set yrange [0:*]
set grid ytics
set key bottom left
set xlabel "rules"
set ylabel "Mpps in memory, one core, 64 bytes"
)";
  script += plot_rates(memory, Hit::Last, "One flow, which matches the last rule");
  script += "set origin 0.5, 1 - share\nset yrange [0:GPVAL_Y_MAX]\n";
  script += plot_rates(memory, Hit::Spread, "A flow for each rule, up to 65,536");
  draw_chart(file, height, script + (live.empty() ? "" : plot_live(live)) + "unset multiplot\n");
}

}  // namespace weir::bench
