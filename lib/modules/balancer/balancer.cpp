#include "weir/modules/balancer/balancer.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/modules/balancer/forwarder.h"
#include "weir/modules/balancer/service_state.h"
#include "weir/pipeline/snapshot.h"

namespace weir::balance {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void refuse_absent_backend(const ServiceState& state, const Address& address) {
  throw InputError(fmt::format("the service {} has no backend {}", quote_for_message(state.declared.name),
                               address.text()));
}

BackendSpec& require_backend(ServiceState& state, const Address& address) {
  ServiceMember* const member = state.find(address);
  if (member == nullptr) refuse_absent_backend(state, address);
  return member->spec;
}

size_t count_backends(const Balancer::States& states) {
  size_t count = 0;
  for (const auto& [name, state] : states) count += state->members.size();
  return count;
}

void require_room_for_backends(size_t count) {
  if (count > kMaxBackendsInAll)
    throw InputError(fmt::format("all services together may have at most {} backends", kMaxBackendsInAll));
}

}  // namespace

Balancer::~Balancer() = default;

void Balancer::prepare(const Layout& layout) {
  const BalancerSpec& spec = layout.settings.get<BalancerSpec>();
  if (flows_ && !spec.services.empty() && flows_->flows_each() != spec.settings.flows) {
    throw InputError(
        fmt::format("`flows` is {} now, and a change to it needs a restart of weir; nothing was changed",
                    flows_->flows_each()));
  }
  Draft draft{.settings = spec.settings, .flows = flows_, .retired = std::list<Retired>(1)};
  if (!draft.flows && !spec.services.empty())
    draft.flows = std::make_shared<Flows>(policy_.workers(), spec.settings.flows);
  std::erase_if(services_, [](const auto& entry) { return entry.second.expired(); });
  for (const ServiceSpec& service : spec.services) {
    const auto old = states_.find(service.name);
    if (old != states_.end() && old->second->declared == service && settings_.key == spec.settings.key) {
      draft.states.insert(*old);
      continue;
    }
    auto next = std::make_shared<ServiceState>(old != states_.end() ? *old->second
                                                                    : first_state(service.name, draft.flows));
    if (returning_ != nullptr) {
      // A backend that was added meanwhile must not stand in the way of a roll-back.
      std::erase_if(next->members,
                    [&](const ServiceMember& each) { return !service.can_reach(each.spec.address); });
      const auto edits = returning_->find(service.name);
      next->redeclare_with(service, edits != returning_->end() ? edits->second : BackendEdits(),
                           monitor_ != nullptr);
    } else {
      next->redeclare(service, monitor_ != nullptr);
    }
    finish(*next, spec.settings.key);
    draft.states.emplace(service.name, std::move(next));
  }
  require_room_for_backends(count_backends(draft.states));
  draft.retired.front().parts.reserve(states_.size() + draft.states.size());
  draft_ = std::move(draft);
}

ServiceState Balancer::first_state(const std::string& name, const std::shared_ptr<Flows>& flows) {
  std::weak_ptr<Service>& known = services_[name];
  ServiceState state{.service = known.lock()};
  if (!state.service) known = state.service = std::make_shared<Service>(name, flows);
  return state;
}

void Balancer::finish(ServiceState& state, std::string_view key) {
  if (monitor_ != nullptr) {
    for (ServiceMember& member : state.members) member.condition = state.condition_of(member, network_);
  }
  state.build_table(key, tables_);
}

// Later fragments get their ports only where something says that it reads those.
void Balancer::plan(std::span<const std::shared_ptr<RuleTable>> /*tables*/, Snapshot& next) {
  if (!next.routing->layout.settings.get<BalancerSpec>().services.empty())
    next.words_read |= 1U << kWordPorts;
}

void Balancer::commit() noexcept {
  if (!draft_) return;
  flows_ = draft_->flows;
  states_.swap(draft_->states);
  for (const auto& [name, state] : states_) {
    if (draft_->states.contains(name)) continue;
    // A worker may still be in the last table of a service that had this name.
    draft_->retired.front().parts.push_back(state->service->held);
    switch_over(nullptr, state.get());
  }
  for (const auto& [name, old] : draft_->states) {
    const auto kept = states_.find(name);
    if (kept != states_.end() && kept->second == old) continue;
    switch_over(old.get(), kept != states_.end() ? kept->second.get() : nullptr);
    draft_->retired.front().parts.push_back(old);
  }
  settings_ = std::move(draft_->settings);
  if (flows_) free_later(draft_->retired);
  watch_list_changed_ = true;
  draft_.reset();
}

// A backend that stays is never without a target, or a worker might move its flows.
void Balancer::switch_over(const ServiceState* from, const ServiceState* to) noexcept {
  if (to != nullptr) {
    for (const Target& target : to->table->targets) flows_->set_target(target.id, &target);
    to->service->published.store(to->table.get(), std::memory_order_release);
    to->service->held = to->table;
  }
  if (from == nullptr) return;
  for (const Target& target : from->table->targets) {
    if (flows_->target(target.id) == &target) flows_->set_target(target.id, nullptr);
  }
}

