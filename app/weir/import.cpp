#include <fmt/core.h>

#include "command.h"
#include "console.h"
#include "weir/base/text.h"
#include "weir/rules/import_classbench.h"
#include "weir/rules/tc/import_tc.h"

namespace weir::app {
namespace {

void run_import(const Arguments& arguments) {
  const std::string& format = arguments.words[0];
  const bool is_tc = equals_ignoring_case(format, "tc");
  if (!is_tc && !equals_ignoring_case(format, "classbench")) {
    throw InputError(fmt::format("weir import: this version cannot import {}; it reads tc and classbench",
                                 quote_for_message(format)));
  }
  const std::string& file = arguments.words[1];
  const Imported imported = (is_tc ? import_tc : import_classbench)(file == "-" ? "/dev/stdin" : file);
  print_data(imported.yaml);
  print_notes(imported.warnings);
}

}  // namespace

Command import_command() {
  return {.name = "import",
          .synopsis = "tc|classbench FILE",
          .summary = "print another tool's rules as a rule file",
          .details =
              "Prints the filters of a tc script or batch file, or a ClassBench rule set, as a rule "
              "file.\nFILE may be - for standard input.",
          .fewest_words = 2,
          .most_words = 2,
          .run = run_import};
}

}  // namespace weir::app
