#include "weir/replay/explain.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/cls/sets/address_set.h"
#include "weir/config/config_printer.h"
#include "weir/config/rule_text.h"
#include "weir/modules/conntrack/connection_report.h"
#include "weir/modules/police/police.h"
#include "weir/packet/term_text.h"
#include "weir/replay/journey.h"

namespace weir {
namespace {

std::string bare_value(const Term& term) {
  if (term.field == Field::IpFlags && term.first == 0) return "nofrag";
  const std::string text = print_term(term);
  return text.starts_with('"') ? text.substr(1, text.size() - 2) : text;
}

class Explanation {
 public:
  Explanation(const Policy& policy, std::string_view rule_file, const HostSpec& host, const Journey& journey)
      : policy_(policy), rule_file_(rule_file), host_(host), journey_(journey) {}

  std::string text() const {
    std::string out =
        fmt::format("packet: in_port={} queue={}", policy_.ports()[journey_.in_port], journey_.queue);
    for (const Term& term : journey_.fields)
      out += fmt::format(" {}={}", field_info(term.field).name, bare_value(term));
    out += '\n';
    for (const auto& [field, set] : memberships()) out += fmt::format("set {}: holds its {}\n", set, field);
    if (journey_.host_entry)
      out += fmt::format("host: {} passes it to the kernel before any stage\n", host_entry());
    if (is_malformed()) out += fmt::format("malformed: {}\n", malformed_cause());
    if (!journey_.host_entry) out += trial_connections_text(policy_);
    for (const Step& step : journey_.steps) out += step_text(step);
    if (journey_.balanced) out += journey_.balanced->text() + '\n';
    for (const std::string_view port : copies()) out += fmt::format("copy: to {}\n", port);

    out += fmt::format("verdict: {}", verdict());
    if (leaves()) out += " to " + policy_.ports()[journey_.out_port];
    if (journey_.by_default) out += ", by default";
    if (is_refused()) out += fmt::format(", by an action: {}", drop_cause());
    if (journey_.verdict == Verdict::Aborted)
      out += fmt::format(", after a fault in a stage or more than {} jumps", kMaxJumps);
    return out + '\n';
  }

  std::string json() const {
    std::string out = fmt::format(R"({{"in_port":{},"queue":{},"packet":{{)",
                                  json_string(policy_.ports()[journey_.in_port]), journey_.queue);
    for (const Term& term : journey_.fields) {
      const std::string value = bare_value(term);
      const bool is_number = value.find_first_not_of("0123456789") == std::string::npos;
      out += fmt::format(R"({}"{}":{})", out.back() == '{' ? "" : ",", field_info(term.field).name,
                         is_number ? value : json_string(value));
    }
    out += R"(},"sets":[)";
    for (const auto& [field, set] : memberships())
      out += fmt::format(R"({}{{"set":{},"field":"{}"}})", out.back() == '[' ? "" : ",", json_string(set),
                         field);
    out += fmt::format(R"(],"host":{},"malformed":{},"steps":[)",
                       journey_.host_entry ? json_string(host_entry()) : "null",
                       is_malformed() ? json_string(malformed_cause()) : "null");
    for (const Step& step : journey_.steps) out.append(out.back() == '[' ? "" : ",").append(step_json(step));

    const Step* const last = journey_.steps.empty() ? nullptr : &journey_.steps.back();
    const bool by_rule = last != nullptr && last->rule && !journey_.by_default && !is_malformed();
    out += R"(],"copies":[)";
    for (const std::string_view port : copies())
      out.append(out.back() == '[' ? "" : ",").append(json_string(port));
    out += ']';
    if (!journey_.host_entry) out += trial_connections_json(policy_);
    if (journey_.balanced) out += R"(,"balance":)" + journey_.balanced->json();
    if (is_refused()) out += fmt::format(R"(,"cause":"{}")", drop_cause());
    return out + fmt::format(R"(,"verdict":"{}","port":{},"stage":{},"rule":{}}})"
                             "\n",
                             verdict(), leaves() ? json_string(policy_.ports()[journey_.out_port]) : "null",
                             by_rule ? json_string(stage_of(*last).name) : "null",
                             by_rule ? json_string(last->rule->name) : "null");
  }

