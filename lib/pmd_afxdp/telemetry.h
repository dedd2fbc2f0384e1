#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace weir {

// One of the two is empty.
struct TelemetryAnswer {
  std::vector<std::pair<std::string, uint64_t>> figures;
  std::vector<std::string> names;
};

struct TelemetryCommand {
  const char* name;
  const char* help;
  // Runs on DPDK's threads, even while the process exits, so it must own all that it uses. Throws to refuse.
  std::function<TelemetryAnswer(std::string_view parameter)> answer;
};

// Adds commands to DPDK's telemetry socket for good, since DPDK cannot take one back. Once only.
void serve_telemetry(std::vector<TelemetryCommand> commands);

}  // namespace weir
