// Between a flow's key and a frame of that flow.
#pragma once

#include "weir/modules/conntrack/tuple.h"
#include "weir/xdp/flow_maps.h"

namespace weir::flows {

// Writes the headers of a packet that has this key. Their checksums are such that read_rewrite can tell what
// was added to them.
void write_headers(const FlowKey& key, uint8_t* frame);

// Sets the part of `decision` that turns the headers of `key` into those that `frame` has now.
void read_rewrite(const FlowKey& key, const uint8_t* frame, FlowDecision& decision);

conntrack::Tuple tuple_of(const FlowKey& key);

}  // namespace weir::flows
