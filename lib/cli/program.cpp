#include "weir/cli/program.h"
#include <new>
#include "weir/cli/terminal.h"

namespace weirctl {

int run_program(int argc, char** argv, std::vector<Command> (*make_commands)()) {
  try {
    const std::vector<Command> commands = make_commands();
    std::optional<Arguments> arguments = parse_arguments(argc, argv, commands);
    if (!arguments) return 0;
    arguments->argv = argv;
    return arguments->command->run(*arguments);
  } catch (const PlacedError& error) {
    remark(error.what());
    return 2;
  } catch (const weir::InputError& error) {
    remark(std::string("weirctl: ") + error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    remark("weirctl: out of memory");
    return 1;
  } catch (const std::exception& error) {
    remark(std::string("weirctl: ") + error.what());
    return 1;
  }
}

}  // namespace weirctl
