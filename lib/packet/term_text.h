// One value of a flower field as text: a number, a name, value/mask, a prefix or a range.
#pragma once

#include <string>

#include "weir/base/node.h"
#include "weir/packet/kinds.h"
#include "weir/packet/match.h"

namespace weir {

// `possible` is what the rest of the match allows: it tells whether the name of a type is ICMP's or ICMPv6's.
// A port's name is a view of the node. Throws InputError at the node.
Term parse_term(Field field, const Node& scalar, PacketKinds possible = kinds::kAll);

// A YAML scalar that is safe in flow style.
std::string print_term(const Term& term);

}  // namespace weir
