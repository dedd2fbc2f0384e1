#include "weir/pipeline/module.h"
#include "weir/modules/tunnel/tunnel.h"

namespace weir {

Module tunnel_module() {
  return {.name = "tunnel",
          .actions = {&push_tunnel_type(TunnelKind::Geneve), &push_tunnel_type(TunnelKind::Gre),
                      &push_tunnel_type(TunnelKind::Gue), &push_tunnel_type(TunnelKind::Ipip),
                      &push_tunnel_type(TunnelKind::Vxlan), &pop_tunnel_type()}};
}

}  // namespace weir
