#include <fmt/core.h>

#include "command.h"
#include "offline_policy.h"
#include "weir/base/text.h"
#include "weir/config/loose_tables.h"
#include "weir/config/shadow.h"
#include "weir/control/stage_summary.h"
#include "weir/xdp/tier/placement.h"

namespace weir::app {
namespace {

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::vector<std::string> holding_notes(const OfflinePolicy& loaded) {
  constexpr size_t kMostNamed = 20;
  const Config& config = loaded.config;
  std::vector<QueueSet> queues;
  for (const PortSpec& port : config.ports)
    queues.push_back(port.iface.empty() ? QueueSet() : QueueSet().set());
  if (config.control.run.on_exit != OnExit::Hold || std::ranges::none_of(queues, &QueueSet::any)) return {};
  const char* const fate = config.layout.unmatched.verdict == Treatment::Kind::Pass ? "passed" : "dropped";
  std::vector<std::string> notes;
  size_t count = 0;
  tier::forecast(
      loaded.policy, queues, {}, [&](size_t stage, std::string_view rule, const Placement& placement) {
        if (placement.why_unheld.empty() || ++count > kMostNamed) return;
        notes.push_back(
            fmt::format("{}: note: only a worker can judge rule {} of stage {}, since {}; while weir is "
                        "down, what comes to it is {}",
                        printable(config.file.native()), quote_for_message(rule),
                        quote_for_message(config.layout.stages[stage].name), placement.why_unheld, fate));
      });
  if (count > kMostNamed)
    notes.push_back(fmt::format("{}: note: the same goes for {} more", printable(config.file.native()),
                                count - kMostNamed));
  return notes;
}

void run_check(const Arguments& arguments) {
  const OfflinePolicy loaded(arguments.words[0]);
  const Config& config = loaded.config;
  std::vector<std::string> idle = shadow_warnings(config);
  for (std::string& warning : loose_table_warnings(config)) idle.push_back(std::move(warning));
  print_notes(idle);
  print_notes(holding_notes(loaded));
  const control::StageSummary stages = control::summarise_stages(loaded.policy);
  for (const std::string& note : stages.notes) print_note(printable(config.file.native()) + ": " + note);

  size_t rules = 0;
  for (const auto& stage : config.rules) rules += stage.size();
  const size_t warnings = config.warnings.size() + idle.size();
  print_data(fmt::format("{}: ok: {}, {}, {}{}\n", printable(config.file.native()),
                         counted(config.ports.size(), "port"), counted(config.rules.size(), "stage"),
                         counted(rules, "rule"), warnings == 0 ? "" : ", " + counted(warnings, "warning")));
  print_data(stages.table);
}

}  // namespace

Command check_command() {
  return {.name = "check",
          .synopsis = "FILE",
          .summary = "find the mistakes in a rule file",
          .details =
              "Finds the mistakes in a rule file, and warns of rules that can never win.\n"
              "It names the rules that XDP cannot apply while weir is down,\n"
              "and gives the most steps that a packet can cost each stage.\n"
              "Exits with 0 if the file is fit to run, warnings or not, and with 2 if it is not.",
          .fewest_words = 1,
          .most_words = 1,
          .run = run_check};
}

}  // namespace weir::app
