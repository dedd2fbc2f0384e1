#include "weir/control/reloader.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/control/event_log.h"
#include "weir/control/reload_report.h"

namespace weir::control {
namespace {

void require_same_ports(const Config& now, const Config& next) {
  if (now.ports == next.ports) return;
  const auto [before, after] =
      std::mismatch(now.ports.begin(), now.ports.end(), next.ports.begin(), next.ports.end());
  const std::string what = before == now.ports.end() ? "adds the port " + quote_for_message(after->name)
                           : after == next.ports.end()
                               ? "removes the port " + quote_for_message(before->name)
                               : "changes the port " + quote_for_message(before->name);
  throw InputError(
      fmt::format("{}: the file {}, and a change to `ports` needs a restart of weir; nothing was changed",
                  next.file.c_str(), what));
}

void require_no_orphans(const ReloadPlan& plan, const Config& next) {
  for (const Difference& difference : plan.differences()) {
    if (difference.kind != Difference::Kind::Orphaned) continue;
    const size_t others = plan.count(Difference::Kind::Orphaned) - 1;
    throw InputError(fmt::format(
        "{}: the run-time rule {} of the stage {}{} would be lost, since the file takes away that stage, "
        "or a stage, set or service that the rule names; nothing was changed. "
        "Keep it, or use `weirctl apply --drop-orphans`",
        next.file.c_str(), quote_for_message(difference.rule.name), quote_for_message(difference.stage->name),
        others == 0 ? "" : fmt::format(" and {} more", others)));
  }
}

// Unknown for a deletion, and in a snapshot.
Position place_in_file(const Config& config, const Change& change) {
  for (size_t stage = 0; stage < config.columns.size(); ++stage) {
    if (config.layout.stages[stage].name != change.stage) continue;
    for (size_t rule = 0; rule < config.rules[stage].size(); ++rule) {
      if (config.rules[stage][rule].name == change.rule.name) return config.position(stage, rule);
    }
  }
  return {};
}

}  // namespace

std::string shown_name(const std::filesystem::path& file) {
  return file.filename() == "<stdin>" ? "<stdin>" : file.native();
}

Reloader::Reloader(Policy& policy, Config& config, const ControlSocket& socket, const ServerHooks& hooks,
                   Expiry& expiry, const DaemonParts& parts)
    : policy_(policy), socket_(socket), hooks_(hooks), expiry_(expiry), parts_(parts) {
  socket_.set_group(config.control.group);

  commit_rules(ReloadPlan(policy_, config), plan_modules(config, false), config, false);
  if (!config.file.empty()) config.file = std::filesystem::absolute(config.file);
  start_file_ = config.file;
  adopt_settings(config);
}

void Reloader::apply(const std::filesystem::path& file, const std::function<Config()>& load,
                     const ApplyOptions& options, const Preview& preview) {
  try {
    if (unconfirmed_ && !options.dry_run) {
      throw Error(
          "the last apply is waiting to be confirmed; run `weirctl confirm` or `weirctl rollback` first");
    }
    try_apply(load(), options, preview);
  } catch (const std::exception& error) {
    if (!options.dry_run) log_failure("apply", file, error);
    throw;
  }
}

void Reloader::try_apply(Config next, const ApplyOptions& options, const Preview& preview) {
  require_same_ports(settings_, next);
  const ReloadPlan plan(policy_, next);
  if (!options.drop_orphans) require_no_orphans(plan, next);
  const Steps steps = plan_modules(next, options.drop_orphans);
  const std::vector<std::string_view> settings = changed_settings(settings_, next, steps);
  if (preview) preview(plan, next, settings);
  if (options.dry_run) {
    if (!next.control.group.empty()) ControlSocket::find_group(next.control.group);
    return commit_rules(plan, steps, next, true);
  }

  std::string line = fmt::format("applied {}: {}", shown_name(next.file), summarize_reload(plan, settings));
  if (!next.warnings.empty()) line += fmt::format("; warnings: {} (see `weir check`)", next.warnings.size());
  std::optional<Unconfirmed> before;
  if (options.confirm_within.count() != 0) {
    before = {take_snapshot(policy_, settings_, plan)};
    for (const auto& part : parts_) {
      if (auto undo = part->remember(next)) before->undos.push_back(std::move(undo));
    }
    line += fmt::format("; rolls back in {} unless confirmed", print_duration(options.confirm_within));
  }
  commit_everything(plan, steps, next);
  adopt_settings(next);
  if (before) before->roll_back_at = std::chrono::steady_clock::now() + options.confirm_within;
  unconfirmed_ = std::move(before);
  log(std::move(line));
  if (on_event) on_event(Event::Applied, next);
}

Reloader::Steps Reloader::plan_modules(const Config& next, bool drop_orphans) const {
  Steps steps;
  for (const auto& part : parts_) {
    if (auto step = part->plan_reload(next, drop_orphans)) steps.push_back(std::move(step));
  }
  return steps;
}

Reloader::Steps Reloader::plan_roll_back() const {
  Steps steps;
  for (const auto& undo : undos()) steps.push_back(undo->plan_roll_back());
  return steps;
}

void Reloader::reload() noexcept {
  try {
    apply(start_file_, [this] { return load_config(start_file_); }, {});
  } catch (const std::exception&) {
    // apply has logged it, and nobody is waiting for an answer.
  }
}

void Reloader::require_unconfirmed() const {
  if (unconfirmed_) return;
  throw Error(fmt::format("no change is waiting to be confirmed{}{}",
                          last_event_.empty() ? "" : "; last event: ", last_event_));
}

void Reloader::confirm() {
  require_unconfirmed();
  std::string line = "confirmed " + shown_name(settings_.file);
  unconfirmed_.reset();
  log(std::move(line));
  if (on_event) on_event(Event::Confirmed, settings_);
}

void Reloader::roll_back(std::string_view reason) {
  require_unconfirmed();
  Config& before = unconfirmed_->before;
  const Deadline now = std::chrono::steady_clock::now();
  for (std::vector<RuleSpec>& rules : before.rules) {
    std::erase_if(rules,
                  [&](const RuleSpec& rule) { return rule.expires != Deadline() && rule.expires <= now; });
  }
  const ReloadPlan plan(policy_, before);
  Steps steps = plan_roll_back();
  std::string line = fmt::format("rolled back {} ({}): {}", shown_name(settings_.file), reason,
                                 summarize_reload(plan, changed_settings(settings_, before, steps)));
  commit_everything(plan, steps, before);
  steps.clear();  // they refer to what is about to go

  adopt_settings(before);
  unconfirmed_.reset();
  log(std::move(line));
  if (on_event) on_event(Event::RolledBack, settings_);
}

std::optional<Deadline> Reloader::roll_back_at() const {
  return unconfirmed_ ? std::optional(unconfirmed_->roll_back_at) : std::nullopt;
}

void Reloader::roll_back_unconfirmed(std::string_view reason) noexcept {
  try {
    roll_back(reason);
  } catch (const std::exception& error) {
    unconfirmed_->roll_back_at = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
    if (!std::exchange(unconfirmed_->failure_logged, true))
      log_failure("yet roll back", settings_.file, error);
    roll_back_rules_alone();
  }
}

// If it is `host` that cannot be put back, or a module's table that has become too small, the rules that
// may have locked the operator out should still go.
void Reloader::roll_back_rules_alone() noexcept {
  Config& before = unconfirmed_->before;
  std::optional<Layout> whole;
  try {
    Layout layout = before.layout;
    for (const auto& part : parts_) part->keep_settings(settings_.layout, layout);
    if (settings_.host == before.host && settings_.control == before.control && layout == before.layout)
      return;
    whole = std::exchange(before.layout, Layout(layout));

    const ReloadPlan plan(policy_, before);
    commit_rules(plan, plan_roll_back(), before, false);
    settings_.layout = std::move(layout);
    if (on_event) on_event(Event::RolledBack, settings_);
  } catch (const std::exception&) {
    // The next try comes soon.
  }
  if (whole) before.layout = std::move(*whole);
}

void Reloader::commit_rules(const ReloadPlan& plan, const Steps& steps, const Config& next, bool dry_run) {
  constexpr size_t kMostListed = 100;
  const bool same_layout = policy_.layout() == next.layout;
  const sets::Catalog* sets = nullptr;
  for (const auto& step : steps) {
    if (step->sets() != nullptr && *step->sets() != policy_.sets()) sets = step->sets();
  }
  if (!dry_run) expiry_.watch(plan.changes());
  std::vector<ChangeError> errors;
  try {
    if (!same_layout || sets != nullptr || !plan.changes().empty()) {
      errors = policy_.commit({same_layout ? nullptr : &next.layout, plan.changes(), dry_run, sets});
    }
  } catch (const InputError& error) {
    throw error.in_file(next.file.native());
  }
  std::string message;
  for (const ChangeError& error : std::span(errors).first(std::min(errors.size(), kMostListed))) {
    const Position place = place_in_file(next, plan.changes()[error.index]);
    message.append(message.empty() ? "" : "\n")
        .append(InputError(error.message, place).in_file(next.file.native()).what());
  }
  if (errors.size() > kMostListed)
    message += fmt::format("\nand {} more errors", errors.size() - kMostListed);
  if (!errors.empty()) throw InputError(message);
  if (dry_run) return;
  for (const auto& step : steps) step->committed();
}

// The rules go last, since they alone cannot be put back as they were: a deleted rule's counters are gone.
void Reloader::commit_everything(const ReloadPlan& plan, const Steps& steps, const Config& next) {
  if (settings_.host == next.host && settings_.control == next.control)
    return commit_rules(plan, steps, next, false);
  commit_rules(plan, steps, next, true);
  // Until the rules are in, `host` is both lists, so that what moves between it and a rule is never refused.
  HostSpec both = settings_.host;
  for (const Bytes& match : next.host.matches) {
    if (std::ranges::count(settings_.host.matches, match) == 0) both.matches.push_back(match);
  }
  const auto prepare = [&](const HostSpec& host) -> std::function<void()> {
    return settings_.host != next.host && hooks_.prepare_host ? hooks_.prepare_host(host) : [] {};
  };
  const auto widen = prepare(both);
  const auto narrow = prepare(next.host);
  const auto restore = prepare(settings_.host);
  try {
    set_control(settings_.control, next.control);
    widen();
    commit_rules(plan, steps, next, false);
  } catch (...) {
    try {
      restore();
      set_control(next.control, settings_.control);
    } catch (const std::exception& error) {
      // It is the new file's after all, and the next reload must know that.
      settings_.control = next.control;
      log_failure("restore `host` and `control` of", settings_.file, error);
    }
    throw;
  }
  narrow();
}

void Reloader::set_control(const ControlSpec& from, const ControlSpec& to) {
  if (from.group != to.group) socket_.set_group(to.group);
  if (from.run != to.run && hooks_.set_run) hooks_.set_run(to.run);
}

void Reloader::adopt_settings(Config& next) noexcept {
  settings_ = {.file = std::move(next.file),
               .ports = std::move(next.ports),
               .host = std::move(next.host),
               .control = std::move(next.control),
               .layout = std::move(next.layout)};
}

void Reloader::log(std::string line) noexcept {
  last_event_ = on_one_line(std::move(line));
  hooks_.log(last_event_);  // the dispatcher's, which does not throw
}

void Reloader::log_failure(std::string_view doing, const std::filesystem::path& file,
                           const std::exception& error) noexcept {
  const std::string_view cause =
      dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
  try {
    std::string first_line(cause.substr(0, cause.find('\n')));
    if (first_line.starts_with(file.native())) first_line.replace(0, file.native().size(), shown_name(file));
    log(fmt::format("could not {} {}: {}", doing, shown_name(file), first_line));
  } catch (const std::bad_alloc&) {
    log("out of memory");  // short enough to need none
  }
}

}  // namespace weir::control
