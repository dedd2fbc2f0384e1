// What `weirctl status` prints.
#pragma once

#include <string>

#include "weir/control/reloader.h"

namespace weir::control {

class Saver;

struct DaemonState {
  const Policy& policy;
  const Reloader& reloader;
  const DaemonParts& parts;
  PortsReport ports;
  ClientCounts clients;
  Deadline started;
  bool congested = false;
  const Saver* saver = nullptr;
};

std::string describe_hung_workers(const PortsReport& ports);  // empty if there are none

std::string status_text(const DaemonState& state);
Report status_report(const DaemonState& state);

}  // namespace weir::control
