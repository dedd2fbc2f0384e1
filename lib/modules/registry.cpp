// The modules that weir is built with.
#include "weir/pipeline/module.h"

namespace weir {

// Each is in module.cpp of its folder.
Module rewrite_module();
Module tunnel_module();
Module mtu_module();
Module police_module();
Module reject_module();
Module challenge_module();
Module sets_module();
Module conntrack_module();
Module route_table_module();
Module route_module();
Module sampling_module();
Module sample_stream_module();
Module drops_module();
Module sflow_module();
Module balancer_module();
Module flowspec_module();
Module detect_module();
Module fragments_module();

// Their sections are read, and their hooks called, in this order. Linking weir_modules asks for this symbol.
extern "C" const bool weir_modules_are_registered = [] {
  register_module(rewrite_module());
  register_module(tunnel_module());
  register_module(mtu_module());
  register_module(police_module());
  register_module(reject_module());
  register_module(challenge_module());
  register_module(sets_module());
  register_module(conntrack_module());
  register_module(route_table_module());
  register_module(route_module());
  register_module(sampling_module());
  register_module(sample_stream_module());
  register_module(drops_module());
  register_module(sflow_module());
  register_module(balancer_module());
  register_module(flowspec_module());
  register_module(detect_module());
  register_module(fragments_module());
  return true;
}();

}  // namespace weir
