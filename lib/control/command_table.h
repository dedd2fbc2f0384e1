#pragma once

#include <functional>
#include <vector>
#include "weir/control/caller.h"
#include "weir/control/command.h"
#include "weir/control/reply.h"

namespace weir::control {

struct ClientCounts {
  size_t connected = 0;
  size_t waiting = 0;  // with a whole request that is held back
};

// One command while it is being answered.
struct Call {
  const Command& command;
  Reply& reply;
  Caller& caller;
  const ClientCounts& clients;
};

// A row of the table. A command that takes `op` has one for each.
struct CommandSpec {
  std::string_view name;
  std::string_view op;

  // Any other is refused: one that was ignored, such as dry_run, could do harm.
  std::vector<std::string_view> arguments;

  // Throws InputError or Error to refuse, with nothing changed.
  std::function<void(const Call&)> run;

  // It may commit, so it queues with the batches, and waits while the policy is congested.
  bool commits = false;

  // Its change is saved, and a client may wait for that.
  bool saved = false;

  // Makes its line of the log, once it has succeeded and unless it was a dry run. Null if it has none.
  std::string (*log)(const Command&) = nullptr;

  // Background work that must end before it is answered.
  Caller::Wait::For waits_for = Caller::Wait::For::Nothing;
};

// For a row's `log`: such as "service add web 192.0.2.1 --mac 02:00:00:00:00:01". Arguments that were left
// out are skipped.
std::string describe_command(const Command& command, std::initializer_list<std::string_view> words,
                             std::initializer_list<std::string_view> options = {});

// Every command of the daemon and its modules. Server thread only.
class CommandTable {
 public:
  void add(std::vector<CommandSpec> rows);

  // These read only the command's name, so its rows count together.
  bool commits(const Request& request) const noexcept;
  Caller::Wait::For waits_for(const Request& request) const noexcept;

  // Throws InputError if there is no such row, or the command has an argument that the row lacks.
  const CommandSpec& find(const Command& command) const;

 private:
  std::vector<CommandSpec> rows_;
};

}  // namespace weir::control