void Balancer::free_later(std::list<Retired>& one) noexcept {
  one.front().token = policy_.start_grace_period();
  retired_.splice(retired_.end(), one);
  signal_at_ = Clock::time_point();
}

const std::shared_ptr<const ServiceState>& Balancer::state_of(std::string_view service) const {
  if (const auto found = named().find(service); found != named().end()) return found->second;
  std::vector<std::string_view> names;
  for (const auto& [name, state] : named()) names.emplace_back(name);
  throw InputError(unknown_service_message(service, names));
}

std::unique_ptr<Action> Balancer::make_action(std::string_view service) {
  return make_forwarder(state_of(service)->service, trial_);
}

void Balancer::edit(std::string_view service, const std::function<void(ServiceState&)>& change) {
  const std::shared_ptr<const ServiceState> old = state_of(service);
  auto next = std::make_shared<ServiceState>(*old);
  change(*next);
  finish(*next, settings_.key);
  std::list<Retired> retired{{.parts = {old}}};
  switch_over(old.get(), next.get());
  states_.find(service)->second = std::move(next);
  free_later(retired);
}

void Balancer::add_backend(std::string_view service, const BackendSpec& backend) {
  require_room_for_backends(count_backends(states_) + 1);
  edit(service, [&](ServiceState& state) {
    if (state.find(backend.address) != nullptr) {
      throw InputError(fmt::format("the service {} already has the backend {}", quote_for_message(service),
                                   backend.address.text()));
    }
    state.add(backend, monitor_ != nullptr, false);
  });
  watch_list_changed_ = true;
}

void Balancer::remove_backend(std::string_view service, const Address& backend) {
  edit(service, [&](ServiceState& state) {
    const auto is_it = [&](const ServiceMember& member) { return member.spec.address == backend; };
    if (std::erase_if(state.members, is_it) == 0) refuse_absent_backend(state, backend);
  });
  watch_list_changed_ = true;
}

void Balancer::set_weight(std::string_view service, const Address& backend, uint32_t weight) {
  edit(service, [&](ServiceState& state) { require_backend(state, backend).weight = weight; });
}

void Balancer::set_drain(std::string_view service, const Address& backend, bool drain) {
  edit(service, [&](ServiceState& state) { require_backend(state, backend).drain = drain; });
}

void Balancer::reset(std::string_view service) {
  edit(service, [&](ServiceState& state) {
    // As if the file had said what is in force, and now says what it does.
    const ServiceSpec in_file = state.declared;
    state.declared.backends.clear();
    for (const ServiceMember& member : state.members) state.declared.backends.push_back(member.spec);
    state.redeclare(in_file, monitor_ != nullptr);
  });
  watch_list_changed_ = true;
}

BackendEdits Balancer::edits(std::string_view service) const { return state_of(service)->edits(); }

void Balancer::restore(std::string_view service, const BackendEdits& saved) {
  require_room_for_backends(count_backends(states_) + saved.in_force.size() -
                            std::min(saved.in_force.size(), saved.declared.size()));
  edit(service, [&](ServiceState& state) { state.restore(saved, monitor_ != nullptr); });
  watch_list_changed_ = true;
}

EditsByService Balancer::edits_overruled_by(const BalancerSpec& next) const {
  EditsByService overruled;
  for (const auto& [name, state] : states_) {
    const auto kept = std::ranges::lower_bound(next.services, name, {}, &ServiceSpec::name);
    BackendEdits edits =
        kept != next.services.end() && kept->name == name ? state->edits_overruled_by(*kept) : state->edits();
    if (!edits.declared.empty() || !edits.in_force.empty()) overruled.emplace(name, std::move(edits));
  }
  return overruled;
}

std::chrono::milliseconds Balancer::maintain() noexcept {
  constexpr auto kSweepInterval = 10min;
  if (!flows_) return 1min;
  while (!retired_.empty() && policy_.has_passed(retired_.front().token)) retired_.pop_front();
  try {
    if (Clock::now() >= sweep_at_) {
      if (sweep_at_ != Clock::time_point()) flows_->sweep();
      sweep_at_ = Clock::now() + kSweepInterval;
    }
    if (monitor_ != nullptr) follow_monitor();
    if (monitor_ != nullptr && !stale_from_ && Clock::now() >= signal_at_) signal_readiness();
  } catch (const std::exception&) {
    return 100ms;  // out of memory or threads, and it is all still due
  }
  if (stale_from_) return 0ms;
  return awaited_ || !retired_.empty() ? 5ms : 50ms;
}

