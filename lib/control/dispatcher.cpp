#include "weir/control/dispatcher.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/control/batch_decoder.h"
#include "weir/control/map_command.h"
#include "weir/control/placement_watch.h"
#include "weir/control/stats.h"

namespace weir::control {

Dispatcher::Dispatcher(Policy& policy, Config config, const ControlSocket& socket, ServerHooks hooks,
                       const ServerLimits& limits)
    : policy_(policy),
      log_(hooks.log),
      hooks_(with_own_log(std::move(hooks))),
      most_request_bytes_(limits.request_bytes),
      expiry_(policy),
      context_{policy, log_, [this]() -> const Config& { return reloader_.settings(); },
               [this] { return read_ports(); }},
      parts_(make_daemon_parts(context_)),
      reloader_(policy, config, socket, hooks_, expiry_, parts_) {
  commands_.add(own_commands());
  commands_.add(map_commands(policy));
  for (const auto& part : parts_) commands_.add(part->commands());

  if (hooks_.state != nullptr) {
    saver_.emplace(*hooks_.state, FileRules(policy.layout(), config),
                   Saver::Parts{policy, parts_, expiry_, reloader_, log_}, limits);
    context_.saver = [this](const DaemonContext::Write& write) { saver_->module_changed(write); };
  }
  expiry_.on_expired = [this](std::span<const Change> deletions) {
    log_.rules_changed(policy_.version(), deletions);
    if (saver_) saver_->rules_expired(deletions);
  };
}

ServerHooks Dispatcher::with_own_log(ServerHooks hooks) {
  hooks.log = [this](std::string_view line) { log_.event(policy_.version(), line); };
  return hooks;
}

bool Dispatcher::commits(const Request& request) const noexcept {
  return request.type == wire::Type::Batch || commands_.commits(request);
}

std::optional<Caller::Wait> Dispatcher::begin_wait(const Request& request) noexcept {
  using For = Caller::Wait::For;
  constexpr std::chrono::seconds kLongestWait{30};
  const For what = request.type == wire::Type::Command ? commands_.waits_for(request) : For::Nothing;
  if (what == For::Nothing || (what == For::Saving && !saver_)) return std::nullopt;
  const uint64_t number =
      what == For::Saving ? saver_->hurry() : (what == For::RuleRates ? rule_rates_ : rule_totals_).request();
  return Caller::Wait{what, number, std::chrono::steady_clock::now() + kLongestWait};
}

bool Dispatcher::is_over(const Caller::Wait& wait) const noexcept {
  if (std::chrono::steady_clock::now() >= wait.give_up) return true;
  if (wait.what == Caller::Wait::For::Saving) return saver_->is_settled(wait.number);
  return (wait.what == Caller::Wait::For::RuleRates ? rule_rates_ : rule_totals_).has_finished(wait.number);
}

void Dispatcher::answer(const Request& request, const ClientCounts& clients, Caller& caller, Bytes& out) {
  log_.act_for(caller.peer);
  try {
    Reply reply(out);

    if (request.type == wire::Type::Command) {
      run_command({Command(request), reply, caller, clients});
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

bool Dispatcher::run_batch(const Request& request, Reply& reply) {
  if (saver_) saver_->begin_reply(reply);
  DecodedBatch batch(request, policy_, changes_, most_request_bytes_);
  // With changes that cannot even be read, the rest are still tried, so that one reply lists every error.
  const bool dry_run = request.dry_run || batch.has_refusals();
  if (!dry_run && batch.has_ttl()) expiry_.watch(batch.changes());
  if (!dry_run && batch.made_up_name() && batch.changes().size() == 1) {
    reply.note("the rule has no name, so it goes by " + yaml_scalar(batch.changes().front().rule.name));
  }
  std::optional<PlacementWatch> watch;
  if (!dry_run && batch.has_text() && batch.changes().size() == 1 &&
      PlacementWatch::is_worth_it(batch.changes()[0]))
    watch.emplace(policy_);
  std::vector<ChangeError> errors;
  if (!batch.changes().empty()) errors = policy_.commit({.changes = batch.changes(), .dry_run = dry_run});
  if (errors.empty() && !dry_run && !batch.changes().empty()) {
    if (saver_) saver_->batch_made(request, batch.changes(), batch.has_text());
    log_.rules_changed(policy_.version(), batch.changes());
    if (watch) watch->report(reply);
    if (saver_) saver_->end_reply(reply);
  }
  if (errors.empty() && !batch.has_refusals()) return true;
  for (const DecodedBatch::Refusal& refusal : batch.merge_refusals(std::move(errors))) {
    reply.change_error(refusal.index, refusal.position, refusal.message);
  }
  return false;
}

DaemonState Dispatcher::daemon_state(const ClientCounts& clients) {
  return {policy_, reloader_, parts_,      read_ports(),
          clients, started_,  congested(), saver_ && saver_->is_on() ? &*saver_ : nullptr};
}

void Dispatcher::run_command(const Call& call) {
  const CommandSpec& row = commands_.find(call.command);
  // Both may throw, so they come before the change.
  const bool is_dry_run = call.command.flag("dry_run");
  if (row.saved && saver_) saver_->begin_reply(call.reply);

  row.run(call);
  const auto describe = [&] { return row.log(call.command); };
  if (row.log != nullptr && !is_dry_run) log_.changed(policy_.version(), std::cref(describe));
  if (row.saved && saver_ && !is_dry_run) saver_->end_reply(call.reply);
}

void Dispatcher::serve_monitors(const ClientCounts& clients) {
  telemetry::OverviewMailbox& mailbox = *hooks_.monitors;
  if (!monitors_scan_ && mailbox.take_request()) monitors_scan_ = rule_totals_.request();
  if (!monitors_scan_ || !rule_totals_.has_finished(*monitors_scan_)) return;
  monitors_scan_.reset();
  mailbox.deliver(overview(clients, mailbox.most_rules(), OverviewUse::Metrics));
}

std::chrono::milliseconds Dispatcher::keep_house(const ClientCounts& clients) noexcept {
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

    expiry_.tidy();
    milliseconds wait = milliseconds::max();
    for (const auto& part : parts_) {
      if (const std::optional<Deadline> time = part->keep_house(now)) wait = std::min(wait, time_left(*time));
    }
    wait = std::min(wait, policy_.maintain());
    if (saver_) wait = std::min(wait, saver_->keep_house());
    if (hooks_.supervisor != nullptr)
      wait = std::min(wait, hooks_.supervisor->feed([this] { return describe_hung_workers(read_ports()); }));
    for (RuleScan* scan : {&rule_totals_, &rule_rates_}) {
      if (scan->work()) wait = {};
    }
    if (hooks_.monitors) serve_monitors(clients);
    if (monitors_scan_) wait = {};
    if (congested()) return milliseconds(1);
    if (reload_wanted_) return milliseconds(0);
    for (const std::optional<Deadline>& time : {reloader_.roll_back_at(), expiry_.next(), log_.sum_up()}) {
      if (time) wait = std::min(wait, time_left(*time));
    }
    return wait;
  } catch (const std::exception&) {
    return milliseconds(10);  // out of memory, with nothing lost: it is all still due
  }
}

void Dispatcher::finish() noexcept {
  log_.act_for({});
  if (hooks_.monitors) hooks_.monitors->close();
  // `on_exit` would otherwise keep it in force, with nothing left to roll it back.
  if (reloader_.roll_back_at() && !congested()) reloader_.roll_back_unconfirmed("weir is stopping");
  if (saver_) saver_->finish();
  log_.sum_up(true);
}

std::string Dispatcher::summary() { return stats_text(policy_, read_ports()); }

}  // namespace weir::control
