#pragma once

#include "weir/cls/stage.h"

namespace weir {

// Rules that are tcpdump filters, classic bytecode or eBPF objects.
const StageType& bpf_type();

}  // namespace weir
