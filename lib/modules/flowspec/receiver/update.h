// Reads the FlowSpec of an UPDATE, and treats damage as RFC 7606 says. Any thread may use it.
#pragma once

#include "weir/modules/flowspec/receiver/bgp.h"
#include "weir/modules/flowspec/route.h"

namespace weir::flowspec {

struct Update {
  // An NLRI that is malformed inside, but has a sound length, is here like any other. So it harms no
  // neighbour.
  std::vector<Nlri> withdrawn;
  std::vector<Nlri> announced;
  Actions actions;
  std::optional<Afi> end_of_rib;

  // What is wrong with an attribute. Unless that could be discarded, all the routes are in `withdrawn`.
  std::string damage;
};

// Throws BgpError if the routes that it speaks of cannot be told for sure.
Update read_update(ByteView body, bool four_byte_as);

}  // namespace weir::flowspec
