#pragma once

#include "weir/config/config.h"
#include "weir/control/supervisor.h"
#include "weir/netdev/warn.h"

namespace weir::app {

inline constexpr const char* kFilterStays =
    "weir: stopped; the filter stays in force, until `weir cleanup` lifts it";
inline constexpr const char* kFilterIsLifted =
    "weir: stopped; the filter is lifted, and all traffic reaches the host";

struct WaitOptions {
  std::string config;
  std::string control;
  std::optional<std::string> state;
};

// Waits for the ports' interfaces, and meanwhile filters those that exist. SIGINT and SIGTERM must be
// blocked. Returns false if one of them came.
bool wait_for_ports(const Config& config, const WaitOptions& options, Supervisor& supervisor,
                    const Warn& warn);

}  // namespace weir::app
