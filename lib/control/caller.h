#pragma once

#include "weir/base/type_map.h"
#include "weir/control/event_log.h"

namespace weir::control {

// What the dispatcher knows of a connection. Server thread only.
struct Caller {
  // A request whose answer waits for background work, while others are served.
  struct Wait {
    enum class For : uint8_t { Nothing, Saving, RuleTotals, RuleRates };
    For what = For::Saving;
    uint64_t number = 0;  // of the ticket, or the scan
    Deadline give_up;
  };

  Peer peer;
  std::optional<Wait> wait;
  TypeMap attachments;  // what commands keep for as long as the connection lasts
};

}  // namespace weir::control
