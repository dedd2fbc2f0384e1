#include "monitors.h"

#include "console.h"
#include "weir/base/error.h"
#include "weir/pmd_afxdp/telemetry.h"
#include "weir/telemetry/prometheus.h"

namespace weir::app {
namespace {

using Source = std::shared_ptr<telemetry::OverviewMailbox>;

// Every whole number outside a list, as "verdicts_drop_packets".
void flatten_figures(const Report& object, const std::string& prefix, TelemetryAnswer& answer) {
  for (const Report* member : object.items({})) {
    const Report::Value& value = member->value();
    if (member->kind() == Report::Kind::Object) {
      flatten_figures(*member, prefix + member->key() + "_", answer);
    } else if (const auto* whole = std::get_if<uint64_t>(&value)) {
      answer.figures.emplace_back(prefix + member->key(), *whole);
    } else if (std::holds_alternative<bool>(value) ||
               std::holds_alternative<std::chrono::milliseconds>(value)) {
      answer.figures.emplace_back(prefix + member->key(), static_cast<uint64_t>(member->number()));
    }
  }
}

std::string telemetry_name(const Report& item) {
  return (item.has("stage") ? item.text("stage") + "/" : "") + item.text("name");
}

// The figures of an object; or the names in a list, or with a name the figures of that item.
TelemetryCommand telemetry_command(const Source& source, const char* name, std::string_view path,
                                   const char* help) {
  return {name, help, [source, path](std::string_view wanted) {
            const Report overview = source->fetch();
            const Report& found = overview.at(path);
            TelemetryAnswer answer;
            if (found.kind() == Report::Kind::Object) {
              flatten_figures(found, "", answer);
            } else {
              for (const Report* item : found.items({})) {
                if (wanted.empty()) answer.names.push_back(telemetry_name(*item));
                if (wanted == telemetry_name(*item)) flatten_figures(*item, "", answer);
              }
            }
            if (!wanted.empty() && answer.figures.empty()) throw InputError("there is none of that name");
            return answer;
          }};
}

}  // namespace

Monitors::Monitors(const std::optional<std::string>& metrics, size_t most_rules)
    : mailbox_(std::make_shared<telemetry::OverviewMailbox>(most_rules)) {
  if (metrics) exporter_.emplace(*metrics);
}

void Monitors::start() {
  serve_telemetry({
      telemetry_command(mailbox_, "/weir/status", "status", "The daemon's state. No parameters"),
      telemetry_command(mailbox_, "/weir/stats", "stats", "The totals. No parameters"),
      telemetry_command(mailbox_, "/weir/ports", "stats/ports",
                        "The ports. Parameters: a name, for its counters"),
      telemetry_command(mailbox_, "/weir/stages", "stats/stages",
                        "The stages. Parameters: a name, for its counters"),
      telemetry_command(mailbox_, "/weir/rules", "rules",
                        "The busiest rules. Parameters: STAGE/RULE, for its counters"),
  });
  if (!exporter_) return;
  exporter_->start([source = mailbox_] { return telemetry::prometheus_text(source->fetch()); });
  print_note("weir: metrics are at " + exporter_->url());
  if (!exporter_->is_assigned())
    print_note("weir: warning: this host does not have the address of --metrics yet");
}

}  // namespace weir::app
