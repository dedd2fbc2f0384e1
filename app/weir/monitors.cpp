#include "monitors.h"

#include "console.h"
#include "weir/base/text.h"
#include "weir/telemetry/prometheus.h"
#include "weir/pmd_afxdp/telemetry.h"

namespace weir::app {
namespace {

using Source = std::shared_ptr<monitor::OverviewSource>;

// Every whole number outside a list, as "verdicts_drop_packets".
void flatten_figures(const Node& object, const std::string& prefix, TelemetryAnswer& answer) {
  for (const Member& member : object.members()) {
    const std::string_view key = member.key.text();
    if (member.value.kind() == Node::Kind::Map) {
      flatten_figures(member.value, std::string(prefix).append(key).append("_"), answer);
    } else if (const auto number = parse_number(monitor::figure_of(member.value));
               number && key != "name" && key != "stage") {
      answer.figures.emplace_back(std::string(prefix).append(key), *number);
    }
  }
}

std::string telemetry_name(const Node& item) {
  const std::string_view stage = monitor::text_at(item, "stage");
  return std::string(stage).append(stage.empty() ? "" : "/").append(monitor::text_at(item, "name"));
}

// The figures of an object; or the names in a list, or with a name the figures of that item.
TelemetryCommand telemetry_command(const Source& source, const char* name, std::string_view path,
                                   const char* help) {
  return {name, help, [source, path](std::string_view wanted) {
            const YamlDocument overview = source->fetch();
            const Node& found = monitor::node_at(overview.root(), path);
            TelemetryAnswer answer;
            if (found.kind() == Node::Kind::Map) flatten_figures(found, "", answer);
            for (const Node& item : monitor::items_at(found, "")) {
              if (wanted.empty()) answer.names.push_back(telemetry_name(item));
              if (wanted == telemetry_name(item)) flatten_figures(item, "", answer);
            }
            if (!wanted.empty() && answer.figures.empty()) throw InputError("there is none of that name");
            return answer;
          }};
}

}  // namespace

Monitors::Monitors(const std::string& control_socket, const std::optional<std::string>& metrics,
                   size_t most_rules)
    : source_(std::make_shared<monitor::OverviewSource>(control_socket, most_rules)) {
  if (metrics) exporter_.emplace(*metrics);
}

void Monitors::start() {
  serve_telemetry({
      telemetry_command(source_, "/weir/status", "status", "The daemon's state. No parameters"),
      telemetry_command(source_, "/weir/stats", "stats", "The totals. No parameters"),
      telemetry_command(source_, "/weir/ports", "stats/ports",
                        "The ports. Parameters: a name, for its counters"),
      telemetry_command(source_, "/weir/stages", "stats/stages",
                        "The stages. Parameters: a name, for its counters"),
      telemetry_command(source_, "/weir/rules", "rules",
                        "The busiest rules. Parameters: STAGE/RULE, for its counters"),
  });
  if (!exporter_) return;
  exporter_->start([source = source_] { return monitor::prometheus_text(source->fetch().root()); });
  print_note("weir: metrics are at " + exporter_->url());
}

}  // namespace weir::app
