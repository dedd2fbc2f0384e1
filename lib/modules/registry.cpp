#include <array>

#include "weir/pipeline/action.h"
#include "weir/modules/balancer/balance_type.h"
#include "weir/modules/rewrite/dec_ttl.h"
#include "weir/modules/rewrite/mpls.h"
#include "weir/modules/conntrack/nat.h"
#include "weir/pipeline/outputs.h"
#include "weir/modules/police/police.h"
#include "weir/modules/sampling/sample.h"
#include "weir/modules/rewrite/set_field.h"
#include "weir/modules/rewrite/swap_mac.h"
#include "weir/modules/tunnel/tunnel.h"
#include "weir/modules/rewrite/vlan.h"

namespace weir {
namespace {

auto action_types() {
  return std::array{
      &balance_type(),                        //
      &ct_commit_type(),                      //
      &dec_ttl_type(),                        //
      &dnat_type(),                           //
      &mark_type(),                           //
      &mirror_type(),                         //
      &police_type(),                         //
      &pop_mpls_type(),                       //
      &pop_tunnel_type(),                     //
      &pop_vlan_type(),                       //
      &push_mpls_type(),                      //
      &push_tunnel_type(TunnelKind::Geneve),  //
      &push_tunnel_type(TunnelKind::Gre),     //
      &push_tunnel_type(TunnelKind::Gue),     //
      &push_tunnel_type(TunnelKind::Ipip),    //
      &push_tunnel_type(TunnelKind::Vxlan),   //
      &push_vlan_type(),                      //
      &sample_type(),                         //
      &set_field_type(),                      //
      &snat_type(),                           //
      &swap_mac_type(),                       //
  };
}

}  // namespace

const ActionType* find_action_type(std::string_view name) {
  for (const ActionType* type : action_types()) {
    if (type->name() == name) return type;
  }
  return nullptr;
}

std::vector<std::string_view> action_type_names() {
  std::vector<std::string_view> names;
  for (const ActionType* type : action_types()) names.push_back(type->name());
  return names;
}

}  // namespace weir
