#include "bench/gnuplot.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "bench/updates/updates_process.h"
#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir::bench {

void require_gnuplot() {
  if (find_program("gnuplot").empty())
    throw InputError("weir-bench: --chart needs gnuplot; install gnuplot-nox");
}

std::string gnuplot_data(std::string_view name, std::string_view rows) {
  return fmt::format("${} << END\n{}END\n", name, rows);
}

std::string gnuplot_cell(std::string_view text) {
  std::string cell = printable(text);
  std::ranges::replace(cell, '"', '\'');
  std::ranges::replace(cell, '\\', '/');
  return '"' + cell + '"';
}

void draw_chart(const std::string& file, size_t height, std::string_view script) {
  // gnuplot would run a file's name that starts with a bar, so it does not get the user's.
  const TemporaryDirectory scratch;
  const std::string style = fmt::format(R"(set encoding utf8
set terminal svg size 860, {} font "sans-serif,13" noenhanced background "white"
set output ARG1
set linetype 1 linecolor "#0072b2" linewidth 2 pointtype 7 pointsize 0.5
set linetype 2 linecolor "#009e73" linewidth 2 pointtype 7 pointsize 0.5
set linetype 3 linecolor "#d55e00" linewidth 2 pointtype 7 pointsize 0.5
set linetype 4 linecolor "#8c8c8c"
set style fill solid noborder
set border 3
set tics nomirror scale 0
)",
                                        height);
  const std::string drawn = scratch.path("chart.svg");
  Child({"gnuplot", "--default-settings", "-c", "/dev/stdin", drawn}, style + std::string(script)).wait();
  if (!(std::ofstream(file) << std::ifstream(drawn).rdbuf() << std::flush)) throw_errno("writing " + file);
}

}  // namespace weir::bench
