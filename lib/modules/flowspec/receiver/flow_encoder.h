#pragma once

#include "weir/modules/flowspec/flow.h"

namespace weir::flowspec {

// From a flower match to flows for the same packets, one for each destination prefix. Throws InputError, with
// the reason, if FlowSpec cannot say it: a wider flow would drop what the match spares. Only the ECN bits are
// left open, beside a DSCP other than 0. Any thread may use it.
std::vector<Nlri> encode_flows(ByteView match);

}  // namespace weir::flowspec
