#include "weir/control/command_table.h"
#include <fmt/format.h>
#include <algorithm>
#include "weir/base/text.h"

namespace weir::control {

std::string describe_command(const Command& command, std::initializer_list<std::string_view> words,
                             std::initializer_list<std::string_view> options) {
  constexpr size_t kLongestWord = 255;
  std::string text(command.name());
  const auto add = [&](std::string_view key, bool is_option) {
    if (command.text(key).empty()) return;
    if (is_option) text.append(" --").append(key);
    text += " " + yaml_scalar(command.text(key).substr(0, kLongestWord));
  };
  add("op", false);
  for (const std::string_view key : words) add(key, false);
  for (const std::string_view key : options) add(key, true);
  return text;
}

void CommandTable::add(std::vector<CommandSpec> rows) {
  for (CommandSpec& row : rows) {
    const auto is_same = [&](const CommandSpec& other) {
      return other.name == row.name && other.op == row.op;
    };
    if (std::ranges::any_of(rows_, is_same))
      throw Error(fmt::format("the command `{} {}` is defined twice", row.name, row.op));

    rows_.push_back(std::move(row));
  }
}

bool CommandTable::commits(const Request& request) const noexcept {
  const std::string_view name = Command::name_in(request);
  return std::ranges::any_of(rows_, [&](const CommandSpec& row) { return row.commits && row.name == name; });
}

Caller::Wait::For CommandTable::waits_for(const Request& request) const noexcept {
  const auto row = std::ranges::find(rows_, Command::name_in(request), &CommandSpec::name);
  return row != rows_.end() ? row->waits_for : Caller::Wait::For::Nothing;
}

const CommandSpec& CommandTable::find(const Command& command) const {
  const std::string_view op = command.text("op");
  bool is_known = false;
  std::vector<std::string_view> ops;
  for (const CommandSpec& row : rows_) {
    if (row.name != command.name()) continue;
    if (row.op == op) {
      command.takes(row.arguments);
      return row;
    }
    is_known = true;
    if (!row.op.empty()) ops.push_back(row.op);
  }
  if (!is_known)
    throw InputError(fmt::format("the daemon has no command {}; is it older than the client?",
                                 quote_for_message(command.name())));
  if (ops.empty()) throw InputError(fmt::format("{} takes no argument 'op'", command.name()));
  throw InputError(fmt::format("{} has no op {}{}", command.name(), quote_for_message(op), suggest(op, ops)));
}

}  // namespace weir::control
