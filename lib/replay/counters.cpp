#include "weir/replay/counters.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "weir/base/text.h"
#include "weir/config/rule_text.h"
#include "weir/modules/balancer/balancer.h"
#include "weir/modules/conntrack/connection_report.h"

namespace weir {
namespace {

PolicyTotals totals_with_host(const Policy& policy, const CounterOptions& options) {
  PolicyTotals totals = policy.totals();
  if (options.host) {
    totals.received += *options.host;
    totals.verdicts[static_cast<unsigned>(Verdict::Pass)] += *options.host;
  }
  return totals;
}

std::string traffic_members(Traffic traffic) {
  return fmt::format(R"("packets":{},"bytes":{})", traffic.packets, traffic.bytes);
}

std::string_view monitor_member(const StageSpec& stage) { return stage.monitor ? R"(,"monitor":true)" : ""; }

std::string policed_member(const RuleInfo& rule) {
  return rule.policed ? fmt::format(R"(,"policed":{{{}}})", traffic_members(*rule.policed)) : "";
}

std::string traffic_by_name(std::span<const std::string_view> names, std::span<const Traffic> traffic) {
  std::string out = "{";
  for (size_t i = 0; i < names.size(); ++i) {
    out += fmt::format(R"({}"{}":{{{}}})", i == 0 ? "" : ",", names[i], traffic_members(traffic[i]));
  }
  return out + '}';
}

// The numbers come first, so that long or wide names cannot break the columns.
std::string counter_row(Traffic traffic, size_t indent, std::string_view label) {
  return fmt::format("{:>14} {:>17}  {:{}}{}\n", traffic.packets, traffic.bytes, "", indent, label);
}

struct RuleRow {
  std::string_view name;
  Traffic traffic;
  std::optional<Traffic> policed;
  const Treatment* treatment;

  std::string text(bool monitor) const {
    std::string out = counter_row(
        traffic, 2,
        monitor ? fmt::format("{} (would {})", name, print_verdict(*treatment)) : std::string(name));
    if (policed) out += counter_row(*policed, 4, monitor ? "would be policed" : "policed");
    return out;
  }
};

std::string rule_rows(const Policy& policy, size_t stage, size_t most) {
  const bool all = policy.rule_count(stage) <= most;
  std::vector<RuleRow> rules;
  policy.for_each_rule(stage, [&](const RuleInfo& rule) {
    if (all || rule.traffic.packets > 0)
      rules.push_back({rule.spec.name, rule.traffic, rule.policed, rule.spec.treatment});
  });
  if (!all) {
    std::stable_sort(rules.begin(), rules.end(),
                     [](const auto& a, const auto& b) { return a.traffic.packets > b.traffic.packets; });
  }
  std::string out;
  Traffic rest;
  for (size_t i = 0; i < rules.size(); ++i) {
    if (i < most) {
      out += rules[i].text(policy.layout().stages[stage].monitor);
    } else {
      rest += rules[i].traffic;
    }
  }
  if (all) return out;
  const size_t unlisted = policy.rule_count(stage) - std::min(rules.size(), most);
  return out + counter_row(rest, 2, fmt::format("({} more; --json lists every rule)", unlisted));
}

}  // namespace

std::string counters_json(const Policy& policy, const CounterOptions& options) {
  const PolicyTotals totals = totals_with_host(policy, options);
  std::string out = traffic_members(totals.received);
  out += R"(,"verdicts":)" + traffic_by_name(kVerdictNames, totals.verdicts);
  if (options.host) out += fmt::format(R"(,"host":{{{}}})", traffic_members(*options.host));
  out += fmt::format(R"(,"default":{{{}}})", traffic_members(totals.unmatched));
  out += R"(,"malformed":)" + traffic_by_name(kMalformedNames, totals.malformed);
  out += R"(,"drops":)" + traffic_by_name(kDropCauseNames, totals.drops);
  out += fmt::format(R"(,"copies":{{{}}})", traffic_members(totals.copies));
  out += fmt::format(R"(,"flow_cache":{{"hits":{},"misses":{}}})", totals.cache_hits, totals.cache_misses);
  out += connection_figures_json(policy);

  const std::vector<StageSpec>& stages = policy.layout().stages;
  out += R"(,"stages":[)";
  for (size_t i = 0; i < stages.size(); ++i) {
    out += fmt::format(R"({}{{"name":{},"type":{},"rules":{},{}{}}})", i == 0 ? "" : ",",
                       json_string(stages[i].name), json_string(stages[i].type->name()), policy.rule_count(i),
                       traffic_members(policy.stage_traffic(i)), monitor_member(stages[i]));
  }
  if (options.brief) return out + ']';
  out += R"(],"rules":[)";
  for (size_t i = 0; i < stages.size(); ++i) {
    const std::string stage = json_string(stages[i].name);
    policy.for_each_rule(i, [&](const RuleInfo& rule) {
      out += fmt::format(R"({}{{"stage":{},"name":{},{}{}{}}})", out.back() == '[' ? "" : ",", stage,
                         json_string(rule.spec.name), traffic_members(rule.traffic), policed_member(rule),
                         monitor_member(stages[i]));
    });
  }
  out += ']';
  if (const auto services = policy.balancer().report({}, true); !services.empty())
    out += R"(,"services":)" + balance::services_json(services);
  return out;
}

std::string counters_text(const Policy& policy, const CounterOptions& options) {
  const PolicyTotals totals = totals_with_host(policy, options);
  std::string out = fmt::format("{:>14} {:>17}\n", "packets", "bytes");
  out += counter_row(totals.received, 0, "received");
  for (unsigned i = 0; i < kVerdictCount; ++i) out += counter_row(totals.verdicts[i], 2, kVerdictNames[i]);
  out += '\n';

  if (options.host) out += counter_row(*options.host, 0, "host");
  for (unsigned i = 0; i < kMalformedCauses; ++i) {
    if (totals.malformed[i].packets > 0)
      out += counter_row(totals.malformed[i], 0, fmt::format("malformed: {}", kMalformedNames[i]));
  }
  for (unsigned i = 0; i < kDropCauses; ++i) {
    if (totals.drops[i].packets > 0)
      out += counter_row(totals.drops[i], 0, fmt::format("dropped by an action: {}", kDropCauseNames[i]));
  }
  if (totals.copies.packets > 0) out += counter_row(totals.copies, 0, "copies made");
  for (size_t i = 0; i < policy.layout().stages.size(); ++i) {
    const StageSpec& stage = policy.layout().stages[i];
    out +=
        counter_row(policy.stage_traffic(i), 0, "stage " + stage.name + (stage.monitor ? " (monitor)" : ""));
    out += rule_rows(policy, i, options.most_rules);
  }
  out += counter_row(totals.unmatched, 0, "default") + connection_figures_text(policy);
  if (const auto services = policy.balancer().report(); !services.empty())
    out += '\n' + balance::services_text(services, options.most_rules);
  return out;
}

}  // namespace weir
