// Tables that fit themselves to a terminal. Plain values, for any thread.
#pragma once

#include <string>
#include <vector>
#include "weir/telemetry/report.h"

namespace weir::telemetry {

struct Cell {
  std::string text;
  Report::Value value;  // for JSON; null if the cell is only for the eye
  bool alarming = false;
};

struct Column {
  std::string_view heading;
  std::string_view key;  // in JSON
  bool left = false;
};

// The columns and the rows that matter least come last, since those are the first to go.
struct Panel {
  std::string_view key;
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
};

struct View {
  std::string title;
  std::vector<std::string> alarms;
  std::vector<Panel> panels;
};

struct ScreenSize {
  size_t columns = 0;
  size_t rows = 0;
};

// No more and no wider lines than fit. What the locale cannot show becomes '?'. `styled` allows escape
// sequences.
std::vector<std::string> draw(const View& view, ScreenSize size, bool styled);

std::string view_json(const View& view);

}  // namespace weir::telemetry
