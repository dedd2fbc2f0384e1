#include "weir/replay/explain.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/cls/sets/address_set.h"
#include "weir/config/config_printer.h"
#include "weir/config/rule_text.h"
#include "weir/packet/term_text.h"
#include "weir/packet/unknown_port.h"
#include "weir/replay/packet_trace.h"

namespace weir {
namespace {

std::string bare_value(const Term& term) {
  const std::string text = print_term(term);
  return text.starts_with('"') ? text.substr(1, text.size() - 2) : text;
}

void write_field(JsonWriter& json, const Term& term) {
  const std::string value = bare_value(term);
  const bool is_decimal = value.find_first_not_of("0123456789") == std::string::npos;
  json.key(field_info(term.field).name);
  is_decimal ? json.value(parse_number(value)) : json.value(value);
}

class Explanation {
 public:
  Explanation(const Policy& policy, std::string_view rule_file, const HostSpec& host,
              const PacketTrace& trace)
      : policy_(policy), rule_file_(rule_file), host_(host), trace_(trace) {}

  std::string text() const {
    std::string out =
        fmt::format("packet: in_port={} queue={}", policy_.ports()[trace_.in_port], trace_.queue);
    for (const Term& term : trace_.fields)
      out += fmt::format(" {}={}", field_info(term.field).name, bare_value(term));
    out += '\n';
    for (const auto& [field, set] : memberships()) out += fmt::format("set {}: holds its {}\n", set, field);
    if (trace_.host_entry)
      out += fmt::format("host: {} passes it to the kernel before any stage\n", host_entry());
    if (is_malformed()) out += fmt::format("malformed: {}\n", malformed_cause());
    out += trace_.before_stages;
    for (const Step& step : trace_.steps) out += step_text(step);
    out += trace_.after_stages;
    for (const std::string_view port : copies()) out += fmt::format("copy: to {}\n", port);

    out += fmt::format("verdict: {}", verdict());
    if (leaves()) out += " to " + policy_.ports()[trace_.out_port];
    if (trace_.by_default) out += ", by default";
    if (is_refused()) out += fmt::format(", by an action: {}", drop_cause());
    if (trace_.verdict == Verdict::Aborted)
      out += fmt::format(", after a fault in a stage or more than {} jumps", kMaxJumps);
    return out + '\n';
  }

  void write(JsonWriter& json) const {
    json.field("in_port", policy_.ports()[trace_.in_port]);
    json.field("queue", trace_.queue);
    json.object("packet", [&] {
      for (const Term& term : trace_.fields) write_field(json, term);
    });
    json.array("sets", [&] {
      for (const auto& membership : memberships()) {
        json.object([&] {
          json.field("set", membership.second);
          json.field("field", membership.first);
        });
      }
    });
    json.field("host", trace_.host_entry ? std::optional(host_entry()) : std::nullopt);
    json.field("malformed", is_malformed() ? std::optional(malformed_cause()) : std::nullopt);
    json.array("steps", [&] {
      for (const Step& step : trace_.steps) json.object([&] { write_step(json, step); });
    });
    json.values("copies", copies());
    trace_.notes.write_members(json);
    if (is_refused()) json.field("cause", drop_cause());
    json.field("verdict", verdict());
    json.field("port", leaves() ? std::optional(policy_.ports()[trace_.out_port]) : std::nullopt);

    const Step* const last = trace_.steps.empty() ? nullptr : &trace_.steps.back();
    const bool by_rule = last != nullptr && last->rule && !trace_.by_default && !is_malformed();
    json.field("stage", by_rule ? std::optional(stage_of(*last).name) : std::nullopt);
    json.field("rule", by_rule ? std::optional(last->rule->name) : std::nullopt);
  }

 private:
  // Each field of the packet with each set that holds it.
  std::vector<std::pair<std::string_view, std::string_view>> memberships() const {
    std::vector<std::pair<std::string_view, std::string_view>> found;
    for (const Term& term : trace_.fields) {
      if (field_info(term.field).syntax != Syntax::IpAddress) continue;
      sets::Addresses address;
      address.append({term.first, term.first, term.ipv6});
      for (const auto& [name, set] : policy_.sets()) {
        if (!set->within(address).view().empty()) found.emplace_back(field_info(term.field).name, name);
      }
    }
    return found;
  }

