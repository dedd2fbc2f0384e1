// apply, confirm and rollback.
#include <fmt/core.h>

#include <filesystem>

#include "commands.h"
#include "weir/base/duration.h"
#include "weir/cli/terminal.h"

namespace weirctl {
namespace {

// Leaves the daemon room to hold it among other clients' requests.
constexpr size_t kLargestRuleFile = size_t{512} << 20;

// The daemon knows the file by its absolute path, and the user by what they typed.
std::string rename_file(std::string text, const std::string& absolute, const std::string& typed) {
  for (size_t line = 0; line < text.size(); line = std::min(text.find('\n', line), text.size()) + 1) {
    if (text.compare(line, absolute.size() + 1, absolute + ":") == 0)
      text.replace(line, absolute.size(), typed);
  }
  return text;
}

int apply_file(const Arguments& arguments) {
  const std::chrono::milliseconds confirm_within = arguments.duration("confirm-within");
  const std::string name = arguments.words[0] == "-" ? "<stdin>" : arguments.words[0];
  const std::string text = read_input(arguments.words[0], kLargestRuleFile);
  const std::string absolute = std::filesystem::absolute(name);
  weir::client::Answer answer;
  try {
    answer = connect_to_change(arguments).command(
        "apply", {{"format", format_wanted(arguments)},
                  {"file", absolute},
                  {"text", text},
                  {"dry_run", arguments.has("dry-run") ? "1" : "0"},
                  {"drop_orphans", arguments.has("drop-orphans") ? "1" : "0"},
                  {"confirm_within_ms", std::to_string(confirm_within.count())}});
  } catch (const weir::InputError& error) {
    if (!std::string_view(error.what()).starts_with(absolute + ":")) throw;
    throw PlacedError(rename_file(error.what(), absolute, name));
  }
  for (std::string& note : answer.notes) note = rename_file(note, absolute, name);
  print_answer(answer);
  if (arguments.has("dry-run")) {
    remark("dry run: nothing was changed");
  } else if (confirm_within.count() != 0) {
    remark(fmt::format("this rolls back in {} unless you run `weirctl confirm`",
                       weir::print_duration(confirm_within)));
  }
  return 0;
}

int settle(const Arguments& arguments) {
  print_answer(connect_to_change(arguments).command(arguments.command->name));
  return 0;
}

}  // namespace

std::vector<Command> apply_commands() {
  return {
      {.name = "apply",
       .usage = "FILE",
       .help =
           "Put a rule file in force, changing only what differs.\n"
           "Unchanged rules keep their counters, and rules added at run time stay. FILE may be - for stdin.",
       .least_words = 1,
       .most_words = 1,
       .options = {{"dry-run", "", "show the difference, and change nothing"},
                   {"confirm-within", "DURATION",
                    "roll back after this long, unless `weirctl confirm` is run"},
                   {"drop-orphans", "",
                    "delete run-time rules and set changes whose stage or set the file takes away"},
                   kJsonOption},
       .run = apply_file},
      {.name = "confirm", .help = "Keep what `apply --confirm-within` put in force.", .run = settle},
      {.name = "rollback", .help = "Undo an unconfirmed apply now.", .run = settle},
  };
}

}  // namespace weirctl
