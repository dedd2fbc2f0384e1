// Whether a host is ready for a rule file, decided from facts alone.
#pragma once

#include "weir/netdev/doctor/facts.h"
#include "weir/packet/run_spec.h"

namespace weir::doctor {

// With a failure weir does not start, or cannot work. With a warning it is slower, or sees less than
// expected.
enum class Level : uint8_t { Ok, Warn, Fail };

struct Finding {
  Level level = Level::Ok;
  std::string check;
  std::string text;
  std::string
      command;       // that mends it, for a root shell; empty if no command can, and the text says what does
  std::string port;  // empty for the host
};

struct Intent {
  std::string file;
  RunSpec run;
  Cpus lcores;  // as `-l` would give them; empty to have some proposed
};

std::vector<Finding> diagnose(const HostFacts& host, const Intent& intent);

std::string findings_text(std::span<const Finding> findings);
std::string findings_json(std::span<const Finding> findings);
size_t count_findings(std::span<const Finding> findings, Level level);

}  // namespace weir::doctor
