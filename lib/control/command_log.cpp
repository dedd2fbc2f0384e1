#include "weir/control/command_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/duration.h"
#include "weir/base/text.h"

namespace weir::control {

bool is_logged_change(const Command& command) {
  constexpr std::string_view kQuestions[] = {"", "list", "get", "which", "flows"};
  return std::find(std::begin(kQuestions), std::end(kQuestions), command.text("op")) ==
             std::end(kQuestions) &&
         !command.flag("dry_run");
}

std::string describe_command(const Command& command) {
  constexpr size_t kLongestWord = 255;
  constexpr size_t kMostAddresses = 3;
  std::string text(command.name());
  for (const char* key :
       {"op", "name", "stage", "rule", "map", "key", "value", "source", "service", "backend", "weight"}) {
    if (!command.text(key).empty()) text += " " + yaml_scalar(command.text(key).substr(0, kLongestWord));
  }
  for (const char* key : {"mac", "proto", "src", "dst", "address", "port", "state"}) {
    if (!command.text(key).empty())
      text += fmt::format(" --{} {}", key, yaml_scalar(command.text(key).substr(0, kLongestWord)));
  }
  if (command.flag("nat")) text += " --nat";
  size_t count = 0;
  for (std::string_view rest = command.text("addresses"); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (!line.empty() && ++count <= kMostAddresses)
      text.append(count == 1 ? " " : ", ").append(line.substr(0, kLongestWord));
  }
  if (count > kMostAddresses) text += fmt::format(" and {} more", count - kMostAddresses);
  if (const uint64_t ttl = command.number("ttl_ms", kLongestDuration.count()); ttl != 0)
    text += " for " + print_duration(std::chrono::milliseconds(ttl));
  return text;
}

}  // namespace weir::control
