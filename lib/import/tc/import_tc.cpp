#include "weir/import/tc/import_tc.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "weir/base/text.h"
#include "weir/cls/registry.h"
#include "weir/config/config_printer.h"
#include "weir/config/port_text.h"
#include "weir/config/rule_text.h"
#include "weir/config/yaml.h"
#include "weir/import/tc/commands.h"
#include "weir/import/tc/translation.h"
#include "weir/input/input_file.h"
#include "weir/modules/conntrack/conntrack_text.h"
#include "weir/packet/burst.h"

namespace weir::tc {
namespace {

constexpr size_t kMaxScriptBytes = size_t{256} << 20;
constexpr size_t kMostMessages = 20;
constexpr std::string_view kStageTypes[] = {"flower", "u32", "bpf"};  // in the order of Kind

struct PlannedHook {
  std::string name;
  const Hook* hook;
  std::map<uint32_t, std::vector<PlannedStage>> chains;  // only those with rules

  std::string chain_name(uint32_t chain) const {
    return chain == 0 ? name : fmt::format("{}/chain{}", name, chain);
  }
};

class Importer final : ScriptListener {
 public:
  Importer(const std::filesystem::path& file, bool skips_egress)
      : file_(printable(file.native())), kernel_(file.parent_path(), skips_egress, *this) {}

  Imported import(std::string_view script, std::span<const std::string> arguments) {
    attempt([&] { read_script(script, *this, arguments); });
    if (errors_.empty()) plan();
    if (errors_.empty()) attempt([&] { print(); });
    for (const auto& [line, text] : left_out_) imported_.warnings.push_back(text);
    if (errors_.empty()) return std::move(imported_);
    std::string message;
    for (const std::string& line : errors_) message.append(message.empty() ? "" : "\n").append(line);
    throw InputError(message);
  }

 private:
  void command(const Command& command) override {
    attempt([&] { kernel_.run(command); });
  }
  void error(const InputError& error) override { note(errors_, error); }
  void warning(Position at, const std::string& message) override {
    note(imported_.warnings, InputError("warning: " + message, at));
  }

  void left_out(Position at, const std::string& message) override {
    left_out_.try_emplace(at.line, InputError("warning: " + message, at).in_file(file_).what());
  }

  // A line in a loop is mentioned once.
  void note(std::vector<std::string>& lines, const InputError& error) {
    if (lines.size() > kMostMessages ||
        !noted_.emplace(&lines, error.position().line, error.position().column).second)
      return;
    lines.emplace_back(lines.size() < kMostMessages ? error.in_file(file_).what() : file_ + ": and more");
  }

  template <class Work>
  void attempt(Work work) {
    try {
      work();
    } catch (const InputError& failure) {
      error(failure);
    }
  }

  void add_port(const std::string& device, Position at) {
    if (std::find(ports_.begin(), ports_.end(), device) != ports_.end()) return;
    if (!is_interface_name(device))
      return error(InputError(quote_for_message(device) + " is not the name of an interface", at));
    ports_.push_back(device);
  }

  void plan() {
    for (const auto& [name, hook] : kernel_.hooks()) {
      PlannedHook& planned = hooks_.emplace_back(PlannedHook{name, hook});
      report_unlinked_tables(*hook, *this);
      for (const auto& chain : hook->chains)
        attempt([&] { planned.chains[chain.first] = plan_chain(*planned.hook, chain.first, *this); });
      std::erase_if(planned.chains, [](const auto& chain) { return chain.second.empty(); });
      for (const std::string& device : hook->devices) add_port(device, {});
      for (const auto& [chain, stages] : planned.chains) {
        for (const PlannedStage& stage : stages) add_ports_of(stage);
      }
    }
    if (!hooks_.empty()) return;
    error(
        InputError(!left_out_.empty()
                       ? "found no filters but those for packets that leave"
                       : "found no filters; expected commands such as `tc filter add dev eth0 ingress ...`"));
  }

  void add_ports_of(const PlannedStage& stage) {
    for (const PlannedRule& rule : stage.rules) {
      if (!rule.effect) continue;
      if (rule.effect->end == Effect::End::Redirect) add_port(rule.effect->device, rule.at);
      for (const std::string& device : rule.effect->mirrors) add_port(device, rule.at);
    }
  }

