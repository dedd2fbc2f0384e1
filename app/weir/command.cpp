#include "command.h"

#include <fmt/core.h>

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/value_semantic.hpp>
#include <sstream>

#include "console.h"
#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir::app {
namespace {

namespace po = boost::program_options;

constexpr unsigned kHelpWidth = 100;

[[noreturn]] void refuse_usage(const Command& command, std::string_view problem) {
  throw InputError(
      fmt::format("weir {0}: {1}\nusage: weir {0} {2}", command.name, problem, command.synopsis));
}

po::options_description describe_options(const Command& command) {
  po::options_description description("Options", kHelpWidth);
  for (const Option& option : command.options) {
    if (option.value == nullptr) {
      description.add_options()(option.name, option.help);
    } else {
      description.add_options()(option.name, po::value<std::string>()->value_name(option.value), option.help);
    }
  }
  description.add_options()("help,h", "print this help");
  return description;
}

std::vector<po::option> split_options(const Command& command, const std::vector<std::string>& words) {
  // Without guessing, a new option cannot break an abbreviation that some script relies on.
  constexpr int kStyle = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
  const po::options_description description = describe_options(command);
  try {
    return po::command_line_parser(words).options(description).style(kStyle).run().options;
  } catch (const po::unknown_option& error) {
    std::vector<std::string> known = {"--help"};
    for (const Option& option : command.options) known.push_back(fmt::format("--{}", option.name));
    const std::vector<std::string_view> choices(known.begin(), known.end());
    const std::string written = error.get_option_name();
    refuse_usage(command,
                 fmt::format("unknown option {}{}", quote_for_message(written), suggest(written, choices)));
  } catch (const po::error& error) {
    refuse_usage(command, error.what());
  }
}

Arguments parse_arguments(const Command& command, const std::vector<std::string>& words) {
  Arguments arguments;
  for (const po::option& option : split_options(command, words)) {
    const std::string value = option.value.empty() ? "" : option.value[0];
    if (option.string_key.empty()) {
      arguments.words.push_back(value);
    } else if (!option.value.empty() && (value.empty() || value.starts_with("--"))) {
      refuse_usage(command, fmt::format("--{} needs a value", option.string_key));
    } else if (!arguments.options.emplace(option.string_key, value).second) {
      refuse_usage(command, fmt::format("--{} is given twice", option.string_key));
    }
  }
  return arguments;
}

}  // namespace

void run_command(const Command& command, const std::vector<std::string>& arguments) {
  const Arguments parsed = parse_arguments(command, arguments);
  if (parsed.has("help")) {
    std::ostringstream options;
    options << describe_options(command);
    return print_data(fmt::format("usage: weir {} {}\n\n{}\n\n{}", command.name, command.synopsis,
                                  command.details, options.str()));
  }
  if (parsed.words.size() < command.fewest_words) refuse_usage(command, "an argument is missing");
  if (parsed.words.size() > command.most_words) {
    refuse_usage(command,
                 fmt::format("unexpected argument {}", quote_for_message(parsed.words[command.most_words])));
  }
  command.run(parsed);
}

}  // namespace weir::app
