// How a command of weirctl talks to the daemon.
#pragma once

#include "weir/cli/arguments.h"
#include "weir/client/client.h"

namespace weirctl {

inline constexpr Option kJsonOption{"json", "", "print JSON"};

// A change that timed out may still be made, so changes wait for as long as it takes unless told otherwise.
weir::client::Client connect_to_read(const Arguments& arguments);
weir::client::Client connect_to_change(const Arguments& arguments);

inline std::string_view format_wanted(const Arguments& arguments) {
  return arguments.has("json") ? "json" : "text";
}

void print_answer(const weir::client::Answer& answer);

}  // namespace weirctl
