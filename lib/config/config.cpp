#include "weir/config/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "weir/base/text.h"
#include "weir/cls/registry.h"
#include "weir/config/file_section.h"
#include "weir/config/lockout.h"
#include "weir/config/odd_masks.h"
#include "weir/config/port_text.h"
#include "weir/config/rule_end.h"
#include "weir/config/rule_text.h"
#include "weir/config/section.h"
#include "weir/config/stage_type_text.h"
#include "weir/config/yaml.h"
#include "weir/input/input_file.h"
#include "weir/pipeline/module.h"
#include "weir/pipeline/outputs.h"

namespace weir {
namespace {

// Room for a reload to put new rules between those that it keeps.
constexpr uint64_t kSequenceGap = uint64_t{1} << 15;
static_assert(kMaxRulesPerStage * kSequenceGap < kFirstRuntimeSequence);

constexpr size_t kMostMistakes = 20;

// Comes before the other keys, since a later format may have other ones.
void require_known_version(const Node& root) {
  const Node* version = root.find("version");
  if (version == nullptr || version->kind() == Node::Kind::Empty ||
      parse_number(version->text()) == kRuleFileVersion)
    return;
  version->fail(fmt::format("unknown version {}; this weir reads `version: {}`",
                            quote_for_message(version->text()), kRuleFileVersion));
}

FlowOffload parse_flow_offload(const Node& node) {
  if (equals_ignoring_case(node.text(), "all")) return FlowOffload::All;
  try {
    return parse_switch(node) ? FlowOffload::Local : FlowOffload::Off;
  } catch (const InputError&) {
    node.fail(fmt::format("found {}; expected true, false or all", quote_for_message(node.text())));
  }
}

std::vector<std::string_view> file_keys() {
  std::vector<std::string_view> keys = {"version", "ports", "host"};
  for (const Module& module : modules()) {
    for (const FileSection* section : module.sections) keys.push_back(section->key);
  }
  keys.insert(keys.end(), {"control", "malformed", "early_drop", "flow_offload", "idle", "on_exit",
                           "flow_cache", "stages", "default"});
  return keys;
}

class ConfigLoader {
 public:
  explicit ConfigLoader(const std::filesystem::path& file) {
    config_.file = file;
    config_.storage = std::make_unique<RuleStorage>();
    reader_.allow_until();
  }

  // Goes on past a bad rule, so that one run shows several mistakes.
  Config load(std::string_view text) && {
    try {
      read_file(YamlDocument(text).root());
    } catch (const InputError& error) {
      note(error);
    }
    if (mistake_count_ > 0) throw InputError(mistakes_);
    return std::move(config_);
  }

 private:
  void note(const InputError& error) {
    if (mistake_count_++ > 0) mistakes_ += '\n';
    mistakes_ += error.in_file(config_.file.string()).what();
  }

  void read_file(const Node& root) {
    if (root.kind() == Node::Kind::Empty)
      root.fail("the file is empty; a rule file has `version: 1`, `ports` and `stages`");
    if (root.kind() == Node::Kind::Map) require_known_version(root);
    const Section file(root, "a rule file", file_keys());
    config_.ports = parse_ports(file.require("ports", "[{name: wan, iface: eth0}]"));
    ports_ = config_.port_names();
    if (const Node* host = file.find("host")) {
      config_.host = parse_host(*host, ports_);
      for (const Node& entry : host->one_or_more()) warn_of_odd_masks(entry, config_);
    }
    read_module_sections(file);
    if (const Node* control = file.find("control")) {
      config_.control.group =
          parse_name(Section(*control, "control", {"group"}).require("group", "netdev"), "group");
    }
    if (const Node* idle = file.find("idle"))
      config_.control.run.idle = static_cast<Idle>(parse_choice(*idle, "idle", kIdleNames));
    if (const Node* malformed = file.find("malformed"))
      config_.layout.malformed = final_verdict(*malformed, "malformed");
    if (const Node* early = file.find("early_drop")) config_.layout.early_drop = parse_switch(*early);
    if (const Node* flows = file.find("flow_offload"))
      config_.layout.flow_offload = parse_flow_offload(*flows);
    if (const Node* cache = file.find("flow_cache"))
      config_.layout.flow_cache = static_cast<CacheMode>(parse_choice(*cache, "flow_cache", kCacheModeNames));
    if (const Node* on_exit = file.find("on_exit")) read_on_exit(*on_exit);
    if (const Node* stages = file.find("stages")) read_stages(stages->items());
    check_module_sections(file);
    const Node* unmatched = file.find("default");
    if (unmatched != nullptr) config_.layout.unmatched = final_verdict(*unmatched, "default");
    if (const auto risk = find_lockout(config_, unmatched != nullptr ? unmatched->position() : Position()))
      config_.warnings.push_back(*risk);
    config_.storage->treatments = reader_.release_treatments();
  }

