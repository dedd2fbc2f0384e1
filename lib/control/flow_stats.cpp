#include "weir/control/flow_stats.h"

#include <fmt/core.h>

namespace weir::control {
namespace {

std::optional<FlowReport> read_flow_report(const Policy& policy) {
  return policy.offload() != nullptr ? policy.offload()->flow_report() : std::nullopt;
}

}  // namespace

std::string flow_stats_text(const Policy& policy) {
  const std::optional<FlowReport> report = read_flow_report(policy);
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

std::string flow_stats_json(const Policy& policy) {
  const std::optional<FlowReport> report = read_flow_report(policy);
  if (!report) return "";
  const Traffic all = report->traffic();
  std::string json = fmt::format(
      R"(,"xdp_flows":{{"active":{},"packets":{},"bytes":{},"entries":{},"capacity":{},"installed":{},)"
      R"("aged":{},"voided":{},"verdicts":{{)",
      report->active, all.packets, all.bytes, report->entries, report->capacity, report->installed,
      report->aged, report->voided);
  for (unsigned i = 0; i < static_cast<unsigned>(Verdict::Aborted); ++i) {
    json += fmt::format(R"({}"{}":{{"packets":{},"bytes":{}}})", i == 0 ? "" : ",", kVerdictNames[i],
                        report->verdicts[i].packets, report->verdicts[i].bytes);
  }
  json += R"(},"declined":{)";
  for (size_t i = 0; i < report->declined.size(); ++i)
    json += fmt::format(R"({}"{}":{})", i == 0 ? "" : ",", kFlowObstacleNames[i], report->declined[i]);
  return json + "}}";
}

}  // namespace weir::control
