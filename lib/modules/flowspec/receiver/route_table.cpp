#include "weir/modules/flowspec/receiver/route_table.h"

#include <fmt/core.h>

#include <utility>

#include "weir/pipeline/spec.h"

namespace weir::flowspec {

size_t RouteTable::Entry::weight() const {
  constexpr size_t kUsualBytes = 1024;
  size_t bytes = route.nlri.size();
  for (const Bytes& match : matches) bytes += match.size();
  return 1 + bytes / kUsualBytes;
}

// A rule that the operator adds to the stage wins by its usual priority.
RouteTable::RouteTable(Settings settings, Log log)
    : settings_(std::move(settings)),
      log_(std::move(log)),
      priorities_(kFilePriority, kMaxPriority),
      places_(0, UINT32_MAX) {}

bool RouteTable::announce(const Route& route) {
  Entry* const entry = enter(route);
  if (entry == nullptr) return false;
  const bool was_stale = std::exchange(entry->stale_until, {}) != Time();
  if (entry->state == RouteState::Stale) entry->state = RouteState::InForce;
  if (entry->state == RouteState::Gone || entry->route.actions != route.actions) {
    entry->route.actions = route.actions;
    judge(*entry);
  }
  touch(*entry);
  return was_stale;
}

// A new entry is Gone. Routes that are left out take memory too, so there is a limit to all of them together.
RouteTable::Entry* RouteTable::enter(const Route& route) {
  const auto [place, is_new] = entries_.try_emplace(order_key(route.nlri));
  Entry& entry = place->second;
  if (!is_new) return &entry;
  if (weight_ >= 2 * settings_.most_routes) {
    entries_.erase(place);
    has_forgotten_ = true;
    log_left_out(route, "there are more than twice as many routes as --max-routes allows");
    return nullptr;
  }
  entry.key = place->first;
  entry.route = route;
  entry.state = RouteState::Gone;
  entry.name = route_name(route.nlri);
  if (!names_.insert(entry.name).second) entry.name.clear();
  try {
    if (!entry.name.empty()) entry.matches = translate_flow(Flow(route.nlri));
  } catch (const InputError&) {
    entry.matches.clear();  // judge says why
  }
  weight_ += entry.weight();
  return &entry;
}

void RouteTable::judge(Entry& entry) {
  entry.refused = false;
  std::optional<Flow> flow;
  try {
    flow.emplace(entry.route.nlri);
    require_allowed(*flow, entry.route.actions, settings_.translation);
  } catch (const InputError& error) {
    return leave_out(entry, (flow ? "" : "it is malformed: ") + std::string(error.what()));
  }
  if (entry.name.empty()) return leave_out(entry, "another route's rules have the same name");
  if (entry.is_in_force() || weight_in_force_ + entry.weight() <= settings_.most_routes)
    return put_in_force(entry);
  leave_out(entry, fmt::format("--max-routes is {}", settings_.most_routes));
  waiting_.insert(entry.key);
}

void RouteTable::put_in_force(Entry& entry) {
  if (!entry.is_in_force()) {
    if (const auto before = leftovers_.find(entry.name); before != leftovers_.end())
      entry.priority = before->second;
    waiting_.erase(entry.key);
    priorities_.add(entry.key, entry.priority);
    weight_in_force_ += entry.weight();
    rule_count_ += entry.matches.size();
  }
  goes_on(entry.route.actions) ? places_.add(entry.key, entry.place) : places_.remove(entry.key);
  entry.state = entry.stale_until != Time() ? RouteState::Stale : RouteState::InForce;
  entry.reason.clear();
  touch(entry);
}

void RouteTable::take_out(Entry& entry) {
  waiting_.erase(entry.key);
  touch(entry);
  if (!entry.is_in_force()) return;
  priorities_.remove(entry.key);
  places_.remove(entry.key);
  weight_in_force_ -= entry.weight();
  rule_count_ -= entry.matches.size();
}

void RouteTable::leave_out(Entry& entry, std::string reason) {
  take_out(entry);
  log_left_out(entry.route, reason);
  entry.state = RouteState::LeftOut;
  entry.reason = std::move(reason);
}

void RouteTable::log_left_out(const Route& route, const std::string& reason) {
  ++times_left_out_;
  log_(fmt::format("left out {} -> {}: {}", flow_text(route.nlri), route.actions.text(), reason));
}

void RouteTable::refuse(Entry& entry, const std::string& reason) {
  if (!entry.is_in_force()) return;
  leave_out(entry, reason);
  entry.refused = true;
}

void RouteTable::withdraw(const Nlri& nlri) {
  if (const auto found = entries_.find(order_key(nlri)); found != entries_.end())
    return remove(found->second);
  const std::string name = leftovers_.empty() ? "" : route_name(nlri);
  for (size_t index = 0; index < kMostRulesOfRoute; ++index) {
    if (leftovers_.erase(rule_name(name, index)) != 0) stray_rules_.push_back(rule_name(name, index));
  }
}

void RouteTable::remove(Entry& entry) {
  take_out(entry);
  entry.state = RouteState::Gone;
}

void RouteTable::touch(Entry& entry) {
  if (!std::exchange(entry.changed, true)) changed_.push_back(&entry);
}

void RouteTable::make_stale(Time until) {
  for (auto& [key, entry] : entries_) {
    if (entry.stale_until != Time()) continue;
    entry.stale_until = until;
    if (entry.state == RouteState::InForce) entry.state = RouteState::Stale;
    touch(entry);
  }
  next_sweep_ = std::min(next_sweep_.value_or(until), until);
  has_forgotten_ = false;  // the next session brings them all
}

void RouteTable::sweep(Time now) {
  if (!leftovers_.empty() && leftovers_until_ <= now) {
    for (const auto& [name, priority] : std::exchange(leftovers_, {})) stray_rules_.push_back(name);
    log_("removed the rules from before the start whose routes have not come again");
  }
  if (!next_sweep_ || now < *next_sweep_) return;
  next_sweep_.reset();
  size_t removed = 0;
  for (auto& [key, entry] : entries_) {
    if (entry.stale_until == Time() || entry.state == RouteState::Gone) continue;
    if (entry.stale_until > now) {
      next_sweep_ = std::min(next_sweep_.value_or(Time::max()), entry.stale_until);
    } else {
      removed += entry.is_in_force() ? 1 : 0;
      remove(entry);
    }
  }
  if (removed != 0) log_(fmt::format("removed the stale routes that have not come again: {}", removed));
}

void RouteTable::reconcile(const StageContent& content, Time now, Time until) {
  const bool is_first = !std::exchange(has_reconciled_, true);
  std::unordered_map<std::string, const StageContent::Rule*> unclaimed;
  for (const StageContent::Rule& rule : content.rules) unclaimed.emplace(rule.name, &rule);

  for (const RouteRecord& record : is_first ? std::span(content.routes) : std::span<const RouteRecord>()) {
    const auto rule = unclaimed.find(route_name(record.route.nlri));
    Entry* const entry = rule != unclaimed.end() ? enter(record.route) : nullptr;
    if (entry == nullptr || entry->state != RouteState::Gone) continue;
    // A receiver that keeps failing must not keep a route for ever.
    const std::chrono::milliseconds left = rule->second->time_left;
    entry->stale_until = left.count() != 0 ? std::min(until, now + left) : until;
    entry->priority = record.priority;
    entry->place = record.place;
    next_sweep_ = now;
    judge(*entry);
  }
  for (auto& [key, entry] : entries_) {
    if (entry.refused && entry.state == RouteState::LeftOut) judge(entry);
    touch(entry);
    for (size_t index = 0; index < entry.matches.size(); ++index)
      unclaimed.erase(rule_name(entry.name, index));
  }

  if (is_first) leftovers_until_ = until;
  const std::unordered_map<std::string, uint32_t> before = std::exchange(leftovers_, {});
  for (const auto& [name, rule] : unclaimed) {
    if (is_first || before.contains(name)) {
      leftovers_.emplace(name, rule->priority);
    } else {
      stray_rules_.push_back(name);
    }
  }
}

bool RouteTable::renew_slice() {
  constexpr size_t kSlice = 2048;
  auto place = entries_.lower_bound(renew_from_);
  for (size_t taken = 0; place != entries_.end() && taken < kSlice; ++place, ++taken) {
    Entry& entry = place->second;
    if (entry.refused && entry.state == RouteState::LeftOut) judge(entry);
    if (entry.state == RouteState::InForce) touch(entry);
  }
  renew_from_ = place != entries_.end() ? place->first : "";
  return place != entries_.end();
}

RouteTable::Changes RouteTable::changes() {
  while (!waiting_.empty()) {
    Entry& entry = entries_.find(*waiting_.begin())->second;
    if (weight_in_force_ + entry.weight() > settings_.most_routes) break;
    put_in_force(entry);
  }
  const auto moved = [this](ByteView key) { touch(entries_.find(key)->second); };
  priorities_.settle(moved);
  places_.settle(moved);
  return {changed_, stray_rules_};
}

void RouteTable::forget_changes() {
  stray_rules_.clear();
  for (Entry* entry : std::exchange(changed_, {})) {
    entry->changed = false;
    for (size_t index = 0; !leftovers_.empty() && index < entry->matches.size(); ++index)
      leftovers_.erase(rule_name(entry->name, index));
    if (entry->state != RouteState::Gone) continue;
    weight_ -= entry->weight();
    names_.erase(entry->name);
    entries_.erase(entries_.find(entry->key));
  }
}

bool RouteTable::wants_routes_again() {
  return weight_ < settings_.most_routes && std::exchange(has_forgotten_, false);
}

}  // namespace weir::flowspec
