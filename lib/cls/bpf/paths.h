// Runs a classic program on facts in place of a frame, taking both ways wherever they do not decide a jump.
#pragma once

#include <vector>

#include "weir/cls/bpf/classic.h"
#include "weir/cls/bpf/facts.h"

namespace weir::bpf {

// Every frame that the program accepts, or loops on, fits one of the results. The reverse need not hold: they
// leave out that a field differs from a number, and whatever else is hard to follow.
std::vector<Facts> accepting_paths(ClassicView program);

// Whether the program is sure to accept each frame that fits the facts. Spends `steps`, and says no if they
// run out.
bool always_accepts(ClassicView program, const Facts& facts, size_t& steps);

}  // namespace weir::bpf
