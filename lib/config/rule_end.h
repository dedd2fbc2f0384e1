// A rule's `until`: the time at which a file's rule ends.
#pragma once

#include <string>

#include "weir/base/node.h"
#include "weir/pipeline/spec.h"

namespace weir {

// Among a Config's extras: its rules with `until` as text, also those that have ended and so are left out.
struct TimedRules {
  std::string text;
};

// Takes a time with its zone, such as 2031-05-17T14:30:00Z, and goes by the system clock as it is now. A time
// that has passed gives the present. Throws InputError at the node.
Deadline parse_until(const Node& until);

// In UTC, rounded up to a second.
std::string print_until(Deadline end);

}  // namespace weir
