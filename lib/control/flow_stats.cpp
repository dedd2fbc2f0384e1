#include "weir/control/flow_stats.h"

#include <fmt/core.h>

namespace weir::control {

std::string flow_stats_text(const Policy& policy) {
  const std::optional<FlowReport> report =
      policy.offload() != nullptr ? policy.offload()->flow_report() : std::nullopt;
  if (!report) return "";
  std::string text;
  if (report->installed != 0) {
    text = fmt::format("flows in XDP: {} now{}, {} so far; {} of their packets never reached a queue\n",
                       report->entries, report->active ? "" : " (off, or a capture is open)",
                       report->installed, report->traffic().packets);
  }
  std::string reasons;
  for (size_t i = 0; i < report->declined.size(); ++i) {
    if (report->declined[i] == 0) continue;
    reasons +=
        fmt::format("{}{} {}", reasons.empty() ? "" : ", ", kFlowObstacleNames[i], report->declined[i]);
  }
  return reasons.empty() ? text
                         : fmt::format("{}busy flows left to the workers, by cause: {}\n", text, reasons);
}

Report flow_stats_report(const FlowReport& flows) {
  Report out;
  out.add("active", flows.active,
          Metric::gauge("xdp_flows_active", "1 while the flow table in XDP is in force."));
  out.add_traffic(flows.traffic());
  out.add("entries", flows.entries, Metric::gauge("xdp_flows", "Flows in that table."));
  out.add("capacity", flows.capacity, Metric::gauge("xdp_flows_capacity", "Flows that it can hold."));
  out.add("installed", flows.installed,
          Metric::counter("xdp_flows_installed_total", "Flows that were put there."));
  out.add("aged", flows.aged, Metric::counter("xdp_flows_aged_total", "Flows that left it idle."));
  out.add("voided", flows.voided,
          Metric::counter("xdp_flows_voided_total", "Flows that a change took out of it."));

  Report& verdicts = out.object("verdicts");
  for (unsigned i = 0; i < static_cast<unsigned>(Verdict::Aborted); ++i) {
    verdicts
        .add(kVerdictNames[i], flows.verdicts[i],
             Metric::counter("xdp_flow_{}_total", "Handled by the flow table in XDP."))
        .label("verdict", kVerdictNames[i]);
  }
  Report& declined = out.object("declined");
  for (size_t i = 0; i < flows.declined.size(); ++i) {
    declined
        .add(kFlowObstacleNames[i], flows.declined[i],
             Metric::counter("xdp_flows_declined_total", "Busy flows that were left to the workers."))
        .label("cause", kFlowObstacleNames[i]);
  }
  return out;
}

}  // namespace weir::control