  void read_on_exit(const Node& node) {
    const auto choice = static_cast<OnExit>(parse_choice(node, "on_exit", kOnExitNames));
    config_.control.run.on_exit = choice;
    const auto warn = [&](std::string_view text) {
      config_.warnings.push_back(config_.warning(node.position(), text));
    };
    if (choice == OnExit::Closed && config_.host.matches.empty())
      warn("`on_exit: closed` without `host` lets nothing in while weir is down, not even ARP or ssh");
    if (choice != OnExit::Open && std::any_of(config_.ports.begin(), config_.ports.end(),
                                              [](const PortSpec& port) { return port.iface.empty(); })) {
      warn("`on_exit` does not apply to a `device`, which has no XDP program");
    }
  }

  void read_module_sections(const Section& file) {
    const FileReading reading{config_, [this](const InputError& error) {
                                note(error);
                                return mistake_count_ < kMostMistakes;
                              }};
    for (const Module& module : modules()) {
      for (const FileSection* section : module.sections) {
        if (const Node* value = file.find(section->key)) section->read(*value, reading);
      }
    }
    for (const auto& [name, set] : config_.sets) set_names_.push_back(name);
    reader_.know_settings(config_.layout.settings);
  }

  void check_module_sections(const Section& file) {
    for (const Module& module : modules()) {
      for (const FileSection* section : module.sections) {
        const Node* const value = file.find(section->key);
        if (value != nullptr && section->check != nullptr) section->check(*value, config_);
      }
    }
  }

  Treatment final_verdict(const Node& node, std::string_view key) const {
    Treatment treatment = parse_verdict(node, ports_);
    if (treatment.goes_on()) {
      node.fail(fmt::format("`{}` needs a final verdict: drop, {}pass, tx or {{forward: PORT}}", key,
                            key == "default" ? "reject, route, " : ""));
    }
    if (key == "malformed" && treatment.rejects())
      node.fail("a malformed packet cannot be answered; write drop");
    if (key == "malformed" && treatment.routes())
      node.fail("a malformed packet cannot be routed; write drop");
    if (key == "malformed" && treatment.target.find(kPortSeparator) != std::string::npos)
      node.fail("`malformed` can forward to only one port");
    return treatment;
  }

  void read_stages(std::span<const Node> stages) {
    if (stages.size() > kMaxStages)
      stages[kMaxStages].fail(fmt::format("a file may have at most {} stages", kMaxStages));
    // All the names come first, because a rule may jump ahead.
    for (const Node& stage : stages) config_.layout.stages.push_back(read_stage(stage));
    config_.rules.resize(stages.size());
    config_.columns.resize(stages.size());
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      if (const Node* rules = stages[stage].find("rules")) read_rules(stage, rules->items());
    }
  }

  StageSpec read_stage(const Node& node) {
    const Section section(node, "a stage", {"name", "type", "plugin", "mode", "ports", "queues", "rules"});
    const Node& name = section.require("name", "edge");
    if (is_stage(parse_name(name, "stage")))
      name.fail(fmt::format("there is already a stage named {}", quote_for_message(name.text())));
    stage_names_.push_back(name.text());
    StageSpec stage{.name = std::string(name.text()),
                    .type = parse_stage_type(section.find("type"), section.find("plugin"),
                                             config_.file.parent_path(), config_.layout.stages)};
    if (const Node* ports = section.find("ports")) {
      for (const Node& port : ports->one_or_more())
        stage.ports.emplace_back(parse_port_reference(port, ports_));
      if (stage.ports.empty()) ports->fail("the list of ports is empty; leave it out to mean every port");
    }
    if (const Node* queues = section.find("queues")) stage.queues = parse_queues(*queues);
    if (const Node* mode = section.find("mode")) {
      constexpr std::string_view kModes[] = {"enforce", "monitor"};
      stage.monitor = equals_ignoring_case(mode->text(), "monitor");
      if (!stage.monitor && !equals_ignoring_case(mode->text(), "enforce"))
        mode->fail("unknown mode " + quote_for_message(mode->text()) + suggest(mode->text(), kModes));
    }
    return stage;
  }

