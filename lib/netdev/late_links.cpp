#include "weir/netdev/late_links.h"

#include <algorithm>
#include <chrono>

#include "weir/netdev/link.h"
#include "weir/netdev/link_events.h"

namespace weir {
namespace {

constexpr std::chrono::seconds kTimeForDrivers{5};
constexpr std::chrono::seconds kLongestWaitWithNetwork{30};
// A bond gets its members one by one, and those that join after the start are served more slowly.
constexpr std::chrono::milliseconds kTimeForMembers{500};

const PortSpec* find_missing(std::span<const PortSpec> ports) {
  for (const PortSpec& port : ports) {
    if (port.iface.empty()) continue;
    const std::optional<Link> link = read_link(port.iface);
    if (!link || (link->kind == "bond" && members_of(link->index).empty())) return &port;
  }
  return nullptr;
}

bool network_is_up() {
  return std::ranges::any_of(all_links(), [](const Link& link) { return link.up && link.ethernet; });
}

bool has_bond(std::span<const PortSpec> ports) {
  return std::ranges::any_of(ports, [](const PortSpec& port) {
    return !port.iface.empty() && read_link(port.iface).value_or(Link()).kind == "bond";
  });
}

}  // namespace

void wait_for_interfaces(std::span<const PortSpec> ports, const std::function<bool(const Wait&)>& go_on) {
  using Clock = std::chrono::steady_clock;
  const LinkEvents events;
  const Clock::time_point start = Clock::now();
  Clock::time_point last_down = start;
  bool waited = false;
  bool held_network = false;
  while (const PortSpec* missing = find_missing(ports)) {
    const Clock::time_point now = Clock::now();
    const bool is_up = network_is_up();
    if (!is_up) last_down = now;
    const bool holds_network = !is_up && now - start > kTimeForDrivers;
    held_network = held_network || holds_network;
    if (!held_network && now - last_down > kLongestWaitWithNetwork) return;
    if (!go_on({missing->iface, is_up || holds_network, holds_network})) return;
    events.wait(std::chrono::seconds(1));
    waited = true;
  }
  const Clock::time_point end = Clock::now() + (has_bond(ports) ? kTimeForMembers : Clock::duration());
  while (waited && go_on({}) && Clock::now() < end) events.wait(kTimeForMembers / 5);
}

}  // namespace weir
