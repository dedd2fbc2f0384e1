// The subcommands of weir.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weir::app {

struct Option {
  const char* name;
  const char* value;  // its name in the help; null for a switch
  const char* help;
};

struct Arguments {
  std::vector<std::string> words;  // those that are not options
  std::map<std::string, std::string> options;

  bool has(const std::string& name) const { return options.contains(name); }
  // Empty if the option was not given.
  std::string get(const std::string& name) const { return has(name) ? options.at(name) : ""; }
};

struct Command {
  std::string_view name;
  std::string_view synopsis;  // what follows the name
  std::string_view summary;
  std::string_view details;
  size_t fewest_words = 0;
  size_t most_words = 0;
  std::vector<Option> options;
  void (*run)(const Arguments&) = nullptr;  // throws to fail
};

Command check_command();
Command replay_command();
Command explain_command();
Command import_command();
Command doctor_command();
Command cleanup_command();
Command reattach_command();
Command flowspec_command();

// Runs the command, or prints its help. Throws InputError on bad usage.
void run_command(const Command& command, const std::vector<std::string>& arguments);

}  // namespace weir::app
