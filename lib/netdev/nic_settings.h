#pragma once

#include <string>
#include <vector>

#include "weir/base/unique_fd.h"
#include "weir/netdev/claim.h"
#include "weir/netdev/link.h"
#include "weir/netdev/warn.h"

namespace weir {

// Changes settings of an interface, and records each in the claim first.
class NicSettings {
 public:
  NicSettings(Link link, Claim& claim) : link_(std::move(link)), claim_(claim) {}

  // Throws if VLAN tags are still stripped afterwards.
  void stop_offloads(const std::vector<std::string>& names);

  // To kLargestZeroCopyRing, if it is larger. Throws if the driver refuses.
  void shrink_ring();

  // Keeps interrupts off while a worker polls. It is only a matter of speed, so a read-only /sys is no error.
  void defer_interrupts();

 private:
  Link link_;
  Claim& claim_;
};

// The interface is promiscuous for as long as the result is open.
UniqueFd enter_promiscuous_mode(const Link& link);

// Puts back what the claim records, and returns the names. Offloads must stay off while an XDP program does,
// and the ring stays with them, since changing it resets the card. What cannot be put back is warned of, and
// stays in the record.
std::vector<std::string> restore_settings(unsigned interface_index, Claim& claim, bool offloads_too,
                                          const Warn& warn);

}  // namespace weir
