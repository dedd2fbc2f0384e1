#include "weir/pipeline/module.h"
#include "weir/modules/flowspec/flowspec_daemon.h"
#include "weir/modules/flowspec/go_on.h"

namespace weir {

Module flowspec_module() {
  return {.name = "flowspec",
          .actions = {&flowspec::go_on_type()},
          .make_daemon_part = make_part<flowspec::FlowspecDaemon>};
}

}  // namespace weir
