// The `conntrack` section of a rule file.
#pragma once

#include <string>

#include "weir/base/node.h"
#include "weir/modules/conntrack/settings.h"

namespace weir {

// Throws InputError at the place of the mistake.
conntrack::Settings parse_conntrack(const Node& node);

// A mapping in flow style, without what is as usual.
std::string print_conntrack(const conntrack::Settings& settings);

// The same as a line of a rule file; empty if all is as usual.
std::string print_conntrack_section(const conntrack::Settings& settings);

}  // namespace weir
