#include "weir/xdp/reattach.h"

#include "command.h"
#include "console.h"

namespace weir::app {
namespace {

void run_reattach(const Arguments& arguments) {
  const std::string& name = arguments.words[0];
  print_data(reattach_kept_program(name) ? name + ": the kept filter is in force again\n"
                                         : "nothing to reattach\n");
}

}  // namespace

Command reattach_command() {
  return {.name = "reattach",
          .synopsis = "INTERFACE",
          .summary = "filter an interface that was made anew while weir is down (needs root)",
          .details =
              "Attaches the XDP program that `on_exit` kept on the last interface of this name.\n"
              "weir's udev rule runs it for each new interface, before network managers bring that up.",
          .fewest_words = 1,
          .most_words = 1,
          .run = run_reattach};
}

}  // namespace weir::app
