#include "weir/modules/conntrack/tracking.h"

#include <algorithm>
#include <fstream>

#include "weir/modules/conntrack/nat.h"
#include "weir/pipeline/snapshot.h"

namespace weir::conntrack {
namespace {

// Then it matters where the look-up is: it translates the destination, and it reads the headers as they are.
bool depends_on_look_up(const Outcome& outcome) {
  if (outcome.rewrites && !outcome.is_final) return true;
  return std::ranges::any_of(outcome.treatment.actions, [](const ActionSpec& action) {
    return action.type == &snat_type() || action.type == &dnat_type();
  });
}

struct TrackingNeed {
  TrackedStages stages;
  bool enforced = false;  // a stage that does not just monitor needs it
};

TrackingNeed find_tracking(std::span<const StageSpec> stages,
                           std::span<const std::shared_ptr<RuleTable>> tables, const OutcomePool& outcomes) {
  size_t first = SIZE_MAX;
  size_t first_since_enforcing = SIZE_MAX;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (!tables[stage]->needs_connections()) {
      if (!stages[stage].monitor) first_since_enforcing = SIZE_MAX;
      continue;
    }
    first = std::min(first, stage);
    first_since_enforcing = std::min(first_since_enforcing, stage);
    if (stages[stage].monitor) continue;
    const bool must_wait = first != first_since_enforcing && outcomes.any_of(depends_on_look_up);
    TrackedStages tracked{.first = must_wait ? first_since_enforcing : first};
    for (size_t ahead = first; ahead < tracked.first; ++ahead)
      tracked.glancing[ahead] = tables[ahead]->needs_connections();
    return {tracked, true};
  }
  return {{.first = first}, false};
}

}  // namespace

struct Tracking::Plan final : HookPlan {
  Plan(std::shared_ptr<Connections> table, const Settings& chosen, const TrackedStages& tracked,
       unsigned workers, const Surroundings& surroundings)
      : connections(std::move(table)), settings(chosen), stages(tracked), around(surroundings) {
    for (unsigned worker = 0; worker < workers; ++worker)
      hooks.emplace_back(connections->tracker(worker), stages);
    hooks.emplace_back(connections->trial_tracker(), stages);
  }

  BurstHook* begin(const Snapshot& /*snapshot*/, Burst& burst, const ActionRun& run) noexcept override {
    TrackingHook& hook = run.trial ? hooks.back() : hooks[run.worker];
    hook.tracker().begin(burst, settings, around);
    return &hook;
  }

  const std::shared_ptr<Connections> connections;
  const Settings settings;
  const TrackedStages stages;
  const Surroundings around;
  std::vector<TrackingHook> hooks;
};

Connections* Tracking::connections() const { return plan_ ? plan_->connections.get() : nullptr; }
TrackedStages Tracking::stages() const { return plan_ ? plan_->stages : TrackedStages(); }

HostTable* Tracking::host_table() const { return plan_ ? plan_->around.host : nullptr; }

void Tracking::track_host_with(HostTracker* tracker) {
  host_tracker_ = tracker;
  // It lasts until a reboot, so connections that are picked up after a restart get their ports again.
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  port_secret_ = boot.empty() ? make_secret<uint64_t>() : std::hash<std::string>()(boot);
}

void Tracking::follow_addresses(const route::Tables& tables) {
  if (addresses_.known()) return;
  addresses_.follow(tables);
  look_at_host();
}

// Forgets the connections of addresses that have gone. It does so twice, for those that a worker was just
// recording.
void Tracking::look_at_host() {
  constexpr unsigned kLooksForPorts = 10;
  if (!addresses_.known()) return;
  if (host_tracker_ != nullptr && looks_++ % kLooksForPorts == 0) addresses_.ports.update();
  std::vector<IpAddress> now = addresses_.all();
  std::ranges::sort(now);
  std::vector<IpAddress> lost;
  std::ranges::set_difference(last_addresses_, now, std::back_inserter(lost));
  last_addresses_ = std::move(now);
  const auto is_gone = [&](const Tuple& tuple) {
    const IpAddress address = address_at(tuple, kDestination);
    return (std::ranges::binary_search(lost, address) ||
            std::ranges::binary_search(lost_addresses_, address)) &&
           !std::ranges::binary_search(last_addresses_, address);
  };
  if (plan_ && (!lost.empty() || !lost_addresses_.empty())) {
    connections()->flush([&](const Connection& connection) {
      return (connection.traits & trait::kMasqueraded) != 0 && is_gone(connection.reply);
    });
    // A client that goes on with one of these would be routed outward as established.
    if (tracks_host())
      host_table()->flush([&](const Connection& connection) { return is_gone(connection.original); });
  }
  lost_addresses_ = std::move(lost);
}