  bool is_stage(std::string_view name) const {
    return std::find(stage_names_.begin(), stage_names_.end(), name) != stage_names_.end();
  }

  void read_rules(size_t stage, std::span<const Node> nodes) {
    if (nodes.size() > kMaxRulesPerStage) {
      nodes[kMaxRulesPerStage].fail(fmt::format("a stage may have at most {} rules", kMaxRulesPerStage));
    }
    const RuleContext context{ports_, config_.file.parent_path(), set_names_};
    std::vector<RuleSpec>& rules = config_.rules[stage];
    rules.reserve(nodes.size());
    const bool is_flower = config_.layout.stages[stage].type == find_stage_type("flower");
    std::pmr::monotonic_buffer_resource scratch;
    std::pmr::unordered_map<std::string_view, uint32_t> lines_by_name(nodes.size(), &scratch);
    for (const Node& node : nodes) {
      if (mistake_count_ >= kMostMistakes) return;
      try {
        RuleSpec rule = reader_.read(node, *config_.layout.stages[stage].type, context, kFilePriority);
        if (rule.treatment->verdict == Treatment::Kind::Goto)
          require_stage(node.find("verdict")->members()[0].value);
        rule.name = keep(rule.name);
        rule.match = keep(rule.match);
        rule.sequence = (rules.size() + 1) * kSequenceGap;
        const auto [earlier, is_new] = lines_by_name.emplace(rule.name, rule.line);
        if (!is_new) refuse_duplicate(node, earlier->second);
        if (rule.expires != Deadline() && !note_timed(stage, rule, *node.find("until"))) continue;
        rules.push_back(rule);
        config_.columns[stage].push_back(node.position().column);
        if (const Node* match = is_flower ? node.find("match") : nullptr) warn_of_odd_masks(*match, config_);
      } catch (const InputError& error) {
        note(error.position().line != 0 ? error : InputError(error.what(), node.position()));
      }
    }
  }

  // False if the rule has ended.
  bool note_timed(size_t stage, const RuleSpec& rule, const Node& until) {
    config_.extras.edit<TimedRules>().text +=
        fmt::format("{} {} {}\n", stage, print_rule(rule, *config_.layout.stages[stage].type), until.text());
    if (rule.expires > std::chrono::steady_clock::now()) return true;
    if (!std::exchange(has_ended_rules_, true)) {
      config_.warnings.push_back(config_.warning(
          until.position(), "this time has passed; the rule is left out, as is any other that has ended"));
    }
    return false;
  }

  void require_stage(const Node& name) const {
    if (is_stage(name.text())) return;
    name.fail(fmt::format("unknown stage {}{}", quote_for_message(name.text()),
                          suggest(name.text(), stage_names_)));
  }

  [[noreturn]] static void refuse_duplicate(const Node& rule, uint32_t earlier_line) {
    const Node* name = rule.find("name");
    if (name == nullptr)
      rule.fail(
          fmt::format("this rule repeats the one on line {}; remove it, or give it a name", earlier_line));
    name->fail(fmt::format("this stage already has a rule named {}, on line {}",
                           quote_for_message(name->text()), earlier_line));
  }

  std::string_view keep(std::string_view bytes) {
    if (bytes.empty()) return {};
    auto* const kept = static_cast<char*>(config_.storage->bytes.allocate(bytes.size(), 1));
    return {kept, bytes.copy(kept, bytes.size())};
  }

  Config config_;
  std::vector<std::string> ports_;
  std::vector<std::string_view> stage_names_;
  std::vector<std::string_view> set_names_;

  RuleReader reader_;
  std::string mistakes_;
  size_t mistake_count_ = 0;
  bool has_ended_rules_ = false;
};

}  // namespace

std::vector<std::string> Config::port_names() const {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const PortSpec& port : ports) names.push_back(port.name);
  return names;
}

Position Config::position(size_t stage, size_t rule) const {
  return {rules[stage][rule].line, columns[stage][rule]};
}

std::string Config::warning(Position at, std::string_view message) const {
  return fmt::format("{}:{}:{}: warning: {}", printable(file.native()), at.line, at.column, message);
}

Config load_config(const std::filesystem::path& file) {
  std::string text;
  try {
    text = read_whole_file(file, kMaxYamlBytes);
  } catch (const InputError& error) {
    throw error.in_file(file.string());
  }
  return parse_config(text, file);
}

Config parse_config(std::string_view text, const std::filesystem::path& file) {
  return ConfigLoader(file).load(text);
}

}  // namespace weir
