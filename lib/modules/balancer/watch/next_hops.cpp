#include "weir/modules/balancer/watch/next_hops.h"

namespace weir::balance {

std::map<Hop, std::optional<uint64_t>> NextHops::resolve(const std::set<Hop>& hops) {
  constexpr std::chrono::seconds kPatience{2};
  std::erase_if(known_, [&](const auto& entry) { return !hops.contains(entry.first); });
  std::map<Hop, std::optional<uint64_t>> macs;
  waiting_ = false;
  for (const Hop& hop : hops) {
    Known& known = known_[hop];
    const auto found = routes_.next_hop({hop.address.ipv6, hop.address.words});
    const bool reachable = found && (hop.routed || !found->is_gateway);
    if (reachable && found->mac) known.mac = found->mac;
    if (known.mac || !reachable || std::chrono::steady_clock::now() > known.since + kPatience) {
      macs.emplace(hop, known.mac);
    } else {
      waiting_ = true;
    }
  }
  return macs;
}

}  // namespace weir::balance
