#pragma once

#include "weir/control/event_log.h"

namespace weir::control {

// What the service knows of a connection. Server thread only.
struct Caller {
  // A request whose answer waits for background work, while others are served.
  struct Wait {
    enum class For : uint8_t { Saving, RuleTotals, RuleRates };
    For what = For::Saving;
    uint64_t number = 0;  // of the ticket, or the scan
    Deadline give_up;
  };

  Peer peer;
  std::optional<Wait> wait;
};

}  // namespace weir::control