  void print() {
    if (ports_.size() > kMaxPorts)
      throw InputError(fmt::format("the filters name more than {} devices", kMaxPorts));
    std::vector<PortSpec> specs;
    specs.reserve(ports_.size());
    // tc leaves that setting alone.
    for (const std::string& port : ports_)
      specs.push_back({.name = port,
                       .iface = port,
                       .promiscuous = ports_.size() > 1 ? std::optional(false) : std::nullopt});
    printer_.begin(specs, {}, {});
    for (const PlannedHook& hook : hooks_) {
      uint32_t previous = 0;
      for (const auto& [chain, stages] : hook.chains) {
        const PlannedRule end{
            .effect = Effect{}, .name = "end", .comment = "only a goto enters the next chain"};
        if (chain != 0) print_stage(hook, hook.chain_name(previous) + "/end", {Kind::Flower, {end}});
        for (size_t i = 0; i < stages.size(); ++i)
          print_stage(hook, hook.chain_name(chain) + (i == 0 ? "" : fmt::format("/{}", i + 1)), stages[i]);
        previous = chain;
      }
    }
    imported_.yaml += print_conntrack_section(connections_);
    // Filters see each fragment as it is, unless `ct` has put them together.
    if (!connections_.explicit_commit) imported_.yaml += "fragments: {follow: false}\n";
    printer_.end(layout_);
  }

  // Each rule is loaded as a user's would be, so that whatever weir refuses is blamed on the filter's line.
  void print_stage(const PlannedHook& hook, const std::string& name, const PlannedStage& stage) {
    if (++stage_count_ > kMaxStages)
      throw InputError(fmt::format("the filters need more than {} stages", kMaxStages),
                       stage.rules.back().at);
    const StageType* const type = find_stage_type(kStageTypes[static_cast<unsigned>(stage.kind)]);
    printer_.stage(
        {name, type,
         hook.hook->devices.size() < ports_.size() ? hook.hook->devices : std::vector<std::string>()});
    const std::unique_ptr<Stage> trial = type->create(ports_);
    std::map<uint32_t, unsigned> uses_of_line;
    for (const PlannedRule& rule : stage.rules) {
      const unsigned use = ++uses_of_line[rule.at.line];
      std::string text =
          "{name: " + (!rule.name.empty()
                           ? rule.name
                           : fmt::format(fmt::runtime(use == 1 ? "line{}" : "line{}.{}"), rule.at.line, use));
      if (!rule.keys.empty()) text += ", " + rule.keys;
      if (rule.effect) text += treatment_text(hook, *rule.effect);
      if (rule.effect && rule.effect->tracks) connections_.explicit_commit = true;
      try {
        if (rule.effect && rule.effect->policing_rules && ++*rule.effect->policing_rules > 1)
          throw InputError("it needs several rules, and those cannot share one rate limit");
        const YamlDocument document(text + '}');
        const RuleSpec spec = reader_.read(document.root(), *type, {ports_}, kFilePriority);
        trial->admit(0, spec.match);
        trial->forget(0);
        printer_.rule(spec, rule.comment);
      } catch (const InputError& refusal) {
        error(InputError(fmt::format("weir cannot express this filter: {}", refusal.what()), rule.at));
      }
    }
  }

  static std::string treatment_text(const PlannedHook& hook, const Effect& effect) {
    std::string actions;
    for (const std::string& action : effect.actions)
      actions.append(actions.empty() ? ", actions: [" : ", ").append(action);
    return actions + (actions.empty() ? "" : "]") + ", verdict: " + verdict_text(hook, effect);
  }

  static std::string verdict_text(const PlannedHook& hook, const Effect& effect) {
    if (effect.end == Effect::End::Drop) return "drop";
    if (effect.end == Effect::End::Continue) return "next";
    if (effect.end == Effect::End::Redirect)
      return hook.hook->devices == std::vector{effect.device}
                 ? "tx"
                 : "{forward: " + yaml_scalar(effect.device) + '}';
    // An empty chain passes every packet.
    const uint32_t chain = effect.end == Effect::End::GotoChain ? effect.chain : 0;
    if (effect.end == Effect::End::Pass || !hook.chains.contains(chain)) return "pass";
    return "{goto: " + yaml_scalar(hook.chain_name(chain)) + '}';
  }

  std::string file_;
  Kernel kernel_;
  std::vector<PlannedHook> hooks_;
  std::vector<std::string> ports_;
  size_t stage_count_ = 0;
  Layout layout_;  // but for the stages
  RuleReader reader_;
  Imported imported_;
  conntrack::Settings connections_;
  ConfigPrinter printer_{imported_.yaml};
  std::vector<std::string> errors_;
  std::map<uint32_t, std::string> left_out_;  // by line
  std::set<std::tuple<const void*, uint32_t, uint32_t>> noted_;
};

}  // namespace
}  // namespace weir::tc

namespace weir {

Imported import_tc_text(std::string_view script, const std::filesystem::path& file,
                        const TcImportOptions& options) {
  return tc::Importer(file, options.skip_egress).import(script, options.arguments);
}

Imported import_tc(const std::filesystem::path& file, const TcImportOptions& options) {
  std::string script;
  try {
    script = read_whole_file(file, tc::kMaxScriptBytes);
  } catch (const InputError& error) {
    throw error.in_file(file.string());
  }
  return import_tc_text(script, file, options);
}

}  // namespace weir
