#include "weir/telemetry/prometheus.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/telemetry/overview.h"

namespace weir::monitor {
namespace {

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::string with_label(std::string labels, std::string_view name, std::string_view value) {
  labels.append(labels.empty() ? "" : ",").append(name).append("=\"");
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') labels += '\\';
    labels += c == '\n' ? 'n' : c;
  }
  return labels + '"';
}

// The series of one metric.
struct SeriesWriter {
  void walk(const Node& node, std::string_view path, const std::string& labels) {
    if (path.empty()) return add(node, labels);
    if (node.kind() != Node::Kind::Map) return;
    std::string_view step = take_until(path, '/');
    if (step.starts_with('*')) {
      for (const Member& member : node.members()) {
        if (member.key.text() != "total")
          walk(member.value, path, with_label(labels, step.substr(1), member.key.text()));
      }
      return;
    }
    const Node& child = node_at(node, take_until(step, '['));
    for (const Node& item : child.one_or_more()) {
      std::string own = labels;
      for (std::string_view pairs = step.substr(0, step.find(']')); !pairs.empty();) {
        const std::string_view label = take_until(pairs, '=');
        own = with_label(std::move(own), label, text_at(item, take_until(pairs, ',')));
      }
      walk(item, path, own);
    }
  }

  void add(const Node& value, const std::string& labels) {
    std::string figure(value.kind() == Node::Kind::Map ? "1" : figure_of(value));
    if (figure.empty()) return;
    if (in_ms) figure = fmt::format("{:.3f}", number_at(value, "") / 1000);
    out += labels.empty() ? fmt::format("{} {}\n", name, figure)
                          : fmt::format("{}{{{}}} {}\n", name, labels, figure);
  }

  std::string name;
  bool in_ms = false;
  std::string out;
};

std::string family_text(const Node& overview, const std::string& name, std::string_view path,
                        std::string_view help) {
  SeriesWriter series{"weir_" + name, path.ends_with("_ms")};
  series.walk(overview, path, "");
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n{3}", series.name, help,
                     name.ends_with("_total") ? "counter" : "gauge", series.out);
}

}  // namespace

std::string prometheus_text(const Node& overview) {
  std::string text;
  for (const Metric& metric : all_metrics()) {
    const size_t gap = metric.name.find("{}");
    if (gap == std::string_view::npos) {
      text += family_text(overview, std::string(metric.name), metric.path, metric.help);
      continue;
    }
    for (const char* unit : {"packets", "bytes"}) {
      text += family_text(overview, std::string(metric.name).replace(gap, 2, unit),
                          fmt::format("{}/{}", metric.path, unit), metric.help);
    }
  }
  return text;
}

}  // namespace weir::monitor
