#include "weir/modules/route/kernel/mirror.h"

#include <linux/rtnetlink.h>

namespace weir::route {
namespace {

bool is_same_hop(const KernelHop& a, const KernelHop& b) {
  return a.link == b.link && a.gateway == b.gateway;
}

bool has_hop(const KernelPath& path, const KernelHop& hop) {
  return std::ranges::any_of(path.hops, [&](const KernelHop& other) { return is_same_hop(hop, other); });
}

// IPv6 keeps each hop of a route by itself, and tells of some or all of them.
bool is_same_route(const KernelPath& a, const KernelPath& b, bool ipv6) {
  if (a.nexthop != 0 || b.nexthop != 0) return a.nexthop == b.nexthop;
  if (a.type != b.type) return false;
  if (!ipv6 || a.hops.empty()) return a.mtu == b.mtu && std::ranges::equal(a.hops, b.hops, is_same_hop);
  return std::ranges::any_of(a.hops, [&](const KernelHop& hop) { return has_hop(b, hop); });
}

}  // namespace

Mirror::Table& Mirror::table(uint32_t number, bool ipv6) {
  if (const auto found = by_number_.find({number, ipv6}); found != by_number_.end()) return found->second;
  // One look settles most of the Internet's IPv4 prefixes. Every packet meets the local table, which must
  // stay cached.
  const unsigned root_bits = number == RT_TABLE_MAIN ? 24 : number == RT_TABLE_LOCAL ? 12 : 16;
  PrefixTrie& trie = tables_.tries.emplace_back(root_bits, tables_.reclaimer);
  return by_number_.emplace(std::pair(number, ipv6), Table{trie}).first->second;
}

bool Mirror::set_topology(Topology next) {
  const auto has_changed = [&](const Link& link) {
    const Link* const now = next.setup.find_link(link.index);
    return (now == nullptr || now->up != link.up || now->carrier != link.carrier) &&
           has_routes_by(link.index);
  };
  const auto is_lost = [&](const auto& object) {
    const auto now = next.setup.nexthops.find(object.first);
    return now == next.setup.nexthops.end() || now->second.blackhole != object.second.blackhole;
  };
  const bool doubts = std::ranges::any_of(topology_.setup.links, has_changed) ||
                      std::ranges::any_of(topology_.setup.nexthops, is_lost) ||
                      (next.setup.addresses != topology_.setup.addresses && paths_.have_dead_hops());
  topology_ = std::move(next);
  tables_.publish(std::make_shared<Host>(topology_.make_host(
      [this](uint32_t number, bool ipv6) -> PrefixTrie& { return table(number, ipv6).trie; })));
  paths_.publish_all();
  return doubts;
}

bool Mirror::apply(const KernelRoute& route) {
  Table& in = table(route.table, route.prefix.address.ipv6);
  const auto place = in.prefixes.try_emplace(route.prefix).first;
  Entry& entry = place->second;
  // A path is released only once the trie no longer leads to it.
  std::vector<uint32_t> unused;
  if (std::exchange(entry.generation, generation_) != generation_) {
    for (const Candidate& old : entry.candidates) unused.push_back(old.path);
    entry.candidates.clear();
  }
  const auto has_ties = [&] {
    return std::ranges::count(entry.candidates, route.metric, &Candidate::metric) > 1;
  };
  const bool had_ties = has_ties();
  change(entry.candidates, route, unused);
  install(in, route.prefix, entry);
  for (const uint32_t path : unused) paths_.release(path);
  const bool ties = had_ties || has_ties();
  if (ties && route.prefix.address.ipv6) with_rival_routers_.emplace(route.table, route.prefix);
  if (entry.candidates.empty()) in.prefixes.erase(place);
  return ties;
}

void Mirror::change(std::vector<Candidate>& candidates, const KernelRoute& route,
                    std::vector<uint32_t>& unused) {
  using Change = KernelRoute::Change;
  const bool ipv6 = route.prefix.address.ipv6;
  auto at = std::ranges::find_if(candidates, [&](const Candidate& known) {
    return known.metric == route.metric && known.variant == route.variant &&
           is_same_route(paths_[known.path], route.path, ipv6);
  });
  const KernelPath* path = route.change != Change::Delete ? &route.path : nullptr;
  KernelPath merged;
  if (at != candidates.end() && ipv6 && route.change != Change::Replace) {
    merged = paths_[at->path];
    std::erase_if(merged.hops, [&](const KernelHop& hop) { return has_hop(route.path, hop); });
    if (!merged.hops.empty()) {
      if (path != nullptr) merged.hops.insert(merged.hops.end(), path->hops.begin(), path->hops.end());
      path = &merged;
    }
  }
  if (at == candidates.end() && route.change == Change::Replace) {
    at = std::ranges::find_if(candidates, [&](const Candidate& known) {
      return known.metric == route.metric && paths_[known.path].conditional == route.path.conditional;
    });
  }

  if (at != candidates.end()) unused.push_back(at->path);
  if (path == nullptr) {
    if (at != candidates.end()) candidates.erase(at);
    return;
  }
  if (at == candidates.end())
    at = candidates.emplace(route.change == Change::Prepend ? candidates.begin() : at);
  *at = {route.metric, route.preference, route.variant, paths_.acquire(*path, ipv6)};
  if (candidates.size() == 1) return;
  std::stable_sort(candidates.begin(), candidates.end(), [](const Candidate& a, const Candidate& b) {
    return std::pair(a.metric, -a.preference) < std::pair(b.metric, -b.preference);
  });
}

uint32_t Mirror::best_path(const Entry& entry, bool ipv6) const {
  const auto has_failed = [&](const Candidate& candidate) {
    const std::vector<KernelHop>& hops = paths_[candidate.path].hops;
    return hops.size() == 1 && hops[0].gateway && neighbours_.has_failed({hops[0].link, *hops[0].gateway});
  };
  const Candidate* best = nullptr;
  for (const Candidate& candidate : entry.candidates) {
    const KernelPath& path = paths_[candidate.path];
    if (path.conditional) return candidate.path;
    if (path.type == RTN_UNICAST && !path.hops.empty() && std::ranges::all_of(path.hops, &KernelHop::dead))
      continue;
    if (best == nullptr ||
        (ipv6 && candidate.metric == best->metric && has_failed(*best) && !has_failed(candidate)))
      best = &candidate;
  }
  return best != nullptr ? best->path : 0;
}

void Mirror::avoid_failed_routers() {
  if (!neighbours_.take_change_of_failures()) return;
  std::erase_if(with_rival_routers_, [&](const auto& rivalry) {
    Table& in = table(rivalry.first, true);
    const auto found = in.prefixes.find(rivalry.second);
    if (found == in.prefixes.end()) return true;
    install(in, found->first, found->second);
    return found->second.candidates.size() < 2;
  });
}

void Mirror::install(Table& in, const IpPrefix& prefix, Entry& entry) {
  const uint32_t path = best_path(entry, prefix.address.ipv6);
  if (path == entry.installed) return;
  if (path != 0) {
    in.trie.put(prefix.address.words, prefix.length, path);
  } else {
    Leaf covering{};
    for (IpPrefix wider = prefix; covering.bits == 0 && wider.length-- > 0;) {
      wider.address.words = leading_bits(wider.address.words, wider.length);
      const auto found = in.prefixes.find(wider);
      if (found != in.prefixes.end() && found->second.installed != 0)
        covering = Leaf::of(wider.length, found->second.installed);
    }
    in.trie.erase(prefix.address.words, prefix.length, covering);
  }
  tables_.figures.routes[prefix.address.ipv6] += int{path != 0} - int{entry.installed != 0};
  entry.installed = path;
}

void Mirror::end_resync() {
  for (auto& [number, in] : by_number_) {
    for (auto at = in.prefixes.begin(); at != in.prefixes.end();) {
      if (at->second.generation == generation_) {
        ++at;
        continue;
      }
      const std::vector<Candidate> gone = std::exchange(at->second.candidates, {});
      install(in, at->first, at->second);
      for (const Candidate& candidate : gone) paths_.release(candidate.path);
      at = in.prefixes.erase(at);
    }
  }
}

}  // namespace weir::route
