// weirctl-engine: weirctl runs it with its own arguments.
#include "commands.h"
#include "weir/cli/program.h"

int main(int argc, char** argv) {
  using namespace weirctl;
  return run_program(argc, argv, [] {
    return std::vector{batch_command(run_batch), explain_command(explain_packet)};
  });
}
