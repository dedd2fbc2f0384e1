#include "weir/control/service.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/control/batch_decoder.h"
#include "weir/control/command_log.h"
#include "weir/control/map_command.h"
#include "weir/control/reload_report.h"
#include "weir/control/rule_listing.h"
#include "weir/control/stats.h"
#include "weir/modules/balancer/service_command.h"
#include "weir/modules/conntrack/conntrack_command.h"
#include "weir/modules/sets/set_command.h"
#include "weir/replay/explain.h"
#include "weir/replay/in_port.h"

namespace weir::control {

Service::Service(Policy& policy, Config config, const ControlSocket& socket, ServerHooks hooks,
                 const ServerLimits& limits)
    : policy_(policy),
      log_(hooks.log),
      hooks_(with_own_log(std::move(hooks))),
      most_request_bytes_(limits.request_bytes),
      expiry_(policy),
      sets_(policy),
      reloader_(policy, config, socket, hooks_, expiry_, sets_) {
  if (hooks_.state != nullptr) {
    saver_.emplace(*hooks_.state, FileRules(policy.layout(), config),
                   Saver::Parts{policy, sets_, expiry_, reloader_, log_}, limits);
  }
  expiry_.on_expired = [this](std::span<const Change> deletions) {
    log_.rules_changed(policy_.version(), deletions);
    if (saver_) saver_->rules_expired(deletions);
  };
}

ServerHooks Service::with_own_log(ServerHooks hooks) {
  hooks.log = [this](std::string_view line) { log_.event(policy_.version(), line); };
  return hooks;
}

bool Service::commits(const Request& request) noexcept {
  if (request.type == wire::Type::Batch) return true;
  const std::string_view name = Command::name_in(request);
  return name == "apply" || name == "rollback" || name == "set";
}

void Service::answer(const Request& request, const ClientCounts& clients, const Caller& caller,
                     Listener& listener, Bytes& out) {
  log_.act_for(caller.peer);
  try {
    Reply reply(out);
    if (saver_ && !caller.wait) reply.saves();
    if (request.type == wire::Type::Command) {
      const Command command(request);
      if (!listener.answer(command, policy_, reply) && !run_watch_command(command, clients, caller, reply))
        run_command(command, clients, reply);
      if (is_logged_change(command))
        log_.changed(policy_.version(), [&command] { return describe_command(command); });
      reply.done(wire::Status::Ok, policy_.version());
    } else if (run_batch(request, reply)) {
      reply.done(wire::Status::Ok, policy_.version());
    } else {
      reply.done(wire::Status::BadInput, policy_.version(), "the batch was refused, and nothing was changed");
    }
  } catch (const InputError& error) {
    Reply(out).done(wire::Status::BadInput, policy_.version(), error.what());
  } catch (const std::bad_alloc&) {
    Reply(out).done(wire::Status::Failed, policy_.version(), kOutOfMemory);
  } catch (const std::exception& error) {
    Reply(out).done(wire::Status::Failed, policy_.version(), error.what());
  }
  constexpr size_t kKeptChanges = 65536;
  if (changes_.capacity() > kKeptChanges) changes_ = std::vector<Change>();
}

bool Service::run_batch(const Request& request, Reply& reply) {
  DecodedBatch batch(request, policy_, changes_, most_request_bytes_);
  // With changes that cannot even be read, the rest are still tried, so that one reply lists every error.
  const bool dry_run = request.dry_run || batch.has_refusals();
  if (!dry_run && batch.has_ttl()) expiry_.watch(batch.changes());
  if (!dry_run && batch.made_up_name() && batch.changes().size() == 1) {
    reply.note("the rule has no name, so it goes by " + yaml_scalar(batch.changes().front().rule.name));
  }
  std::vector<ChangeError> errors;
  if (!batch.changes().empty()) errors = policy_.commit({.changes = batch.changes(), .dry_run = dry_run});
  if (errors.empty() && !dry_run && !batch.changes().empty()) {
    if (saver_) saver_->batch_made(request, batch.changes(), batch.has_text());
    log_.rules_changed(policy_.version(), batch.changes());
  }
  if (errors.empty() && !batch.has_refusals()) return true;
  for (const DecodedBatch::Refusal& refusal : batch.merge_refusals(std::move(errors))) {
    reply.change_error(refusal.index, refusal.position, refusal.message);
  }
  return false;
}

DaemonState Service::daemon_state(const ClientCounts& clients) {
  return {policy_, reloader_, read_ports(), clients, started_, congested(), saver_ ? &*saver_ : nullptr};
}

void Service::run_command(const Command& command, const ClientCounts& clients, Reply& reply) {
  const std::string_view name = command.name();
  if (name == "status") {
    command.takes({"format"});
    const DaemonState state = daemon_state(clients);
    reply.output(command.wants_json() ? status_json(state) : status_text(state));
    if (!state.ports.hung_lcores.empty()) reply.note(describe_hung_workers(state.ports) + "; restart weir");
    for (const PortReport& port : state.ports.ports) {
      for (const std::string& fault : port.faults) {
        reply.note(fmt::format("port {}: {}", quote_for_message(port.name), fault));
      }
      if (!port.gone) continue;
      reply.note(fmt::format("the interface {} is gone", quote_for_message(port.iface)));
    }
  } else if (name == "stats") {
    command.takes({"format", "all"});
    reply.output(command.wants_json() ? stats_json(policy_, read_ports())
                                      : stats_text(policy_, read_ports(), command.flag("all")));
  } else if (name == "rules") {
    command.takes({"format"});
    command.wants_json() ? list_rules_json(policy_, reply)
                         : list_rules_yaml(policy_, reloader_.settings(), sets_, reply);
  } else if (name == "apply") {
    run_apply(command, reply);
  } else if (name == "confirm") {
    command.takes({});
    reloader_.confirm();
  } else if (name == "rollback") {
    command.takes({});
    reloader_.roll_back("on request");
  } else if (name == "set") {
    run_set_command(sets_, reloader_.settings().host, command, reply);
  } else if (name == "sets") {
    run_sets_command(sets_, command, reply);
  } else if (name == "conntrack") {
    run_conntrack_command(policy_, command, reply);
  } else if (name == "service") {
    if (run_service_command(policy_, command, reply) && saver_)
      saver_->service_changed(command.text("service"));
  } else if (name == "map") {
    run_map_command(policy_, command, reply);
  } else if (name == "explain") {
    run_explain(command, reply);
  } else {
    throw InputError(
        fmt::format("the daemon has no command {}; is it older than the client?", quote_for_message(name)));
  }
}

void Service::run_apply(const Command& command, Reply& reply) {
  command.takes({"format", "file", "text", "dry_run", "drop_orphans", "confirm_within_ms"});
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
    for (const std::string& warning : next.warnings) reply.note(warning);
    if (json) {
      reply.output(fmt::format("{{\"dry_run\":{},{}}}\n", options.dry_run, differences_json(plan, settings)));
    } else {
      reply.output(differences_text(plan, options.dry_run ? SIZE_MAX : kMostListed));
      reply.output(summarize_reload(plan, settings) + "\n");
    }
  };
  reloader_.apply(
      file, [&] { return parse_config(command.text("text"), file); }, options, report);
}

