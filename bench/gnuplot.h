// Charts, as SVG. Line types 1 to 3 are weir's colours, and 4 is that of its peers.
#pragma once

#include <string>
#include <string_view>

namespace weir::bench {

// Throws InputError if it is not installed. Ask before the measuring starts.
void require_gnuplot();

// Defines $NAME. Each row ends in a newline.
std::string gnuplot_data(std::string_view name, std::string_view rows);
std::string gnuplot_cell(std::string_view text);

// `height` is in pixels. Throws Error.
void draw_chart(const std::string& file, size_t height, std::string_view script);

}  // namespace weir::bench
