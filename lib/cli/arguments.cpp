#include "weir/cli/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>

#include "weir/base/duration.h"
#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/cli/terminal.h"

namespace weirctl {
namespace {

namespace po = boost::program_options;
using weir::InputError;

constexpr Option kCommonOptions[] = {
    {"control", "SOCKET", "the daemon's socket (default /run/weir/control.sock)"},
    {"timeout", "DURATION", "give up when the daemon is silent this long (default 60s; none for changes)"},
    {"no-sync", "", "do not wait until a change is saved, where the daemon has --state"},
    {"help", "", "show this help, or a command's"},
    {"version", "", "show weirctl's version"},
};

// A term that is too long for its column gets a line of its own.
std::string help_row(std::string_view term, std::string_view help) {
  constexpr size_t kWidth = 28;
  if (term.size() + 2 > kWidth) return fmt::format("  {}\n  {:<{}}{}\n", term, "", kWidth, help);
  return fmt::format("  {:<{}}{}\n", term, kWidth, help);
}

std::string options_help(std::span<const Option> options) {
  std::string text;
  for (const Option& option : options) {
    text += help_row(fmt::format("--{} {}", option.name, option.value), option.help);
  }
  return text;
}

std::string overall_help(std::span<const Command> commands) {
  std::string text = "usage: weirctl [OPTIONS] COMMAND ...\n\nCommands:\n";
  for (const Command& command : commands) {
    text += help_row(fmt::format("{} {}", command.name, command.usage),
                     command.help.substr(0, command.help.find('\n')));
  }
  return text + "\nOptions:\n" + options_help(kCommonOptions) +
         "\nExit status: 0 done, 1 failed while running, 2 bad usage or bad input.\n";
}

std::string usage_line(const Command& command) {
  return fmt::format("usage: weirctl {} [OPTIONS]{}{}", command.name, command.usage.empty() ? "" : " ",
                     command.usage);
}

std::vector<std::string_view> option_names(std::span<const Command> commands) {
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    for (const Option& option : command.options) {
      if (std::find(names.begin(), names.end(), option.name) == names.end()) names.push_back(option.name);
    }
  }
  for (const Option& option : kCommonOptions) names.push_back(option.name);
  return names;
}

// Takes every command's options, since the command is not known until they are out of the way.
Arguments split_arguments(int argc, char** argv, std::span<const Command> commands) {
  std::map<std::string, bool> takes_value;
  for (const Option& option : kCommonOptions) takes_value.emplace(option.name, !option.value.empty());
  for (const Command& command : commands) {
    for (const Option& option : command.options) takes_value.emplace(option.name, !option.value.empty());
  }
  po::options_description known;
  for (const auto& [name, has_value] : takes_value) {
    known.add_options()(name == "help" ? "help,h" : name.c_str(), new po::untyped_value(!has_value));
  }
  // An abbreviation that works today would have to work for ever.
  const int style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
  Arguments arguments;
  try {
    for (const po::option& given :
         po::command_line_parser(argc, argv).options(known).style(style).run().options) {
      const std::string value = given.value.empty() ? "" : given.value.front();
      if (given.string_key.empty()) {
        arguments.words.push_back(value);
      } else if (!arguments.options.emplace(given.string_key, value).second) {
        throw InputError(fmt::format("--{} is given twice", given.string_key));
      }
    }
  } catch (const po::unknown_option& error) {
    const std::string name = error.get_option_name();
    const std::string word = name.substr(std::min(name.find_first_not_of('-'), name.size()));
    throw InputError("unknown option " + weir::quote_for_message(name) +
                     weir::suggest(word, option_names(commands)));
  } catch (const po::error& error) {
    throw InputError(error.what());
  }
  return arguments;
}

const Command& find_command(std::span<const Command> commands, std::string_view name) {
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  // What other tools call the same thing.
  constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
      {"tcpdump", "capture"}, {"reload", "apply"}, {"list", "rules"}, {"ls", "rules"},
      {"rm", "del"},          {"remove", "del"},   {"delete", "del"}};
  for (const auto& [theirs, ours] : kSynonyms) {
    if (name == theirs) throw InputError(fmt::format("unknown command '{}'; did you mean '{}'?", name, ours));
  }
  throw InputError("unknown command " + weir::quote_for_message(name) + weir::suggest(name, names));
}

void require_right_use(const Arguments& arguments) {
  const Command& command = *arguments.command;
  const std::vector<std::string_view> allowed = option_names({&command, 1});
  for (const auto& [name, value] : arguments.options) {
    if (std::find(allowed.begin(), allowed.end(), name) != allowed.end()) continue;
    throw InputError(fmt::format("{0} takes no --{1}; see `weirctl {0} --help`", command.name, name));
  }
  if (arguments.words.size() < command.least_words || arguments.words.size() > command.most_words) {
    throw InputError(fmt::format("too {} arguments\n{}",
                                 arguments.words.size() < command.least_words ? "few" : "many",
                                 usage_line(command)));
  }
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, char** argv, std::span<const Command> commands) {
  Arguments arguments = split_arguments(argc, argv, commands);
  std::vector<std::string>& words = arguments.words;
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    arguments.options["help"];
  }
  if (arguments.has("version")) {
    print("weirctl " WEIR_VERSION "\n");
    return std::nullopt;
  }
  if (words.empty()) {
    if (!arguments.has("help")) throw InputError("no command was given\n" + overall_help(commands));
    print(overall_help(commands));
    return std::nullopt;
  }
  const Command& command = find_command(commands, words.front());
  if (arguments.has("help")) {
    print(fmt::format("{}\n\n{}\n\nOptions:\n{}{}", usage_line(command), command.help,
                      options_help(command.options), options_help(kCommonOptions)));
    return std::nullopt;
  }
  arguments.command = &command;
  words.erase(words.begin());
  require_right_use(arguments);
  return arguments;
}

std::string Arguments::text(std::string_view option) const {
  const auto found = options.find(option);
  return found == options.end() ? "" : found->second;
}

std::chrono::milliseconds Arguments::duration(std::string_view option) const {
  try {
    return has(option) ? weir::parse_duration(text(option)) : std::chrono::milliseconds(0);
  } catch (const InputError& error) {
    throw InputError(fmt::format("--{}: {}", option, error.what()));
  }
}

uint64_t Arguments::number(std::string_view option, uint64_t least, uint64_t most) const {
  if (!has(option)) return 0;
  const std::optional<uint64_t> value = weir::parse_number(text(option));
  if (value && *value >= least && *value <= most) return *value;
  throw InputError(fmt::format("--{}: {} is not a number from {} to {}", option,
                               weir::quote_for_message(text(option)), least, most));
}

}  // namespace weirctl
