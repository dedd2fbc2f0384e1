#include "weir/modules/balancer/choice.h"

#include <fmt/core.h>

#include "weir/base/text.h"

namespace weir::balance {

std::string Choice::text() const {
  constexpr std::string_view kReasons[] = {"the hash", "the flow table", "the hash of its addresses alone"};
  if (!backend) return fmt::format("service {}: no backend is left", service);
  return fmt::format("service {}: backend {}{}, by {}{}{}", service, backend->text(),
                     local ? " (this host)" : "", kReasons[static_cast<unsigned>(by)],
                     quoted ? ", for the flow that it quotes" : "",
                     too_big ? "; the packet is too big to wrap" : "");
}

std::string Choice::json() const {
  return fmt::format(R"({{"service":{},"backend":{},"by":"{}","quoted":{},"local":{},"too_big":{}}})",
                     json_string(service), backend ? json_string(backend->text()) : "null",
                     kByNames[static_cast<unsigned>(by)], quoted, local, too_big);
}

}  // namespace weir::balance
