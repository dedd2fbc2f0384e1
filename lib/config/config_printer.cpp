#include "weir/config/config_printer.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/config/file_section.h"
#include "weir/config/port_text.h"
#include "weir/config/rule_end.h"
#include "weir/config/rule_text.h"
#include "weir/packet/match_text.h"

namespace weir {
namespace {

template <class Items, class Print>
std::string print_list(const Items& items, Print print) {
  std::string out = "[";
  for (const auto& item : items) out.append(out.size() > 1 ? ", " : "").append(print(item));
  return out + ']';
}

std::string print_queues(std::span<const uint16_t> queues) {
  return print_list(queues, [](uint16_t queue) { return std::to_string(queue); });
}

std::string print_port(const PortSpec& port) {
  std::string out = "{name: " + yaml_scalar(port.name);
  out += port.iface.empty() ? ", device: " + yaml_scalar(port.device) : ", iface: " + yaml_scalar(port.iface);
  if (!port.queues.empty()) out += ", queues: " + print_queues(port.queues);
  if (port.mode != XdpMode::Auto)
    out.append(", mode: ").append(kXdpModeNames[static_cast<unsigned>(port.mode)]);
  if (port.promiscuous) out += fmt::format(", promiscuous: {}", *port.promiscuous);
  return out + '}';
}

}  // namespace

std::string print_host_entry(const Bytes& match) {
  if (match == arp_match()) return "arp";
  return match == neighbour_discovery_match() ? "nd" : print_match(match);
}

void ConfigPrinter::begin(std::span<const PortSpec> ports, const HostSpec& host, const ControlSpec& control) {
  out_ += fmt::format("version: {}\nports:\n", kRuleFileVersion);
  for (const PortSpec& port : ports) out_ += fmt::format("  - {}\n", print_port(port));
  if (!host.matches.empty()) out_ += fmt::format("host: {}\n", print_list(host.matches, print_host_entry));
  if (!control.group.empty()) out_ += fmt::format("control: {{group: {}}}\n", yaml_scalar(control.group));
  if (control.run.idle != Idle::Spin) out_ += "idle: sleep\n";
  if (control.run.on_exit != RunSpec().on_exit)
    out_ += fmt::format("on_exit: {}\n", kOnExitNames[static_cast<unsigned>(control.run.on_exit)]);
}

void ConfigPrinter::stage(const StageSpec& stage) {
  if (type_ == nullptr) out_ += "stages:\n";
  type_ = stage.type;
  has_rules_ = false;
  out_ += fmt::format("  - name: {}\n    type: {}\n", yaml_scalar(stage.name), yaml_scalar(type_->name()));
  if (!type_->plugin_file().empty())
    out_ += fmt::format("    plugin: {}\n", yaml_quoted(type_->plugin_file()));
  if (stage.monitor) out_ += "    mode: monitor\n";
  if (!stage.ports.empty()) out_ += fmt::format("    ports: {}\n", print_list(stage.ports, yaml_scalar));
  if (!stage.queues.empty()) out_ += fmt::format("    queues: {}\n", print_queues(stage.queues));
}

void ConfigPrinter::rule(const RuleSpec& rule, std::string_view comment) {
  if (!has_rules_) out_ += "    rules:\n";
  has_rules_ = true;
  out_.append("      - ").append(print_rule(rule, *type_));
  if (rule.expires != Deadline()) out_.insert(out_.size() - 1, ", until: " + print_until(rule.expires));
  if (!comment.empty())
    out_.append("  # ").append(printable(comment.substr(0, comment.find_first_of("\r\n"))));
  out_ += '\n';
}

void ConfigPrinter::end(const Layout& layout) {
  if (!layout.early_drop) out_ += "early_drop: false\n";
  if (layout.flow_offload != FlowOffload::Local)
    out_ += layout.flow_offload == FlowOffload::All ? "flow_offload: all\n" : "flow_offload: false\n";
  if (layout.flow_cache != CacheMode::Auto)
    out_.append("flow_cache: ")
        .append(kCacheModeNames[static_cast<unsigned>(layout.flow_cache)])
        .append("\n");
  if (layout.malformed != Layout().malformed)
    out_ += fmt::format("malformed: {}\n", print_verdict(layout.malformed));
  out_ += fmt::format("default: {}\n", print_verdict(layout.unmatched));
}

std::string print_sections(const Module& module, const Config& config) {
  std::string out;
  for (const FileSection* section : module.sections) {
    if (section->print != nullptr) out += section->print(config);
  }
  return out;
}

std::string print_config(const Config& config) {
  std::string out;
  ConfigPrinter printer(out);
  printer.begin(config.ports, config.host, config.control);
  for (const Module& module : modules()) out += print_sections(module, config);
  for (size_t stage = 0; stage < config.rules.size(); ++stage) {
    printer.stage(config.layout.stages[stage]);
    for (const RuleSpec& rule : config.rules[stage]) printer.rule(rule);
  }
  printer.end(config.layout);
  return out;
}

}  // namespace weir
