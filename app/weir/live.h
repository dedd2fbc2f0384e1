#pragma once

namespace weir {

// weir [EAL ARGUMENTS] -- --config FILE [--control SOCKET]
// Takes main's own arguments, and runs until SIGINT or SIGTERM. Throws InputError or Error.
int run_live(int argc, char** argv);

}  // namespace weir