void Tracking::for_each(const std::function<void(const Connection&)>& visit) const {
  if (plan_) connections()->for_each(visit);
  if (tracks_host()) host_table()->for_each(connections()->now(), visit);
}

size_t Tracking::flush(const Connections::Filter& filter) {
  const size_t count =
      (plan_ ? connections()->flush(filter) : 0) + (tracks_host() ? host_table()->flush(filter) : 0);
  if (count != 0 && policy_.offload() != nullptr) policy_.offload()->connections_flushed();
  return count;
}

void Tracking::plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) {
  const Layout& layout = next.routing->layout;
  const auto [tracked, enforced] = find_tracking(layout.stages, tables, policy_.outcomes());
  next_is_enforced_ = enforced;
  if (tracked.first != SIZE_MAX) {
    const Settings& wanted = layout.settings.get<Settings>();
    if (plan_ && plan_->stages == tracked && plan_->settings == wanted) {
      next_ = plan_;
    } else {
      const bool fits = plan_ && connections()->fits(wanted);
      auto table = fits ? plan_->connections : std::make_shared<Connections>(wanted, policy_.workers());
      if (plan_ && !fits) table->succeed(*connections());
      // The kernel would record all that it gets, and `commit: explicit` asks for less.
      HostTable* const host = host_tracker_ != nullptr && !wanted.explicit_commit
                                  ? &host_tracker_->start(wanted.host_size)
                                  : nullptr;
      next_ = std::make_shared<Plan>(std::move(table), wanted, tracked, policy_.workers(),
                                     Surroundings{host, &addresses_, port_secret_});
    }
    next.hooks.push_back(next_);
    next.hooks_rewrite = true;
    next.words_read |= 1U << kWordNotes;
  }
  if (policy_.offload() != nullptr && tracked != stages()) policy_.offload()->layout_will_change();
}

void Tracking::commit() noexcept {
  plan_ = std::move(next_);
  if (plan_) connections()->set_enforced(next_is_enforced_);
  if (tracks_host()) host_table()->configure(plan_->settings);
}

// By now the commit has failed, or XDP has its new plan.
void Tracking::clean_up() noexcept {
  next_.reset();
  if (host_tracker_ != nullptr && !tracks_host()) host_tracker_->stop();
}

// When the last version that had a table of another size goes, no worker can change that table any more.
void Tracking::retire(const Snapshot& old) noexcept {
  for (const std::shared_ptr<HookPlan>& hook : old.hooks) {
    const auto* const before = hook.use_count() == 1 ? dynamic_cast<const Plan*>(hook.get()) : nullptr;
    if (plan_ && before != nullptr && before->connections.use_count() == 1)
      connections()->catch_up(*before->connections);
  }
}

std::chrono::milliseconds Tracking::maintain() noexcept {
  if (plan_) connections()->maintain();
  if (!plan_ || !addresses_.known()) return PolicyPart::maintain();
  constexpr std::chrono::milliseconds kPause(100);
  if (const auto now = std::chrono::steady_clock::now(); now >= next_look_) {
    next_look_ = now + kPause;
    try {
      look_at_host();
    } catch (const std::exception&) {
      return kPause;  // out of memory; the next look tries again
    }
  }
  return kPause;
}

// Ports come free only as expired connections are swept.
void Tracking::replay_reached(std::chrono::nanoseconds time) {
  if (plan_) connections()->replay_reached(tick_of(time.count()));
}

std::chrono::seconds Tracking::longest_memory() const {
  return std::chrono::seconds(plan_ ? std::max(std::ranges::max(plan_->settings.seconds),
                                               std::ranges::max(plan_->settings.nat_seconds))
                                    : 0);
}

void Tracking::expire() {
  if (plan_) connections()->expire_all();
}

}  // namespace weir::conntrack
