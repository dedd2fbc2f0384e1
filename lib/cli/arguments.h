#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weirctl {

struct Arguments;

struct Option {
  std::string_view name;
  std::string_view value;  // what help calls it; empty for a flag
  std::string_view help;
};

struct Command {
  std::string_view name;
  std::string_view usage;  // of the words that follow the name
  std::string_view help;
  size_t least_words = 0;
  size_t most_words = 0;
  std::vector<Option> options;
  int (*run)(const Arguments&) = nullptr;  // returns the exit status
};

struct Arguments {
  char** argv = nullptr;  // as the program got them
  const Command* command = nullptr;
  std::vector<std::string> words;
  std::map<std::string, std::string, std::less<>> options;

  bool has(std::string_view option) const { return options.contains(option); }

  // Empty or zero if the option was left out. The last two throw InputError.
  std::string text(std::string_view option) const;
  std::chrono::milliseconds duration(std::string_view option) const;
  uint64_t number(std::string_view option, uint64_t least, uint64_t most) const;
};

// Options may stand anywhere. Gives nothing if it has printed the help or the version. Throws InputError.
std::optional<Arguments> parse_arguments(int argc, char** argv, std::span<const Command> commands);

}  // namespace weirctl