 private:
  // Each field of the packet with each set that holds it.
  std::vector<std::pair<std::string_view, std::string_view>> memberships() const {
    std::vector<std::pair<std::string_view, std::string_view>> found;
    for (const Term& term : journey_.fields) {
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
      if (journey_.copied_to[port]) ports.emplace_back(policy_.ports()[port]);
    }
    return ports;
  }

  bool leaves() const { return journey_.verdict == Verdict::Forward || journey_.verdict == Verdict::Tx; }
  bool is_refused() const { return journey_.dropped != DropCause::None; }
  std::string_view drop_cause() const { return kDropCauseNames[static_cast<unsigned>(journey_.dropped)]; }
  bool is_malformed() const { return journey_.malformed != Malformed::No; }
  std::string_view malformed_cause() const {
    return kMalformedNames[static_cast<unsigned>(journey_.malformed)];
  }
  std::string_view verdict() const { return kVerdictNames[static_cast<unsigned>(journey_.verdict)]; }
  std::string host_entry() const { return print_host_entry(host_.matches[*journey_.host_entry]); }
  const StageSpec& stage_of(const Step& step) const { return policy_.layout().stages[step.stage]; }

  std::string step_text(const Step& step) const {
    const StageSpec& stage = stage_of(step);
    if (step.skipped)
      return fmt::format("stage {}: skipped, as it is for other ports or queues\n", stage.name);
    if (!step.rule) return fmt::format("stage {}: no rule matches\n", stage.name);
    const RuleSpec& rule = *step.rule;
    std::string out = fmt::format(
        "stage {}: rule {} ({})\n", stage.name, rule.name,
        rule.origin == Origin::File ? fmt::format("{}:{}", rule_file_, rule.line) : "added at run time");
    if (const std::string match = stage.type->print(rule.match); !match.empty())
      out += fmt::format("  {}\n", match);
    if (step.decided && step.monitor) {
      return out + fmt::format("  the rule's program gave the verdict {}, but the stage only monitors\n",
                               kVerdictNames[static_cast<unsigned>(*step.decided)]);
    }
    if (step.decided) return out + "  the rule's program gave the verdict\n";
    if (!rule.treatment->actions.empty())
      out += fmt::format("  actions: {}\n", print_actions(rule.treatment->actions));
    out += fmt::format("  verdict: {}\n", print_verdict(*rule.treatment));
    if (step.monitor) return out + "  the stage only monitors, so the packet goes on unchanged\n";
    const auto polices = [](const ActionSpec& action) { return action.type == &police_type(); };
    if (std::any_of(rule.treatment->actions.begin(), rule.treatment->actions.end(), polices))
      out += "  this packet is taken to be within the rate; those over it are dropped\n";
    return out;
  }

  std::string step_json(const Step& step) const {
    std::string out = fmt::format(R"({{"stage":{},"skipped":{},{}"rule":)", json_string(stage_of(step).name),
                                  step.skipped, step.monitor ? R"("monitor":true,)" : "");
    if (!step.rule) return out + "null}";
    const RuleSpec& rule = *step.rule;
    const bool in_file = rule.origin == Origin::File;
    out += fmt::format(R"({},"file":{},"line":{},"priority":{},"actions":[)", json_string(rule.name),
                       in_file ? json_string(rule_file_) : "null",
                       in_file ? std::to_string(rule.line) : "null", rule.priority);
    for (const ActionSpec& action : rule.treatment->actions) {
      out.append(out.back() == '[' ? "" : ",").append(json_string(print_action(action)));
    }
    return out + fmt::format(R"(],"verdict":{}}})", json_string(print_verdict(*rule.treatment)));
  }

  const Policy& policy_;
  const std::string_view rule_file_;
  const HostSpec& host_;
  const Journey& journey_;
};

}  // namespace

std::string explain(Policy& policy, std::string_view rule_file, const HostSpec& host, const Probe& probe,
                    ExplainFormat format) {
  const Journey journey = follow(policy, host, probe);
  const Explanation explanation(policy, rule_file, host, journey);
  return format == ExplainFormat::Json ? explanation.json() : explanation.text();
}

}  // namespace weir
