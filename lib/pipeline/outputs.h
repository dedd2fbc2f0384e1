// Actions that send a packet to more ports than one, or choose among them.
#pragma once

#include "weir/pipeline/action.h"

namespace weir {

// Several ports are one string, with this between their names, none of which may hold it.
inline constexpr char kPortSeparator = '\n';

// Reads a port's name or a list of them. Throws InputError at the place of the mistake.
std::string parse_port_list(const Node& node);
void check_port_list(const Node& node, std::span<const std::string> ports);
std::string print_port_list(std::string_view names);
// Throws InputError if one is unknown.
std::vector<PortIndex> find_ports(std::span<const std::string> ports, std::string_view names);

const ActionType& mirror_type();

// The parts of `forward` to several ports: a copy to each of these, and one of them as the way out.
std::unique_ptr<Action> make_further_ways_out(std::vector<PortIndex> ports);
std::unique_ptr<Action> make_port_choice(std::vector<PortIndex> ports);

}  // namespace weir