  std::vector<std::string_view> copies() const {
    std::vector<std::string_view> ports;
    for (size_t port = 0; port < policy_.ports().size(); ++port) {
      if (trace_.copied_to[port]) ports.emplace_back(policy_.ports()[port]);
    }
    return ports;
  }

  bool is_unrouted() const {
    return goes_by_unknown_route(trace_.verdict, trace_.out_port, policy_.ports().size());
  }
  bool leaves() const {
    return !is_unrouted() && (trace_.verdict == Verdict::Forward || trace_.verdict == Verdict::Tx);
  }
  bool is_refused() const { return trace_.dropped != DropCause::None; }
  std::string_view drop_cause() const { return kDropCauseNames[static_cast<unsigned>(trace_.dropped)]; }
  bool is_malformed() const { return trace_.malformed != Malformed::No; }
  std::string_view malformed_cause() const {
    return kMalformedNames[static_cast<unsigned>(trace_.malformed)];
  }
  std::string_view verdict() const {
    return is_unrouted() ? "route" : kVerdictNames[static_cast<unsigned>(trace_.verdict)];
  }
  std::string host_entry() const { return print_host_entry(host_.matches[*trace_.host_entry]); }
  const StageSpec& stage_of(const Step& step) const { return policy_.layout().stages[step.stage]; }

  std::string step_text(const Step& step) const {
    const StageSpec& stage = stage_of(step);
    if (step.skipped)
      return fmt::format("stage {}: skipped, as it is for other ports or queues\n", stage.name);
    if (!step.rule) return fmt::format("stage {}: no rule matches\n", stage.name);
    const RuleSpec& rule = *step.rule;
    std::string out = fmt::format("stage {}: rule {} ({})\n", stage.name, rule.name,
                                  rule.origin == Origin::File ? fmt::format("{}:{}", rule_file_, rule.line)
                                  : rule.origin == Origin::Runtime ? "added at run time"
                                                                   : "added automatically");
    if (const std::string match = stage.type->print(rule.match); !match.empty())
      out += fmt::format("  {}\n", match);
    if (step.decided && step.monitor) {
      return out + fmt::format("  the rule's program gave the verdict {}, but the stage only monitors\n",
                               kVerdictNames[static_cast<unsigned>(*step.decided)]);
    }
    if (step.decided) return out + "  the rule's program gave the verdict\n";
    if (!rule.treatment->listed_actions().empty())
      out += fmt::format("  actions: {}\n", print_actions(rule.treatment->listed_actions()));
    out += fmt::format("  verdict: {}\n", print_verdict(*rule.treatment));
    if (step.monitor) return out + "  the stage only monitors, so the packet goes on unchanged\n";
    std::string_view last;
    for (const ActionSpec& action : rule.treatment->actions) {
      const std::string_view assumption = action.type->assumption();
      if (assumption.empty() || assumption == last) continue;
      out += fmt::format("  {}\n", assumption);
      last = assumption;
    }
    return out;
  }

  void write_step(JsonWriter& json, const Step& step) const {
    json.field("stage", stage_of(step).name);
    json.field("skipped", step.skipped);
    if (step.monitor) json.field("monitor", true);
    if (!step.rule) return json.field("rule", std::nullopt);

    const RuleSpec& rule = *step.rule;
    json.field("rule", rule.name);
    json.field_or_null("file", rule.origin == Origin::File, rule_file_);
    json.field_or_null("line", rule.origin == Origin::File, rule.line);
    json.field("priority", rule.priority);
    json.array("actions", [&] {
      for (const ActionSpec& action : rule.treatment->listed_actions()) json.value(print_action(action));
    });
    json.field("verdict", print_verdict(*rule.treatment));
  }

  const Policy& policy_;
  const std::string_view rule_file_;
  const HostSpec& host_;
  const PacketTrace& trace_;
};

}  // namespace

std::string explain(Policy& policy, std::string_view rule_file, const HostSpec& host, const Probe& probe,
                    ExplainFormat format) {
  const PacketTrace trace = follow(policy, host, probe);
  const Explanation explanation(policy, rule_file, host, trace);
  if (format == ExplainFormat::Text) return explanation.text();
  return json_line([&](JsonWriter& json) { explanation.write(json); });
}

}  // namespace weir
