#include "weir/modules/flowspec/stage_routes.h"

#include <fmt/core.h>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/control/event_log.h"

namespace weir::flowspec {
namespace {

constexpr std::string_view kRouteStateNames[] = {"in_force", "stale", "left_out"};

size_t index_of(RouteState state) { return static_cast<size_t>(state); }

}  // namespace

std::shared_ptr<void> StageRoutes::claim() {
  std::shared_ptr<void> made = std::make_shared<bool>();
  claim_ = made;
  session = {};
  return made;
}

void StageRoutes::note(RouteRecord record) {
  const auto [place, is_new] = routes_.try_emplace(order_key(record.route.nlri));
  if (!is_new) --counts_[index_of(place->second.state)];
  if (record.state == RouteState::Gone) {
    routes_.erase(place);
    return;
  }
  ++counts_[index_of(record.state)];
  place->second = std::move(record);
}

void StageRoutes::forget_routes() {
  routes_.clear();
  counts_ = {};
}

void StageRoutes::forget_expired_routes() {
  std::erase_if(routes_, [&](const auto& entry) {
    if (!counted(entry.second).rules.empty()) return false;
    --counts_[index_of(entry.second.state)];
    return true;
  });
}

StageContent StageRoutes::content() const {
  StageContent content;
  policy_.for_each_rule(*policy_.find_stage(stage_), [&](const RuleInfo& rule) {
    const RuleSpec& spec = rule.spec;
    if (!spec.name.starts_with(kRulePrefix)) return;
    content.rules.push_back({std::string(spec.name), spec.priority});
    if (spec.expires != Deadline())
      content.rules.back().time_left = std::max(time_left(spec.expires), std::chrono::milliseconds(1));
  });
  for (const auto& [key, record] : routes_) {
    if (record.state != RouteState::LeftOut) content.routes.push_back(record);
  }
  return content;
}

size_t StageRoutes::rule_count() const {
  const std::optional<size_t> stage = policy_.find_stage(stage_);
  return stage ? policy_.rule_count(*stage) : 0;
}

// Counting takes long in a large stage, so it is done only when the sum is off.
size_t StageRoutes::count_own_rules(size_t expected) {
  if (rule_count() == expected + other_rules_) return expected;
  other_rules_ = 0;
  policy_.for_each_rule(*policy_.find_stage(stage_), [&](const RuleInfo& rule) {
    other_rules_ += rule.spec.name.starts_with(kRulePrefix) ? 0 : 1;
  });
  return rule_count() - other_rules_;
}

RouteState StageRoutes::shown_state(RouteState state) const {
  return state == RouteState::InForce && !has_receiver() ? RouteState::Stale : state;
}

size_t StageRoutes::count(RouteState state) const {
  size_t sum = 0;
  for (size_t index = 0; index < counts_.size(); ++index)
    sum += shown_state(static_cast<RouteState>(index)) == state ? counts_[index] : 0;
  return sum;
}

std::string StageRoutes::summary() const {
  const std::string peer = !has_receiver()  ? "`weir flowspec` is NOT RUNNING"
                           : !has_session() ? "NO SESSION"
                                            : "session with " + printable(session.peer);
  std::string text =
      fmt::format("stage {}: {}; {} in force", stage_, peer,
                  control::count_of(count(RouteState::InForce) + count(RouteState::Stale), "route"));
  if (const size_t stale = count(RouteState::Stale); stale != 0) text += fmt::format(" ({} stale)", stale);
  if (const size_t left = count(RouteState::LeftOut); left != 0) text += fmt::format(", {} LEFT OUT", left);
  if (session.damaged_updates != 0)
    text += ", " + control::count_of(session.damaged_updates, "damaged UPDATE");
  return text;
}

void StageRoutes::add_figures(Report& out) const {
  out.label("stage", stage_).add("stage", stage_);
  out.add("receiver", has_receiver(),
          Metric::gauge("flowspec_receiver_up", "1 while `weir flowspec` fills the stage."));
  out.add("established", has_session(),
          Metric::gauge("flowspec_session_up", "1 while its BGP session is up."));
  out.add("peer", has_session() ? std::optional(session.peer) : std::nullopt);
  for (size_t state = 0; state < counts_.size(); ++state) {
    out.add(kRouteStateNames[state], count(static_cast<RouteState>(state)),
            Metric::gauge("flowspec_routes", "FlowSpec routes by their state."))
        .label("state", kRouteStateNames[state]);
  }
  out.add("left_out_total", session.left_out,
          Metric::counter("flowspec_left_out_total", "How often a route was left out."));
  out.add("damaged_updates", session.damaged_updates,
          Metric::counter("flowspec_damaged_updates_total", "UPDATE messages that were malformed."));
  out.add("announced", has_session() ? session.announced.size() : 0,
          Metric::gauge("flowspec_announced_routes", "Routes that weir announces against attacks."));
}

StageRoutes::Counted StageRoutes::counted(const RouteRecord& record) const {
  Counted sum;
  const std::optional<size_t> stage = policy_.find_stage(stage_);
  if (!stage || record.state == RouteState::LeftOut) return sum;
  const std::string name = route_name(record.route.nlri);
  for (size_t index = 0; index < kMostRulesOfRoute; ++index) {
    const std::optional<RuleInfo> rule = policy_.find_rule(*stage, rule_name(name, index));
    if (!rule) break;
    sum.rules.emplace_back(rule->spec.name);
    sum.traffic += rule->traffic;
    if (!rule->policed) continue;
    if (!sum.policed) sum.policed.emplace();
    *sum.policed += *rule->policed;
  }
  return sum;
}

size_t StageRoutes::for_each_chosen(const Choice& choice,
                                    const std::function<void(const RouteRecord&)>& visit) const {
  size_t seen = 0;
  for (const auto& [key, record] : routes_) {
    if (choice.only_left_out && record.state != RouteState::LeftOut) continue;
    if (seen++ < choice.rows) visit(record);
  }
  return seen - std::min(seen, choice.rows);
}

// The route comes last and is not padded, since it may be thousands of characters long.
void StageRoutes::list_text(const Choice& choice, control::Reply& reply) const {
  std::string text = summary() + '\n';
  const auto add_row = [&](const auto& packets, const auto& bytes, const auto& policed,
                           const std::string& route) {
    text += fmt::format("{:>12} {:>15} {:>12}  {}\n", packets, bytes, policed, route);
  };
  if (!routes_.empty()) add_row("PACKETS", "BYTES", "POLICED", "ROUTE");
  const size_t more = for_each_chosen(choice, [&](const RouteRecord& record) {
    std::string route = flow_text(record.route.nlri) + " -> " + printable(record.route.actions.text());
    if (record.state == RouteState::LeftOut) {
      add_row("-", "-", "-", route + " (LEFT OUT: " + printable(record.reason) + ')');
    } else {
      const Counted sum = counted(record);
      if (sum.rules.empty()) route += " (no packet can match)";
      if (shown_state(record.state) == RouteState::Stale) route += " (stale)";
      add_row(sum.traffic.packets, sum.traffic.bytes,
              sum.policed ? std::to_string(sum.policed->packets) : "-", route);
    }
    reply.output_if_long(text);
  });
  for (size_t i = 0; has_session() && i < session.announced.size(); ++i)
    text += "announced: " + printable(session.announced[i]) + '\n';
  reply.output(text);
  if (more != 0) reply.note(fmt::format("stage {} has {} more; use --rows", stage_, more));
}

void StageRoutes::list_json(const Choice& choice, JsonWriter& json, std::string& text,
                            control::Reply& reply) const {
  Report figures;
  add_figures(figures);
  figures.write_members(json);
  json.values("announcements", has_session() ? session.announced : std::vector<std::string>());
  json.array("routes", [&] {
    for_each_chosen(choice, [&](const RouteRecord& record) {
      const Counted sum = counted(record);
      json.object([&] {
        json.field("match", flow_text(record.route.nlri));
        json.field("actions", record.route.actions.text());
        json.field("state", kRouteStateNames[index_of(shown_state(record.state))]);
        json.field("reason", null_if_empty(record.reason));
        json.field("packets", sum.traffic.packets);
        json.field("bytes", sum.traffic.bytes);
        json.field("policed", sum.policed ? std::optional(sum.policed->packets) : std::nullopt);
        json.values("rules", sum.rules);
        json.field("family", afi_of(record.route.nlri) == Afi::Ipv6 ? "ipv6" : "ipv4");
        json.field("nlri", hex_text(ByteView(record.route.nlri).substr(1)));
      });
      reply.output_if_long(text);
    });
  });
}

}  // namespace weir::flowspec
