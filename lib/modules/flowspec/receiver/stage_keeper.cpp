#include "weir/modules/flowspec/receiver/stage_keeper.h"

#include <fmt/core.h>

#include <utility>

#include "weir/base/text.h"

namespace weir::flowspec {
namespace {

constexpr std::chrono::milliseconds kAttachPause{200};
constexpr std::chrono::milliseconds kReportPause{500};
// Under the usual hold time, so that a daemon that hangs does not cost the session.
constexpr std::chrono::seconds kDaemonPatience{30};

}  // namespace

Time StageKeeper::keep(const Status& status) {
  try {
    if (!in_step_ && Clock::now() >= attach_at_) attach();
    if (client_) {
      if (Clock::now() >= renew_at_ && !table_.renew_slice()) renew_at_ = Clock::now() + settings_.keep / 2;
      if (!table_.changes().empty() || status != reported_ || afresh_ || Clock::now() >= report_at_)
        commit_changes(status);
      return std::min(report_at_, renew_at_);
    }
  } catch (const InputError& error) {
    if (!has_attached_) throw;
    lose_daemon(error.what());
  } catch (const Error& error) {
    lose_daemon(error.what());
  }
  table_.forget_changes();  // attaching finds them again
  return attach_at_;
}

void StageKeeper::attach() {
  if (!client_) client_.emplace(settings_.socket, kDaemonPatience);
  std::string ports;
  std::string stages;
  for (const auto& [route_target, redirect] : table_.settings().translation.redirects)
    (redirect.verdict == client::Verdict::Goto ? stages : ports) += redirect.target + '\n';
  const client::Answer answer = client_->command("flowspec", {{"op", "attach"},
                                                              {"version", std::to_string(kRecordsVersion)},
                                                              {"stage", settings_.stage},
                                                              {"check", has_attached_ ? "0" : "1"},
                                                              {"ports", ports},
                                                              {"stages", stages}});
  const StageContent content = StageContent::decode(answer.output);
  const Time now = Clock::now();
  table_.reconcile(content, now, now + settings_.keep);
  if (!has_attached_ || !trouble_.empty())
    log_(fmt::format("filling the stage {}, which has {} FlowSpec rules", settings_.stage,
                     content.rules.size()));
  has_attached_ = in_step_ = afresh_ = true;
  trouble_.clear();
  attach_at_ = now + kAttachPause;
  renew_at_ = now + settings_.keep / 2;
}

void StageKeeper::commit_changes(const Status& status) {
  for (;;) {
    const RouteTable::Changes changes = table_.changes();
    const Time now = Clock::now();
    client::Batch batch;
    for (const std::string& name : changes.stray_rules) batch.remove_if_exists(settings_.stage, name);
    std::vector<RouteTable::Entry*> owners(batch.size());
    for (RouteTable::Entry* entry : changes.routes) {
      add_rules(batch, *entry, now);
      owners.resize(batch.size(), entry->is_in_force() ? entry : nullptr);
    }
    const client::Result result = batch.empty() ? client::Result() : client_->commit(batch);
    if (result.ok()) break;
    report(status, {}, false);  // throws if the stage itself is gone, which is no route's fault
    for (const client::ChangeError& error : result.errors) {
      if (error.index >= owners.size() || owners[error.index] == nullptr) throw Error(error.message);
      table_.refuse(*owners[error.index], error.message);
    }
  }
  Bytes records;
  for (const RouteTable::Entry* entry : table_.changes().routes) append_record(records, *entry);
  table_.forget_changes();
  // Somebody else has deleted some if the count is off.
  if (report(status, records, std::exchange(afresh_, false)) != table_.rule_count()) in_step_ = false;
}

void StageKeeper::add_rules(client::Batch& batch, const RouteTable::Entry& entry, Time now) const {
  using std::chrono::milliseconds;
  if (!entry.is_in_force()) {
    for (size_t index = 0; index < entry.matches.size(); ++index)
      batch.remove_if_exists(settings_.stage, rule_name(entry.name, index));
    return;
  }
  const RuleTreatment treatment(entry.route.actions, table_.settings().translation, entry.name,
                                entry.matches.size(), entry.place);
  // Just before a renewal, `keep` is still left.
  const milliseconds ttl =
      entry.state == RouteState::Stale
          ? std::max(std::chrono::ceil<milliseconds>(entry.stale_until - now), milliseconds(1))
          : settings_.keep + settings_.keep / 2;
  for (size_t index = 0; index < entry.matches.size(); ++index) {
    const Bytes& match = entry.matches[index];
    batch.put(
        settings_.stage,
        client::Rule{.name = rule_name(entry.name, index),
                     .match = goes_on(entry.route.actions) ? match_before_place(match, entry.place) : match,
                     .verdict = treatment.verdict,
                     .target = treatment.target,
                     .actions = treatment.actions,
                     .priority = entry.priority,
                     .ttl = ttl});
  }
}

// Returns the number of its rules in the stage.
size_t StageKeeper::report(const Status& status, ByteView routes, bool afresh) {
  const client::Answer answer =
      client_->command("flowspec", {{"op", "report"},
                                    {"stage", settings_.stage},
                                    {"afresh", afresh ? "1" : "0"},
                                    {"routes", routes},
                                    {"rules", std::to_string(table_.rule_count())},
                                    {"peer", status.peer},
                                    {"left_out", std::to_string(table_.times_left_out())},
                                    {"damaged_updates", std::to_string(status.damaged_updates)},
                                    {"announced", status.announced}});
  reported_ = status;
  report_at_ = Clock::now() + kReportPause;
  return parse_number(answer.output).value_or(0);
}

std::optional<std::string> StageKeeper::ask(std::string_view command,
                                            const client::Client::Arguments& arguments) {
  try {
    if (client_) return client_->command(command, arguments).output;
  } catch (const Error& error) {
    lose_daemon(error.what());
  }
  return std::nullopt;
}

void StageKeeper::lose_daemon(const std::string& reason) {
  if (std::exchange(trouble_, reason) != reason) log_("waiting for weir: " + reason);
  client_.reset();
  in_step_ = false;
  attach_at_ = Clock::now() + kAttachPause;
}

}  // namespace weir::flowspec
