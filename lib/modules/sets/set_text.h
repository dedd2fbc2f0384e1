// The rule file's `sets`.
#pragma once

#include "weir/base/node.h"
#include "weir/modules/sets/declared_sets.h"

namespace weir {

// The entries of `sets`. Throws InputError if there are too many.
std::span<const Member> set_declarations(const Node& sets);

// Reads one of them, and its list. Adds to config.warnings. Throws InputError at its place.
DeclaredSet read_set(const Member& declaration, Config& config);

// For those who judge packets without a daemon.
std::vector<std::string> offline_feed_notes(const Config& config);

// Such as "bad: {file: /etc/weir/drop.txt}".
std::string print_set(const DeclaredSet& set);

}  // namespace weir
