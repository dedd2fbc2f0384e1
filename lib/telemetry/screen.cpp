#include "weir/telemetry/screen.h"

#include <fmt/core.h>

#include <algorithm>
#include <cwchar>
#include <numeric>

#include "weir/base/text.h"

namespace weir::telemetry {
namespace {

constexpr size_t kColumnGap = 2;
constexpr size_t kNarrowestFigure = 7;  // so that the columns stay put while the figures change
constexpr size_t kNarrowestName = 12;

struct Clipped {
  std::string text;
  size_t width = 0;
  bool cut = false;
};

Clipped clip(std::string_view text, size_t most) {
  Clipped clipped;
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    const int cells = point.size == 0 || point.value == 0 ? -1 : wcwidth(static_cast<wchar_t>(point.value));
    const size_t width = cells < 0 ? 1 : cells;
    clipped.cut = clipped.width + width > most;
    if (clipped.cut) break;
    clipped.text += cells < 0 ? "?" : text.substr(0, point.size);
    clipped.width += width;
    text.remove_prefix(std::max<size_t>(point.size, 1));
  }
  return clipped;
}

std::string padded(std::string_view text, size_t width, bool left) {
  Clipped clipped = clip(text, width);
  if (clipped.cut && width > 0) {
    clipped = clip(text, width - 1);
    clipped.text += '~';
    ++clipped.width;
  }
  const std::string blanks(width - clipped.width, ' ');
  return left ? clipped.text + blanks : blanks + clipped.text;
}

// Of the columns that fit. Long names give way first, and then the last columns.
std::vector<size_t> column_widths(const Panel& panel, size_t rows, size_t room) {
  std::vector<size_t> widths;
  for (const Column& column : panel.columns) {
    size_t width = std::max(column.heading.size(), column.left ? 0 : kNarrowestFigure);
    for (size_t row = 0; row < rows; ++row)
      width = std::max(width, clip(panel.rows[row][widths.size()].text, room).width);
    widths.push_back(width);
  }
  while (std::accumulate(widths.begin(), widths.end(), (widths.size() - 1) * kColumnGap) > room) {
    size_t widest = 0;
    for (size_t i = 1; i < widths.size(); ++i) {
      if (!panel.columns[i].key.empty() && panel.columns[i].left && widths[i] > widths[widest]) widest = i;
    }
    if (widths[widest] > kNarrowestName || widths.size() == 1) {
      --widths[widest];
    } else {
      widths.pop_back();
    }
  }
  return widths;
}

// Each panel gets a row in turn. Its first also costs the heading, and the blank line above that.
std::vector<size_t> share_rows(const std::vector<Panel>& panels, size_t room, size_t heading_lines) {
  std::vector<size_t> shown(panels.size());
  for (bool growing = true; growing;) {
    growing = false;
    for (size_t i = 0; i < panels.size(); ++i) {
      const size_t cost = shown[i] == 0 ? 1 + heading_lines : 1;
      if (shown[i] == panels[i].rows.size() || cost > room) continue;
      room -= cost;
      ++shown[i];
      growing = true;
    }
  }
  return shown;
}

class Painter {
 public:
  Painter(size_t columns, bool styled) : columns_(columns), styled_(styled) {}

  void line(std::string_view text, std::string_view style) {
    lines.push_back(in_style(clip(text, columns_).text, style));
  }

  void panel(const Panel& shown, size_t rows) {
    const std::vector<size_t> widths = column_widths(shown, rows, columns_);
    const auto joined = [&](const auto& cell_at) {
      std::string text;
      for (size_t i = 0; i < widths.size(); ++i) {
        const Cell cell = cell_at(i);
        text.append(i == 0 ? 0 : kColumnGap, ' ');
        text += in_style(padded(cell.text, widths[i], shown.columns[i].left), cell.alarming ? kAlarm : "");
      }
      return text.erase(text.find_last_not_of(' ') + 1);
    };
    std::string heading = joined([&](size_t i) { return Cell{std::string(shown.columns[i].heading)}; });
    if (rows < shown.rows.size()) {
      const std::string hidden = fmt::format(" (+{})", shown.rows.size() - rows);
      heading = heading.substr(0, columns_ - std::min(hidden.size(), columns_)) + hidden;
    }
    if (styled_) heading.resize(columns_, ' ');
    line(heading, "7");
    for (size_t row = 0; row < rows; ++row)
      lines.push_back(joined([&](size_t i) { return shown.rows[row][i]; }));
  }

  static constexpr std::string_view kAlarm = "1;31";
  std::vector<std::string> lines;

 private:
  std::string in_style(const std::string& text, std::string_view style) const {
    return styled_ && !style.empty() ? fmt::format("\033[{}m{}\033[m", style, text) : text;
  }

  const size_t columns_;
  const bool styled_;
};

}  // namespace

std::vector<std::string> draw(const View& view, ScreenSize size, bool styled) {
  Painter painter(size.columns, styled);
  painter.line(view.title, "1");
  for (const std::string& alarm : view.alarms) painter.line(alarm, Painter::kAlarm);
  if (painter.lines.size() > size.rows) painter.lines.resize(size.rows);
  const bool spaced = size.rows >= 30;
  const std::vector<size_t> shown = share_rows(view.panels, size.rows - painter.lines.size(), spaced ? 2 : 1);
  for (size_t i = 0; i < shown.size(); ++i) {
    if (shown[i] == 0) continue;
    if (spaced) painter.lines.emplace_back();
    painter.panel(view.panels[i], shown[i]);
  }
  return std::move(painter.lines);
}

std::string view_json(const View& view) {
  Report all;
  Report& alarms = all.list("alarms");
  for (const std::string& alarm : view.alarms) alarms.add({}, alarm);
  for (const Panel& panel : view.panels) {
    Report& rows = all.list(panel.key);
    for (const std::vector<Cell>& cells : panel.rows) {
      Report& row = rows.object();
      for (size_t i = 0; i < cells.size(); ++i) {
        if (cells[i].value.index() != 0) row.add(panel.columns[i].key, cells[i].value);
      }
    }
  }
  return all.json();
}

}  // namespace weir::telemetry
