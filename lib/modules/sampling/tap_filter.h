#pragma once

#include "weir/cls/bpf/classic.h"

namespace weir {

// For an expression in tcpdump's syntax. On a live interface tcpdump sees frames without their VLAN tag, so
// this looks behind one, unless the expression speaks of the link. Throws InputError.
bpf::ClassicProgram compile_tap_filter(std::string_view expression);

}  // namespace weir
