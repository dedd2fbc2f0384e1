// Tells the packets of real connections in a surge by how their flows behave.
#pragma once

#include "weir/modules/detect/baseline.h"

namespace weir::detect {

enum class Role : uint8_t {
  Unknown,
  Connection,  // its flow opened with a handshake, its sequence numbers move on, or it is a UDP session
  Transfer     // of one of a few heavy flows, such as a download
};

struct FlowFacts {
  Role role = Role::Unknown;
  // How many samples its flow has, or 1 if that is heavy. They come and go together, so as evidence they are
  // one.
  uint32_t repeats = 1;
};

// One for each sample. They all go to one target, whose ordinary traffic this is.
std::vector<FlowFacts> study_flows(std::span<const HeaderSample* const> samples, const Ordinary& ordinary);

}  // namespace weir::detect
