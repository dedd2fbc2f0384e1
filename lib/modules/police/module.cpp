#include "weir/pipeline/module.h"
#include "weir/modules/police/police.h"

namespace weir {

Module police_module() { return {.name = "police", .actions = {&police_type()}}; }

}  // namespace weir
