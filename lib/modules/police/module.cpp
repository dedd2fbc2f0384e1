#include "weir/pipeline/module.h"
#include "weir/modules/police/police.h"
#include "weir/modules/police/shared_policers.h"

namespace weir {

Module police_module() {
  return {.name = "police", .actions = {&police_type()}, .make_policy_part = make_part<SharedPolicers>};
}

}  // namespace weir
