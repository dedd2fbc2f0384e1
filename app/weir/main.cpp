#include <fmt/core.h>

#include <new>

#include "command.h"
#include "console.h"
#include "live.h"
#include "weir/base/text.h"

namespace weir::app {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

std::vector<Command> commands() {
  return {check_command(),  replay_command(),  explain_command(),  import_command(),
          doctor_command(), cleanup_command(), reattach_command(), flowspec_command()};
}

std::string overview() {
  std::string text =
      "usage: weir [EAL arguments] -- --config FILE [--control SOCKET] [--state DIR]\n"
      "       weir COMMAND [arguments]\n\n"
      "The first form classifies live traffic; `weir -- --help` describes it.\n"
      "The commands need no root unless they say so; each has its own --help:\n\n";
  for (const Command& command : commands()) text += fmt::format("  {:10}{}\n", command.name, command.summary);
  return text + "\nExit status: 0 done, 1 failed while running, 2 bad usage or bad input.";
}

int dispatch(int argc, char** argv) {
  if (argc < 2) throw InputError(overview());
  const std::string_view first = argv[1];
  if (first == "--help" || first == "-h" || first == "help") {
    print_data(overview() + '\n');
    return 0;
  }
  if (first == "--version") {
    print_data("weir " WEIR_VERSION "\n");
    return 0;
  }

  // EAL arguments, `--` and the live options all start so.
  if (first.starts_with('-')) return run_live(argc, argv);

  std::vector<std::string_view> names;
  for (const Command& command : commands()) {
    if (command.name == first) {
      run_command(command, {argv + 2, argv + argc});
      return 0;
    }
    names.push_back(command.name);
  }
  throw InputError(
      fmt::format("weir: unknown command {}{}", quote_for_message(first), suggest(first, names)));
}

}  // namespace
}  // namespace weir::app

int main(int argc, char** argv) {
  using namespace weir::app;
  try {
    return dispatch(argc, argv);
  } catch (const weir::InputError& error) {
    // Without a prefix, so that editors find the FILE:LINE:COLUMN.
    print_note(error.what());
    return kBadInput;
  } catch (const std::bad_alloc&) {
    print_note("weir: out of memory");
  } catch (const std::exception& error) {
    print_note(fmt::format("weir: {}", error.what()));
  }
  return kFailed;
}
