#include "weir/import/ovs/import_ovs.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/cls/registry.h"
#include "weir/config/config_printer.h"
#include "weir/config/rule_text.h"
#include "weir/config/yaml.h"
#include "weir/import/ovs/tables.h"
#include "weir/input/input_file.h"
#include "weir/input/unicode.h"

namespace weir::ovs {
namespace {

constexpr size_t kMaxDumpBytes = size_t{256} << 20;
constexpr size_t kMostMessages = 20;

void check_options(const OvsImportOptions& options) {
  for (const auto& [name, verdict] :
       {std::pair("normal", options.normal), {"controller", options.controller}}) {
    if (verdict.empty() || verdict.starts_with(kForwardPrefix) ||
        Text{verdict, {}}.is_among({"drop", "pass", "tx", "flood"}))
      continue;
    throw InputError(fmt::format("--{}: found {}; expected drop, pass, tx, flood or forward:PORT", name,
                                 quote_for_message(verdict)));
  }
  if (!options.idle.empty() && options.idle != "keep" && options.idle != "end")
    throw InputError(fmt::format("--idle: found {}; expected keep or end", quote_for_message(options.idle)));
}

class Importer final : Listener {
 public:
  explicit Importer(const std::filesystem::path& file) : file_(printable(file.native())) {}

  Imported import(std::string_view text, const OvsImportOptions& options) {
    const Bridge bridge = read_bridge(text, options, *this);
    if (!bridge.flows.empty() || errors_.empty()) attempt([&] { translate(bridge); });
    if (errors_.empty()) return {std::move(yaml_), in_order(warnings_)};
    std::string message;
    for (const std::string& line : in_order(errors_))
      message.append(message.empty() ? "" : "\n").append(line);
    throw InputError(message);
  }

 private:
  using Messages = std::map<uint32_t, std::string>;  // the first for each line

  void note(Messages& messages, const InputError& message) const {
    if (messages.size() <= kMostMessages)
      messages.emplace(message.position().line, message.in_file(file_).what());
  }
  void error(const InputError& error) override { note(errors_, error); }
  void warning(Position at, const std::string& message) override {
    note(warnings_, InputError("warning: " + message, at));
  }
  std::vector<std::string> in_order(const Messages& messages) const {
    std::vector<std::string> lines;
    for (const auto& [line, message] : messages)
      lines.push_back(lines.size() < kMostMessages ? message : file_ + ": and more");
    return lines;
  }

  void translate(const Bridge& bridge) {
    if (bridge.flows.empty())
      throw InputError("found no flows; expected the output of `ovs-ofctl dump-flows`");
    check_translations(bridge, *this);
    const MarkLayout marks(bridge);
    std::vector<DraftStage> stages = tunnel_stages(bridge, marks);
    choose_ports(bridge, stages.empty() ? std::vector<std::string>() : stages[0].ports);
    for (DraftStage& stage : table_stages(bridge, marks, *this)) stages.push_back(std::move(stage));

    for (const std::string& line : marks.describe()) yaml_ += fmt::format("# {}\n", line);
    std::vector<PortSpec> specs;
    specs.reserve(ports_.size());
    for (const std::string& port : ports_)
      specs.push_back({.name = port,
                       .iface = port,
                       .promiscuous = ports_.size() == 1 ? std::optional(true) : std::nullopt});
    printer_.begin(specs, {}, {});
    // Open vSwitch judges each fragment alone, unless ct() has put them together.
    yaml_ += bridge.zone ? "conntrack: {commit: explicit}\n" : "fragments: {follow: false}\n";
    for (const DraftStage& stage : stages) print(stage);
    printer_.end({.unmatched = {.verdict = Treatment::Kind::Drop}});
    // Whatever else weir would refuse, such as a port's name.
    const std::string head = yaml_.substr(0, yaml_.find("\nstages:\n"));
    if (errors_.empty()) parse_config(head, "the ports");
  }

  void choose_ports(const Bridge& bridge, const std::vector<std::string>& carriers) {
    bool has_made_names = false;
    for (const Port& port : bridge.ports) {
      if (port.tunnel) continue;
      ports_.push_back(port.name);
      has_made_names = has_made_names || (port.number && !bridge.lists_ports);
    }
    ports_.insert(ports_.end(), carriers.begin(), carriers.end());
    if (ports_.empty()) {
      ports_.emplace_back("port1");
      has_made_names = true;
    }
    if (bridge.lists_ports) return;
    warning(
        {},
        has_made_names
            ? "the interfaces are not known, so set each port's `iface`, or add the output of `ovs-ofctl "
              "show`"
            : "only ports that the flows name are taken over; for all, add the output of `ovs-ofctl show`");
  }

  // Each rule is loaded as a user's would be, so that whatever weir refuses is blamed on the flow's line.
  void print(const DraftStage& stage) {
    const StageType* const type = find_stage_type(stage.is_u32 ? "u32" : "flower");
    printer_.stage({stage.name, type, stage.ports});
    for (const DraftRule& rule : stage.rules) {
      std::string text = fmt::format("{{name: {}, priority: {}, verdict: {}", yaml_quoted(rule.name),
                                     rule.priority.value_or(kFilePriority), rule.deeds.verdict);
      if (!rule.match.empty())
        text += stage.is_u32 ? ", match: [{" + rule.match + "}]" : ", match: {" + rule.match + '}';
      std::string actions;
      for (const std::string& action : rule.deeds.actions) append_item(actions, action);
      if (!actions.empty()) text += ", actions: [" + actions + ']';
      try {
        const YamlDocument document(text + '}');
        RuleSpec spec = reader_.read(document.root(), *type, {ports_}, kFilePriority);
        if (rule.seconds_left) spec.expires = start_ + std::chrono::seconds(*rule.seconds_left);
        printer_.rule(spec);
      } catch (const InputError& refusal) {
        error(InputError(fmt::format("weir cannot express this: {}", refusal.what()), rule.at));
      }
    }
  }

  std::string file_;
  const Deadline start_ = std::chrono::steady_clock::now();
  std::vector<std::string> ports_;
  RuleReader reader_;
  std::string yaml_;
  ConfigPrinter printer_{yaml_};
  Messages errors_;
  Messages warnings_;
};

}  // namespace
}  // namespace weir::ovs

namespace weir {

Imported import_ovs_text(std::string_view text, const std::filesystem::path& file,
                         const OvsImportOptions& options) {
  ovs::check_options(options);
  return ovs::Importer(file).import(to_utf8(text), options);
}

Imported import_ovs(const std::filesystem::path& file, const OvsImportOptions& options) {
  std::string text;
  try {
    text = read_whole_file(file, ovs::kMaxDumpBytes);
  } catch (const InputError& error) {
    throw error.in_file(file.string());
  }
  return import_ovs_text(text, file, options);
}

}  // namespace weir
