// The parts that the charts are made of.
#pragma once

#include <string>
#include <string_view>

namespace weir::bench {

inline constexpr double kChartWidth = 860;
inline constexpr std::string_view kPeerColour = "#8c8c8c";
inline constexpr std::string_view kHeadingStyle = "font-size='15' font-weight='bold'";

std::string svg_text(double x, double y, std::string_view text, std::string_view style = "");
std::string svg_line(double x1, double y1, double x2, double y2);
std::string svg_bar(double x, double y, double length, double height, std::string_view colour);
std::string svg_document(std::string_view title, double height, std::string_view body);

void write_chart(const std::string& file, std::string_view document);  // throws Error

}  // namespace weir::bench
