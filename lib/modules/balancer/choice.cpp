#include "weir/modules/balancer/choice.h"

#include <fmt/core.h>

namespace weir::balance {

std::string Choice::text() const {
  constexpr std::string_view kReasons[] = {"the hash", "the flow table", "the hash of its addresses alone"};
  if (!backend) return fmt::format("service {}: no backend is left", service);
  return fmt::format("service {}: backend {}{}, by {}{}{}", service, backend->text(),
                     local ? " (this host)" : "", kReasons[static_cast<unsigned>(by)],
                     quoted ? ", for the flow that it quotes" : "",
                     too_big ? "; the packet is too big to wrap" : "");
}

Report Choice::report() const {
  Report out;
  out.add("service", service);
  out.add("backend", backend ? std::optional(backend->text()) : std::nullopt);
  out.add("by", kByNames[static_cast<unsigned>(by)]);
  out.add("quoted", quoted);
  out.add("local", local);
  out.add("too_big", too_big);
  return out;
}

}  // namespace weir::balance
