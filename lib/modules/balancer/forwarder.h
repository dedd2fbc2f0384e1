#pragma once

#include "weir/modules/balancer/choice.h"
#include "weir/modules/balancer/service.h"

namespace weir::balance {

// The `balance` action. In a trial it notes its choice in `trial`.
std::unique_ptr<Action> make_forwarder(std::shared_ptr<Service> service, std::optional<Choice>& trial);

// Where a packet of the flow would go, with nothing changed. `opens` is for a SYN. Any thread may call it.
std::pair<const Target*, Choice::By> look_up(const Service& service, const ServiceTable& table,
                                             const FlowKey& flow, bool opens) noexcept;

}  // namespace weir::balance
