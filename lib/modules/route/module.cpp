#include "weir/pipeline/module.h"

#include "weir/modules/route/routing.h"
#include "weir/modules/route/table/routes.h"

namespace weir {

Module route_table_module() { return {.name = "route_table", .make_policy_part = make_part<route::Routes>}; }

Module route_module() {
  return {.name = "route", .actions = {&route::route_type()}, .make_policy_part = make_part<route::Routers>};
}

}  // namespace weir
