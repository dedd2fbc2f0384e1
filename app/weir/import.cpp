#include <fmt/core.h>

#include "command.h"
#include "console.h"
#include "weir/base/text.h"
#include "weir/import/classbench/import_classbench.h"
#include "weir/import/ovs/import_ovs.h"
#include "weir/import/tc/import_tc.h"

namespace weir::app {
namespace {

void run_import(const Arguments& arguments) {
  using Importer = Imported (*)(const std::filesystem::path&);
  const std::pair<std::string_view, Importer> importers[] = {
      {"tc", import_tc}, {"classbench", import_classbench}, {"ovs", import_ovs}};
  const std::string& format = arguments.words[0];
  const std::string& file = arguments.words[1];
  for (const auto& [name, importer] : importers) {
    if (!equals_ignoring_case(format, name)) continue;
    const Imported imported = importer(file == "-" ? "/dev/stdin" : file);
    print_data(imported.yaml);
    return print_notes(imported.warnings);
  }
  throw InputError(fmt::format("weir import: this version cannot import {}; it reads tc, classbench and ovs",
                               quote_for_message(format)));
}

}  // namespace

Command import_command() {
  return {.name = "import",
          .synopsis = "tc|classbench|ovs FILE",
          .summary = "print another tool's rules as a rule file",
          .details =
              "Prints the filters of a tc script or batch file, a ClassBench rule set, or the flows of "
              "an\nOpen vSwitch bridge as a rule file. FILE may be - for standard input.",
          .fewest_words = 2,
          .most_words = 2,
          .run = run_import};
}

}  // namespace weir::app
