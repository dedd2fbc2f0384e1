// Finds out whether weir runs on this kernel by running it, where it cannot touch the host's interfaces.
#pragma once

#include <string>

namespace weir::doctor {

struct Trial {
  unsigned verified_instructions = 0;  // of the XDP program; 0 if the kernel refused it
  bool started = false;                // a port was bound and released
  std::string failure;                 // empty with neither of those, if there was no place to try
};

// Needs weir's privileges, and a process with one thread.
Trial run_trial();

}  // namespace weir::doctor
