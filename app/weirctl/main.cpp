// weirctl: looks at a running weir and changes its rules.
#include <new>

#include "commands.h"
#include "weir/cli/terminal.h"

namespace weirctl {
namespace {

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