void Balancer::follow_monitor() {
  constexpr auto kSlice = 2ms;
  if (watch_list_changed_) {
    WatchList watch_list;
    for (const auto& [name, state] : states_) state->add_to_watch_list(watch_list);
    monitor_->watch(std::move(watch_list));
    watch_list_changed_ = false;
  }
  if (!stale_from_) {
    std::optional<NetworkState> news = monitor_->take_changes();
    if (!news) return;
    network_ = std::move(*news);
    for (size_t port = 0; port < network_.mtus.size(); ++port) {
      if (network_.mtus[port] != 0) flows_->set_mtu(static_cast<PortIndex>(port), network_.mtus[port]);
    }
    stale_from_.emplace();
  }
  const auto until = Clock::now() + kSlice;
  for (auto next = states_.lower_bound(*stale_from_); next != states_.end(); ++next) {
    if (Clock::now() > until) {
      stale_from_ = next->first;
      return;
    }
    const ServiceState& state = *next->second;
    const auto is_stale = [&](const ServiceMember& member) {
      return state.condition_of(member, network_) != member.condition;
    };
    if (std::ranges::any_of(state.members, is_stale)) edit(next->first, [](ServiceState& /*same*/) {});
  }
  stale_from_.reset();
}

// A machine that has just started waits for all its first checks: until then its table is not the fleet's.
// One that is ready stays so while a reload has it check afresh, or a whole fleet would withdraw at once.
bool Balancer::is_ready(const ServiceState& state) const {
  return state.has_healthy_backend() && (!state.is_awaited() || ready_.contains(state.declared.name));
}

void Balancer::signal_readiness() {
  std::set<std::string> ready;
  std::set<Address> addresses;
  awaited_ = false;
  for (const auto& [name, state] : states_) {
    awaited_ = awaited_ || state->is_awaited();
    if (!is_ready(*state)) continue;
    ready.insert(name);
    if (!withdrawn_ && !impaired_)
      addresses.insert(state->declared.announce.begin(), state->declared.announce.end());
  }
  ready_ = std::move(ready);
  const bool done = monitor_->announce(settings_.signal, addresses);
  announced_ = done ? std::move(addresses) : std::set<Address>();
  signal_at_ = Clock::now() + 1s;  // others may take the signal away
}

void Balancer::set_withdrawn(bool withdrawn) {
  withdrawn_ = withdrawn;
  if (monitor_ != nullptr) signal_readiness();
}

void Balancer::set_impaired(bool impaired) noexcept {
  if (std::exchange(impaired_, impaired) != impaired) signal_at_ = Clock::time_point();
}

std::vector<ServiceReport> Balancer::report(std::string_view service, bool with_flows) {
  if (!service.empty()) state_of(service);
  std::vector<ServiceReport> reports;
  if (states_.empty()) return reports;
  const std::vector<uint64_t> flows = with_flows ? flows_->sweep() : std::vector<uint64_t>();
  for (const auto& [name, state] : states_) {
    if (!service.empty() && name != service) continue;
    ServiceReport& out = reports.emplace_back(state->report(flows));
    out.ready = is_ready(*state);
    const std::vector<Address>& own = state->declared.announce;
    out.announced =
        std::ranges::any_of(own, [&](const Address& address) { return announced_.contains(address); });
  }
  return reports;
}

void Balancer::add_counters(Report& stats, bool brief) {
  if (!brief && !states_.empty()) add_services(stats, report());
}

std::string Balancer::counters_text(size_t most_rows) {
  return states_.empty() ? "" : '\n' + services_text(report(), most_rows);
}

void Balancer::explain(const Notes& notes) {
  const std::optional<Choice> choice = std::exchange(trial_, std::nullopt);
  if (!choice) return;
  notes.after_stages += choice->text() + '\n';
  notes.json.add("balance", choice->report());
}

std::vector<std::string_view> Balancer::unready_services() const {
  std::vector<std::string_view> names;
  for (const auto& [name, state] : states_) {
    if (!is_ready(*state)) names.emplace_back(name);
  }
  return names;
}

bool Balancer::takes_flows(std::string_view service) const {
  return state_of(service)->table->maglev != nullptr;
}

uint64_t Balancer::count_flows(std::string_view service, const Address& backend) {
  const ServiceState& state = *state_of(service);
  for (const ServiceMember& member : state.members) {
    if (member.spec.address == backend) return member.keeps_flows() ? flows_->sweep()[member.backend->id] : 0;
  }
  refuse_absent_backend(state, backend);
}

BalancerSpec Balancer::in_force() const {
  BalancerSpec spec{.settings = settings_};
  for (const auto& [name, state] : states_) {
    ServiceSpec& service = spec.services.emplace_back(state->declared);
    service.backends.clear();
    for (const ServiceMember& member : state->members) service.backends.push_back(member.spec);
  }
  return spec;
}

Choice Balancer::which(std::string_view service, const FlowQuery& query) const {
  const ServiceState& state = *state_of(service);
  if (query.source.ipv6 != query.destination.ipv6)
    throw InputError("the flow's two addresses must both be IPv4 or both IPv6");
  const FlowKey flow{query.source.words, query.destination.words,
                     uint32_t{query.source_port} << 16 | query.destination_port,
                     query.protocol | (query.source.ipv6 ? tag::kIpv6 : 0)};
  const auto [target, by] = look_up(*state.service, *state.table, flow, false);
  if (target == nullptr) return {.service = state.service->name};
  return {.service = target->service->name,
          .backend = target->address,
          .by = by,
          .local = target->way == Target::Way::Local};
}

}  // namespace weir::balance
