// The commands that belong to no module.
#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/control/dispatcher.h"
#include "weir/control/placement_watch.h"
#include "weir/control/reload_report.h"
#include "weir/control/rule_listing.h"
#include "weir/control/stats.h"
#include "weir/replay/counters.h"
#include "weir/replay/explain.h"
#include "weir/replay/in_port.h"
#include "weir/telemetry/prometheus.h"

namespace weir::control {

std::vector<CommandSpec> Dispatcher::own_commands() {
  using For = Caller::Wait::For;
  const auto own = [this](void (Dispatcher::*run)(const Call&)) { return std::bind_front(run, this); };

  // The reloader logs its three itself, since a signal or a timer may also start them.
  return {
      {.name = "status", .arguments = {"format"}, .run = own(&Dispatcher::show_status)},
      {.name = "stats", .arguments = {"format", "all"}, .run = own(&Dispatcher::show_stats)},
      {.name = "rules", .arguments = {"format"}, .run = own(&Dispatcher::show_rules)},
      {.name = "explain",
       .arguments = {"format", "frame", "wire_length", "in_port", "queue"},
       .run = own(&Dispatcher::explain_packet)},
      {.name = "apply",
       .arguments = {"format", "file", "text", "dry_run", "drop_orphans", "confirm_within_ms"},
       .run = own(&Dispatcher::apply),
       .commits = true,
       .saved = true},
      {.name = "confirm", .run = [this](const Call& /*call*/) { reloader_.confirm(); }, .saved = true},
      {.name = "rollback",
       .run = [this](const Call& /*call*/) { reloader_.roll_back("on request"); },
       .commits = true,
       .saved = true},
      {.name = "sync", .run = own(&Dispatcher::sync), .waits_for = For::Saving},
      {.name = "state", .arguments = {"format"}, .run = own(&Dispatcher::show_state)},
      {.name = "state",
       .op = "forget",
       .arguments = {"format"},
       .run = own(&Dispatcher::forget_state),
       .saved = true,
       .log = [](const Command& command) { return describe_command(command, {}); }},
      {.name = "overview",
       .arguments = {"rules"},
       .run = own(&Dispatcher::show_overview),
       .waits_for = For::RuleTotals},
      {.name = "metrics",
       .arguments = {"rules"},
       .run = own(&Dispatcher::show_metrics),
       .waits_for = For::RuleTotals},
      {.name = "top", .arguments = {"rules"}, .run = own(&Dispatcher::show_top), .waits_for = For::RuleRates},
  };
}

void Dispatcher::show_status(const Call& call) {
  const DaemonState state = daemon_state(call.clients);
  call.reply.output(call.command.wants_json() ? status_report(state).json() : status_text(state));
  if (!state.ports.hung_lcores.empty())
    call.reply.note(describe_hung_workers(state.ports) + "; restart weir");
  for (const PortReport& port : state.ports.ports) {
    for (const std::string& fault : port.faults)
      call.reply.note(fmt::format("port {}: {}", quote_for_message(port.name), fault));
    if (!port.gone) continue;
    call.reply.note(fmt::format("the interface {} is gone", quote_for_message(port.iface)));
  }
}

void Dispatcher::show_stats(const Call& call) {
  call.reply.output(call.command.wants_json() ? counters_json(stats_report(policy_, read_ports()), policy_)
                                              : stats_text(policy_, read_ports(), call.command.flag("all")));
}

void Dispatcher::show_rules(const Call& call) {
  call.command.wants_json() ? list_rules_json(policy_, call.reply)
                            : list_rules_yaml(policy_, reloader_.settings(), parts_, call.reply);
}

void Dispatcher::apply(const Call& call) {
  const Command& command = call.command;
  const std::filesystem::path file = command.text("file");
  if (!file.is_absolute())
    throw InputError("apply needs `file`, the absolute path that the text was read from");
  const ApplyOptions options{.dry_run = command.flag("dry_run"),
                             .drop_orphans = command.flag("drop_orphans"),
                             .confirm_within = std::chrono::milliseconds(
                                 command.number("confirm_within_ms", kLongestDuration.count()))};
  const bool json = command.wants_json();

  const auto report = [&](const ReloadPlan& plan, const Config& next,
                          std::span<const std::string_view> settings) {
    constexpr size_t kMostListed = 20;
    for (const std::string& warning : next.warnings) call.reply.note(warning);
    if (json) {
      call.reply.output(json_line([&](JsonWriter& out) {
        out.field("dry_run", options.dry_run);
        write_differences(out, plan, settings);
      }));
    } else {
      call.reply.output(differences_text(plan, options.dry_run ? SIZE_MAX : kMostListed));
      call.reply.output(summarize_reload(plan, settings) + "\n");
    }
  };
  const auto load = [&] {
    Config next = parse_config(command.text("text"), file);
    if (saver_ && !options.dry_run)
      next.extras.edit<AppliedFile>() = AppliedFile::of(file, command.text("text"), reloader_.start_file());
    return next;
  };
  std::optional<PlacementWatch> watch;
  if (!options.dry_run) watch.emplace(policy_);
  reloader_.apply(file, load, options, report);
  if (watch) watch->report(call.reply);
}

void Dispatcher::explain_packet(const Call& call) {
  const Command& command = call.command;
  constexpr size_t kLongestFrame = size_t{1} << 20;
  if (command.text("frame").size() > kLongestFrame) {
    throw InputError(fmt::format("the frame is longer than {} bytes", kLongestFrame));
  }
  const Probe probe{.frame = Bytes(command.text("frame")),
                    .wire_length = static_cast<uint32_t>(command.number("wire_length", UINT32_MAX)),
                    .in_port = std::string(command.text("in_port")),
                    .queue = static_cast<uint16_t>(command.number("queue", kMaxQueues - 1))};
  const Config& settings = reloader_.settings();
  call.reply.output(explain(policy_, shown_name(settings.file), host_on_port(settings, probe.in_port), probe,
                            command.wants_json() ? ExplainFormat::Json : ExplainFormat::Text));
}

Saver& Dispatcher::require_saver() {
  if (!saver_ || !saver_->is_on())
    throw InputError("weir runs without --state and leaves no filter behind, so it saves nothing");
  return *saver_;
}

void Dispatcher::sync(const Call& call) {
  const Saver& saver = require_saver();
  saver.require_saved(call.caller.wait.value().number);
}

void Dispatcher::show_state(const Call& call) {
  call.reply.output(call.command.wants_json() ? require_saver().report(true).json()
                                              : require_saver().text(true));
}

void Dispatcher::forget_state(const Call& call) {
  call.reply.note(fmt::format("forgot {} kept aside", count_of(require_saver().forget_aside(), "change")));
}

void Dispatcher::show_overview(const Call& call) {
  call.reply.output(
      overview(call.clients, call.command.number("rules", telemetry::kMostExportedRules), OverviewUse::Json)
          .json());
}

void Dispatcher::show_metrics(const Call& call) {
  call.reply.output(telemetry::prometheus_text(overview(
      call.clients, call.command.number("rules", telemetry::kMostExportedRules), OverviewUse::Metrics)));
}

void Dispatcher::show_top(const Call& call) {
  call.reply.output(
      overview(call.clients, call.command.number("rules", telemetry::kMostTopRules), OverviewUse::Top)
          .json());
}

Report Dispatcher::overview(const ClientCounts& clients, size_t rules, OverviewUse use) {
  const DaemonState state = daemon_state(clients);
  Report out;
  out.add("clock_seconds",
          Decimal{std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count(), 6});

  Report& workers = out.list("workers");
  const std::vector<double> busy =
      hooks_.read_busy_seconds ? hooks_.read_busy_seconds() : std::vector<double>();
  for (size_t id = 0; id < busy.size(); ++id) {
    Report& worker = workers.object().label("worker", std::to_string(id));
    worker.add("id", id);
    worker.add("busy_seconds", Decimal{busy[id], 6},
               Metric::counter("worker_busy_seconds_total", "Time spent on bursts that had packets."));
  }
  out.add("hung_workers", state.ports.hung_lcores.size(),
          Metric::gauge("workers_hung", "Workers that have stopped polling."));
  out.add("stats", stats_report(policy_, state.ports, true));
  out.add("status", status_report(state));
  (use == OverviewUse::Top ? rule_rates_ : rule_totals_).add_to(out, rules);
  for (const auto& part : parts_) part->add_overview(out, use);
  if (use != OverviewUse::Top) return out;

  Report& alarms = out.list("alarms");
  for (const auto& part : parts_) {
    for (const std::string& alarm : part->alarms()) alarms.add({}, alarm);
  }
  return out;
}

}  // namespace weir::control
