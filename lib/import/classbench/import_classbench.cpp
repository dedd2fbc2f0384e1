#include "weir/import/classbench/import_classbench.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/cls/registry.h"
#include "weir/config/config_printer.h"
#include "weir/config/rule_text.h"
#include "weir/import/classbench/classbench.h"
#include "weir/packet/satisfiable.h"

namespace weir {

Imported import_classbench(const std::filesystem::path& file) {
  const std::vector<ClassBenchRule> rules = read_classbench(file);
  const StageSpec stage{.name = "classbench", .type = find_stage_type("flower")};
  const Treatment drop{.verdict = Treatment::Kind::Drop};
  // Not an interface, so that running the file as it stands cannot cut a machine off.
  const PortSpec port{.name = "in", .device = "net_null0"};

  Imported imported{
      .yaml =
          "# ClassBench has no verdicts and no ports. Here every rule drops, and the port is a stand-in.\n"};
  ConfigPrinter printer(imported.yaml);
  printer.begin({&port, 1}, {}, {});
  printer.stage(stage);
  size_t left_out = 0;
  uint32_t first_left_out = 0;
  Bytes match;
  for (size_t i = 0; i < rules.size(); ++i) {
    match.clear();
    append_match(match, rules[i]);
    const std::string name = fmt::format("r{}", i + 1);
    const RuleSpec rule{.name = name, .match = match, .treatment = &drop};
    if (is_satisfiable(match)) {
      printer.rule(rule);
      continue;
    }
    imported.yaml += fmt::format("      # no packet can match {}\n", print_rule(rule, *stage.type));
    if (left_out++ == 0) first_left_out = rules[i].line;
  }
  printer.end({});

  if (left_out > 0) {
    imported.warnings.push_back(
        fmt::format("{}:{}:1: warning: no packet can match a rule that gives ports to a protocol without "
                    "any; {} of the {} rules "
                    "are like this one, and are written as comments",
                    printable(file.native()), first_left_out, left_out, rules.size()));
  }
  return imported;
}

}  // namespace weir
