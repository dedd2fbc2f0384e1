#include "bench/svg.h"

#include <fmt/core.h>

#include <fstream>

#include "weir/base/error.h"

namespace weir::bench {

std::string svg_text(double x, double y, std::string_view text, std::string_view style) {
  std::string escaped;
  for (const char c : text) {
    if (c == '<' || c == '>' || c == '&') {
      escaped += fmt::format("&#{};", int{c});
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return fmt::format("<text x='{:.0f}' y='{:.0f}' {}>{}</text>\n", x, y, style, escaped);
}

std::string svg_line(double x1, double y1, double x2, double y2) {
  return fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' stroke='#ddd'/>\n", x1, y1, x2, y2);
}

std::string svg_bar(double x, double y, double length, double height, std::string_view colour) {
  return fmt::format("<rect x='{}' y='{}' width='{:.1f}' height='{}' fill='{}'/>\n", x, y, length, height,
                     colour);
}

std::string svg_document(std::string_view title, double height, std::string_view body) {
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='13' fill='#222'>\n<title>{2}</title>\n"
      "<rect width='100%' height='100%' fill='#fff'/>\n{3}</svg>\n",
      kChartWidth, height, title, body);
}

void write_chart(const std::string& file, std::string_view document) {
  if (!(std::ofstream(file) << document << std::flush)) throw_errno("writing " + file);
}

}  // namespace weir::bench
