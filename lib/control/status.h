// What `weirctl status` prints.
#pragma once

#include <string>

#include "weir/control/reloader.h"

namespace weir::control {

class Saver;

struct ClientCounts {
  size_t connected = 0;
  size_t waiting = 0;  // with a whole request that is held back
};

struct DaemonState {
  const Policy& policy;
  const Reloader& reloader;
  PortsReport ports;
  ClientCounts clients;
  Deadline started;
  bool congested = false;
  const Saver* saver = nullptr;
};

std::string describe_hung_workers(const PortsReport& ports);  // empty if there are none

std::string status_text(const DaemonState& state);
std::string status_json(const DaemonState& state);

}  // namespace weir::control