void Service::run_explain(const Command& command, Reply& reply) {
  constexpr size_t kLongestFrame = size_t{1} << 20;
  command.takes({"format", "frame", "wire_length", "in_port", "queue"});
  if (command.text("frame").size() > kLongestFrame) {
    throw InputError(fmt::format("the frame is longer than {} bytes", kLongestFrame));
  }
  const Probe probe{.frame = Bytes(command.text("frame")),
                    .wire_length = static_cast<uint32_t>(command.number("wire_length", UINT32_MAX)),
                    .in_port = std::string(command.text("in_port")),
                    .queue = static_cast<uint16_t>(command.number("queue", kMaxQueues - 1))};
  const Config& settings = reloader_.settings();
  reply.output(explain(policy_, shown_name(settings.file), host_on_port(settings, probe.in_port), probe,
                       command.wants_json() ? ExplainFormat::Json : ExplainFormat::Text));
}

std::chrono::milliseconds Service::keep_house() noexcept {
  using std::chrono::milliseconds;
  log_.act_for({});
  try {
    const Deadline now = std::chrono::steady_clock::now();
    const auto is_due = [&](std::optional<Deadline> time) { return time && *time <= now; };
    if (is_due(reloader_.roll_back_at()) && !congested())
      reloader_.roll_back_unconfirmed("not confirmed in time");
    if (reload_wanted_ && !congested()) {
      reload_wanted_ = false;
      if (hooks_.supervisor != nullptr) hooks_.supervisor->reloading();
      reloader_.reload();
      if (hooks_.supervisor != nullptr) hooks_.supervisor->ready(reloader_.last_event());
    }
    if (is_due(expiry_.next()) && !congested()) expiry_.expire(now);
    if (is_due(sets_.next_expiry()) && !congested()) {
      const Version before = policy_.version();
      sets_.expire(now);
      if (policy_.version() != before) log_.changed(policy_.version(), [] { return "set entries expired"; });
    }
    expiry_.tidy();
    check_fitness(now);

    milliseconds wait = policy_.maintain();
    if (saver_) wait = std::min(wait, saver_->keep_house());
    if (hooks_.supervisor != nullptr)
      wait = std::min(wait, hooks_.supervisor->feed([this] { return describe_hung_workers(read_ports()); }));
    for (RuleScan* scan : {&rule_totals_, &rule_rates_}) {
      if (scan->work()) wait = {};
    }
    if (congested()) return milliseconds(1);
    if (reload_wanted_) return milliseconds(0);
    for (const std::optional<Deadline>& time :
         {reloader_.roll_back_at(), expiry_.next(), sets_.next_expiry(), log_.sum_up()}) {
      if (time) wait = std::min(wait, time_left(*time));
    }
    return wait;
  } catch (const std::exception&) {
    return milliseconds(10);  // out of memory, with nothing lost: it is all still due
  }
}

std::string Service::summary() { return stats_text(policy_, read_ports()); }

}  // namespace weir::control
