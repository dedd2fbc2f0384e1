#include <fmt/core.h>

#include "command.h"
#include "offline_policy.h"
#include "weir/base/text.h"
#include "weir/config/loose_tables.h"
#include "weir/config/shadow.h"

namespace weir::app {
namespace {

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void run_check(const Arguments& arguments) {
  const OfflinePolicy loaded(arguments.words[0]);
  const Config& config = loaded.config;
  std::vector<std::string> idle = shadow_warnings(config);
  for (std::string& warning : loose_table_warnings(config)) idle.push_back(std::move(warning));
  print_notes(idle);

  size_t rules = 0;
  for (const auto& stage : config.rules) rules += stage.size();
  const size_t warnings = config.warnings.size() + idle.size();
  print_data(fmt::format("{}: ok: {}, {}, {}{}\n", printable(config.file.native()),
                         counted(config.ports.size(), "port"), counted(config.rules.size(), "stage"),
                         counted(rules, "rule"), warnings == 0 ? "" : ", " + counted(warnings, "warning")));
}

}  // namespace

Command check_command() {
  return {.name = "check",
          .synopsis = "FILE",
          .summary = "find the mistakes in a rule file",
          .details =
              "Finds the mistakes in a rule file, and warns of rules that can never win.\n"
              "Exits with 0 if the file is fit to run, warnings or not, and with 2 if it is not.",
          .fewest_words = 1,
          .most_words = 1,
          .run = run_check};
}

}  // namespace weir::app
