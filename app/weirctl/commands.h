#pragma once

#include "arguments.h"
#include "weir/client/client.h"

namespace weirctl {

inline constexpr Option kJsonOption{"json", "", "print JSON"};

// Each is a file's group of commands.
std::vector<Command> show_commands();
std::vector<Command> apply_commands();
std::vector<Command> edit_commands();
std::vector<Command> batch_commands();
std::vector<Command> explain_commands();
std::vector<Command> set_commands();
std::vector<Command> conntrack_commands();
std::vector<Command> map_commands();
std::vector<Command> service_commands();
std::vector<Command> capture_commands();
std::vector<Command> state_commands();
std::vector<Command> top_commands();

// A change that timed out may still be made, so changes wait for as long as it takes unless told otherwise.
weir::client::Client connect_to_read(const Arguments& arguments);
weir::client::Client connect_to_change(const Arguments& arguments);

inline std::string_view format_wanted(const Arguments& arguments) {
  return arguments.has("json") ? "json" : "text";
}

void print_answer(const weir::client::Answer& answer);

}  // namespace weirctl
