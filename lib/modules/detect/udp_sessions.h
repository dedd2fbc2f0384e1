// Tells the clients of a UDP service that the target has not had before from a flood. Forged sources do not
// come again, reflectors answer from their own ports, and bots send one datagram over and over or random
// lengths.
#pragma once

#include "weir/modules/detect/baseline.h"

namespace weir::detect {

using FlowSamples = std::span<const HeaderSample* const>;  // of one flow, in order of arrival

// For each flow, whether it is such a client's. Each has several samples.
std::vector<bool> find_udp_sessions(std::span<const FlowSamples> flows, const Ordinary& ordinary);

}  // namespace weir::detect
