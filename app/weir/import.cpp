#include <fmt/core.h>

#include "command.h"
#include "console.h"
#include "weir/base/text.h"
#include "weir/import/classbench/import_classbench.h"
#include "weir/import/ovs/import_ovs.h"
#include "weir/import/tc/import_tc.h"

namespace weir::app {
namespace {

// Throws InputError if an option or an argument is for another format.
void require_fit(const Arguments& arguments, std::string_view format) {
  for (const auto& [name, value] : arguments.options) {
    const std::string_view owner = name == "skip-egress" ? "tc" : "ovs";
    if (owner != format) throw InputError(fmt::format("weir import: --{} is only for {}", name, owner));
  }
  if (arguments.words.size() > 2 && format != "tc")
    throw InputError("weir import: unexpected argument " + quote_for_message(arguments.words[2]));
}

Imported import_as(std::string_view format, const Arguments& arguments) {
  require_fit(arguments, format);
  const std::string file = arguments.words[1] == "-" ? "/dev/stdin" : arguments.words[1];
  if (format == "tc")
    return import_tc(file,
                     {{arguments.words.begin() + 2, arguments.words.end()}, arguments.has("skip-egress")});
  if (format == "ovs")
    return import_ovs(file, {arguments.get("normal"), arguments.get("controller"), arguments.get("idle")});
  return import_classbench(file);
}

void run_import(const Arguments& arguments) {
  for (const std::string_view format : {"tc", "classbench", "ovs"}) {
    if (!equals_ignoring_case(arguments.words[0], format)) continue;
    const Imported imported = import_as(format, arguments);
    print_data(imported.yaml);
    return print_notes(imported.warnings);
  }
  throw InputError(fmt::format("weir import: this version cannot import {}; it reads tc, classbench and ovs",
                               quote_for_message(arguments.words[0])));
}

}  // namespace

Command import_command() {
  return {.name = "import",
          .synopsis = "tc|classbench|ovs FILE [ARGUMENT...]",
          .summary = "print another tool's rules as a rule file",
          .details =
              "Prints the filters of a tc script or batch file, a ClassBench rule set, or the flows of "
              "an\nOpen vSwitch bridge as a rule file. FILE may be - for standard input.\nARGUMENTs are "
              "those of a tc script, which is never run. Put -- before any that starts with -.",
          .fewest_words = 2,
          .most_words = SIZE_MAX,
          .options = {{"skip-egress", nullptr, "tc: leave out filters on packets that leave, and name each"},
                      {"normal", "VERDICT", "ovs: in place of NORMAL: drop, pass, tx, flood or forward:PORT"},
                      {"controller", "VERDICT", "ovs: the same for CONTROLLER"},
                      {"idle", "keep|end",
                       "ovs: a flow with an idle time-out stays, or ends as if no packet came"}},
          .run = run_import};
}

}  // namespace weir::app
