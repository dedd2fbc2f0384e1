#include "bench/lookup/lookup_chart.h"

#include <fmt/core.h>

#include "bench/gnuplot.h"

namespace weir::bench {

void draw_lookup_chart(const std::string& file, std::span<const RuleSet> sets,
                       std::span<const TrialResult> results) {
  std::string rows;
  for (size_t i = 0; i < sets.size(); ++i)
    rows += fmt::format("{} {} {}\n", gnuplot_cell(sets[i].name), results[i].weir.mpps, results[i].acl.mpps);
  draw_chart(file, 110 + 22 * sets.size(), gnuplot_data("rates", rows) + R"(
set title "Millions of lookups a second on one core, and the ratio of the rates"
set key above right
set xrange [0:*]
set offsets 0, graph 0.05, 0, 0
set yrange [|$rates| - 0.4:-0.6]
set grid xtics
plot $rates using (0):0:(0):2:($0 - 0.36):0:yticlabels(1) with boxxyerror linetype 1 title "weir", \
     $rates using (0):0:(0):3:0:($0 + 0.36) with boxxyerror linetype 4 title "rte_acl", \
     $rates using ($2 > $3 ? $2 : $3):0:($3 > 0 ? sprintf("%.1f", $2 / $3) : "") with labels left offset 0.5, 0 notitle
)");
}

}  // namespace weir::bench
