#include "weir/replay/counters.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "weir/config/rule_text.h"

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

void add_by_name(Report& into, std::string_view label, std::span<const std::string_view> names,
                 std::span<const Traffic> traffic, Metric metric) {
  for (size_t i = 0; i < names.size(); ++i) into.add(names[i], traffic[i], metric).label(label, names[i]);
}

void add_stages(Report& list, const Policy& policy) {
  for (size_t index = 0; index < policy.layout().stages.size(); ++index) {
    const StageSpec& spec = policy.layout().stages[index];
    Report& stage = list.object().label("stage", spec.name);
    stage.add("name", spec.name);
    stage.add("type", spec.type->name());
    stage.add("rules", policy.rule_count(index), Metric::gauge("stage_rules", "Rules in force."));
    stage.add_traffic(policy.stage_traffic(index),
                      Metric::counter("stage_{}_total", "What entered the stage."));
    if (spec.monitor) stage.add("monitor", true);
  }
}

void write_rule_counters(JsonWriter& json, const StageSpec& stage, const RuleInfo& rule) {
  const auto write_traffic = [&](Traffic traffic) {
    json.field("packets", traffic.packets);
    json.field("bytes", traffic.bytes);
  };
  json.field("stage", stage.name);
  json.field("name", rule.spec.name);
  write_traffic(rule.traffic);
  if (rule.policed) json.object("policed", [&] { write_traffic(*rule.policed); });
  if (stage.monitor) json.field("monitor", true);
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

Report counter_report(const Policy& policy, const CounterOptions& options) {
  const PolicyTotals totals = totals_with_host(policy, options);
  Report stats;
  stats.add_traffic(
      totals.received,
      Metric::counter("received_{}_total", "All that was received, with host traffic and early drops."));
  add_by_name(stats.object("verdicts"), "verdict", kVerdictNames, totals.verdicts,
              Metric::counter("verdict_{}_total", "By final verdict."));
  if (options.host) stats.add("host", *options.host);
  stats.add("default", totals.unmatched, Metric::counter("default_{}_total", "What no rule decided."));
  add_by_name(stats.object("malformed"), "cause", kMalformedNames, totals.malformed,
              Metric::counter("malformed_{}_total", "What could not be parsed."));
  add_by_name(stats.object("drops"), "cause", kDropCauseNames, totals.drops,
              Metric::counter("action_dropped_{}_total", "Dropped by actions; part of the verdict drop."));
  stats.add("copies", totals.copies,
            Metric::counter("copied_{}_total", "Copies made by mirror and by forwarding to several ports."));

  Report& cache = stats.object("flow_cache");
  cache.add("hits", totals.cache_hits,
            Metric::counter("flow_cache_hits_total", "Packets that the flow cache answered."));
  cache.add("misses", totals.cache_misses,
            Metric::counter("flow_cache_misses_total", "Packets that it was asked about in vain."));

  for (const auto& part : policy.parts()) part->add_counters(stats, options.brief);
  add_stages(stats.list("stages"), policy);
  return stats;
}

std::string counters_json(const Report& report, const Policy& policy) {
  return json_line([&](JsonWriter& json) {
    report.write_members(json);
    json.array("rules", [&] {
      const std::vector<StageSpec>& stages = policy.layout().stages;
      for (size_t i = 0; i < stages.size(); ++i) {
        policy.for_each_rule(i, [&](const RuleInfo& rule) {
          json.object([&] { write_rule_counters(json, stages[i], rule); });
        });
      }
    });
  });
}

std::string counters_json(const Policy& policy, const CounterOptions& options) {
  return counters_json(counter_report(policy, options), policy);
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
  out += counter_row(totals.unmatched, 0, "default");
  for (const auto& part : policy.parts()) out += part->counters_text(options.most_rules);
  return out;
}

}  // namespace weir
