// weirctl: looks at a running weir and changes its rules.
#include <new>

#include "commands.h"
#include "terminal.h"

namespace weirctl {
namespace {

weir::client::Client connect(const Arguments& arguments, std::chrono::milliseconds default_timeout) {
  return weir::client::Client(
      arguments.has("control") ? arguments.text("control") : weir::kDefaultControlSocket,
      arguments.has("timeout") ? arguments.duration("timeout") : default_timeout);
}

int run(int argc, char** argv) {
  std::vector<Command> commands;
  for (const auto group :
       {show_commands, apply_commands, edit_commands, batch_commands, explain_commands, set_commands,
        conntrack_commands, map_commands, service_commands, capture_commands, state_commands, top_commands}) {
    for (Command& command : group()) commands.push_back(std::move(command));
  }
  const std::optional<Arguments> arguments = parse_arguments(argc, argv, commands);
  return arguments ? arguments->command->run(*arguments) : 0;
}

}  // namespace

weir::client::Client connect_to_read(const Arguments& arguments) {
  return connect(arguments, std::chrono::seconds(60));
}
weir::client::Client connect_to_change(const Arguments& arguments) {
  weir::client::Client client = connect(arguments, {});
  if (!arguments.has("no-sync")) client.always_wait_until_saved();
  return client;
}

void print_answer(const weir::client::Answer& answer) {
  for (const std::string& note : answer.notes) remark(note);
  print(answer.output);
}

}  // namespace weirctl

int main(int argc, char** argv) {
  try {
    return weirctl::run(argc, argv);
  } catch (const weirctl::PlacedError& error) {
    weirctl::remark(error.what());
    return 2;
  } catch (const weir::InputError& error) {
    weirctl::remark(std::string("weirctl: ") + error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    weirctl::remark("weirctl: out of memory");
    return 1;
  } catch (const std::exception& error) {
    weirctl::remark(std::string("weirctl: ") + error.what());
    return 1;
  }
}
