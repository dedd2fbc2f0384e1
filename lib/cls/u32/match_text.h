// u32 rules as people write them.
#pragma once

#include "weir/base/node.h"
#include "weir/cls/u32/match.h"

namespace weir::u32 {

inline constexpr std::string_view kRuleKeys[] = {"table", "bucket", "eth_type", "tagged",
                                                 "match", "link",   "hashkey",  "offset"};

// Reads kRuleKeys from a rule's mapping. Throws InputError at the place of the mistake.
Match parse_rule(const Node& rule);

// Those keys in YAML flow style, without braces.
std::string print_rule(const Match& match);

}  // namespace weir::u32
