#include "weir/control/daemon_part.h"
#include "weir/pipeline/module.h"

namespace weir::control {

DaemonParts make_daemon_parts(DaemonContext& context) {
  DaemonParts parts;
  for (const Module& module : modules())
    parts.push_back(module.make_daemon_part != nullptr ? module.make_daemon_part(context)
                                                       : std::make_unique<DaemonPart>());
  return parts;
}

}  // namespace weir::control
