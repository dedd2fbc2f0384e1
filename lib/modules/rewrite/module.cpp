#include "weir/pipeline/module.h"
#include "weir/modules/rewrite/dec_ttl.h"
#include "weir/modules/rewrite/mpls.h"
#include "weir/modules/rewrite/set_field.h"
#include "weir/modules/rewrite/swap_mac.h"
#include "weir/modules/rewrite/vlan.h"

namespace weir {

Module rewrite_module() {
  return {.name = "rewrite",
          .actions = {&set_field_type(), &mark_type(), &dec_ttl_type(), &swap_mac_type(), &push_vlan_type(),
                      &pop_vlan_type(), &push_mpls_type(), &pop_mpls_type()}};
}

}  // namespace weir
