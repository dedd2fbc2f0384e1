#include "weir/modules/flowspec/flowspec_daemon.h"

#include <fmt/core.h>

#include <sstream>

#include "weir/base/text.h"

namespace weir::flowspec {
namespace {

struct StageClaim {
  std::shared_ptr<void> held;
};

std::vector<std::string> lines_in(std::string_view text) {
  std::vector<std::string> lines;
  std::istringstream in{std::string(text)};
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

}  // namespace

std::vector<control::CommandSpec> FlowspecDaemon::commands() {
  return {{.name = "flowspec",
           .op = "list",
           .arguments = {"format", "stage", "rows", "left_out"},
           .run = [this](const control::Call& call) { list(call); }},
          {.name = "flowspec",
           .op = "attach",
           .arguments = {"version", "stage", "check", "ports", "stages"},
           .run = [this](const control::Call& call) { attach(call); }},
          {.name = "flowspec",
           .op = "report",
           .arguments = {"stage", "afresh", "routes", "rules", "peer", "left_out", "damaged_updates",
                         "announced"},
           .run = [this](const control::Call& call) { report(call); }}};
}

size_t FlowspecDaemon::require_stage(std::string_view name) const {
  const std::optional<size_t> stage = policy_.find_stage(name);
  if (!stage) {
    throw InputError(fmt::format("weir has no stage {}; add `- {{name: {}}}` to the stages of its rule file",
                                 quote_for_message(name), yaml_scalar(name)));
  }
  if (policy_.layout().stages[*stage].type->name() != "flower")
    throw InputError(fmt::format("the stage {} is not of type flower", quote_for_message(name)));
  return *stage;
}

// Finds the mistakes of a receiver's command line.
void FlowspecDaemon::require_fit(size_t stage, const control::Command& command) const {
  policy_.for_each_rule(stage, [&](const RuleInfo& rule) {
    if (rule.spec.origin != Origin::File || rule.spec.name.starts_with(kRulePrefix)) return;
    throw InputError(fmt::format("the rule file has rules in the stage {}; name one that it declares empty",
                                 quote_for_message(command.text("stage"))));
  });
  for (const std::string& port : lines_in(command.text("ports"))) require_port(policy_.ports(), port);
  for (const std::string& target : lines_in(command.text("stages"))) {
    if (policy_.find_stage(target).value_or(0) <= stage) {
      throw InputError(fmt::format("cannot redirect to {}: there is no such stage behind {}",
                                   quote_for_message(target), quote_for_message(command.text("stage"))));
    }
  }
}

void FlowspecDaemon::attach(const control::Call& call) {
  if (call.command.number("version", UINT32_MAX) != kRecordsVersion)
    throw InputError("`weir flowspec` and the daemon are of different releases; restart the older one");
  const std::string name(call.command.text("stage"));
  const size_t stage = require_stage(name);
  if (call.command.flag("check")) require_fit(stage, call.command);
  Known& known = stages_.try_emplace(name, Known{{policy_, name}}).first->second;
  std::shared_ptr<void>& held = call.caller.attachments.edit<StageClaim>().held;
  if (!known.routes.is_claimed_by(held)) {
    if (known.routes.has_receiver())
      throw Error(fmt::format("another `weir flowspec` fills the stage {}", quote_for_message(name)));
    held = known.routes.claim();
  }
  known.rules_when_tidied = SIZE_MAX;
  call.reply.output(known.routes.content().encode());
}

// The answer is the number of the receiver's rules in the stage, by which it notices that some are gone.
void FlowspecDaemon::report(const control::Call& call) {
  const control::Command& command = call.command;
  const auto known = stages_.find(command.text("stage"));
  if (known == stages_.end() ||
      !known->second.routes.is_claimed_by(call.caller.attachments.get<StageClaim>().held))
    throw InputError("attach to the stage first");
  require_stage(known->first);
  StageRoutes& routes = known->second.routes;
  std::vector<RouteRecord> records = read_records(command.text("routes"));
  const bool afresh = command.flag("afresh");
  routes.session = {std::string(command.text("peer")), command.number("left_out", UINT64_MAX),
                    command.number("damaged_updates", UINT64_MAX), lines_in(command.text("announced"))};
  if (afresh) routes.forget_routes();
  for (RouteRecord& record : records) routes.note(std::move(record));
  call.reply.output(std::to_string(routes.count_own_rules(command.number("rules", UINT32_MAX))));
}

void FlowspecDaemon::list(const control::Call& call) {
  constexpr size_t kUsualRows = 1000;
  const std::string_view only = call.command.text("stage");
  const bool as_json = call.command.wants_json();
  const size_t rows = call.command.number("rows", UINT32_MAX);
  const StageRoutes::Choice choice{call.command.flag("left_out"), rows != 0 ? rows
                                                                  : as_json ? SIZE_MAX
                                                                            : kUsualRows};
  if (!only.empty()) require_stage(only);
  std::vector<const StageRoutes*> chosen;
  for (const auto& [name, known] : stages_) {
    if (only.empty() || name == only) chosen.push_back(&known.routes);
  }
  if (chosen.empty()) call.reply.note("no `weir flowspec` has connected");
  if (!as_json) {
    for (const StageRoutes* routes : chosen) routes->list_text(choice, call.reply);
    return;
  }
  std::string text;
  JsonWriter json(text);
  json.object([&] {
    json.array("stages", [&] {
      for (const StageRoutes* routes : chosen)
        json.object([&] { routes->list_json(choice, json, text, call.reply); });
    });
  });
  call.reply.output(text + '\n');
}

// A stage whose receiver has gone stays on show, so that monitors can tell, until the rule file drops it.
std::optional<Deadline> FlowspecDaemon::keep_house(Deadline now) {
  if (stages_.empty()) return std::nullopt;
  if (now < tidy_at_) return tidy_at_;
  std::erase_if(stages_, [&](const auto& entry) { return !policy_.find_stage(entry.first); });
  for (auto& [name, known] : stages_) {
    if (known.routes.has_receiver() || known.rules_when_tidied == known.routes.rule_count()) continue;
    known.routes.forget_expired_routes();
    known.rules_when_tidied = known.routes.rule_count();
  }
  return tidy_at_ = now + std::chrono::seconds(1);
}

void FlowspecDaemon::add_status(Report& status) {
  Report& stages = status.list("flowspec");
  for (const auto& [name, known] : stages_) known.routes.add_figures(stages.object());
}

std::string FlowspecDaemon::status_text() {
  std::string text;
  for (const auto& [name, known] : stages_) text += "flowspec:    " + known.routes.summary() + '\n';
  return text;
}

std::vector<std::string> FlowspecDaemon::alarms() {
  std::vector<std::string> lines;
  for (const auto& [name, known] : stages_) {
    if (!known.routes.has_session() || known.routes.count(RouteState::LeftOut) != 0)
      lines.push_back("FLOWSPEC: " + known.routes.summary());
  }
  return lines;
}

}  // namespace weir::flowspec
