#include "weir/modules/route/kernel/paths.h"

#include <linux/rtnetlink.h>

#include "weir/base/error.h"

namespace weir::route {
namespace {

Way way_of_type(uint8_t type) {
  constexpr std::pair<uint8_t, Way> kWays[] = {{RTN_UNICAST, Way::Forward},
                                               {RTN_LOCAL, Way::Host},
                                               {RTN_BROADCAST, Way::Host},
                                               {RTN_ANYCAST, Way::Host},
                                               {RTN_MULTICAST, Way::Host},
                                               {RTN_BLACKHOLE, Way::Blackhole},
                                               {RTN_UNREACHABLE, Way::Unreachable},
                                               {RTN_PROHIBIT, Way::Prohibited},
                                               {RTN_THROW, Way::Throw}};
  for (const auto& [known, way] : kWays) {
    if (known == type) return way;
  }
  return Way::Kernel;
}

}  // namespace

uint32_t Paths::acquire(const KernelPath& path, bool ipv6) {
  std::pair key(ipv6, path);
  auto place = numbers_.find(key);
  if (place == numbers_.end()) {
    if (spare_.empty()) {
      if (entries_.size() == size_t{1} << Leaf::kRouteBits) throw Error("the routes have too many next hops");
      entries_.emplace_back();
      spare_.push_back(entries_.size() - 1);
    }
    const uint32_t number = spare_.back();
    Entry& entry = entries_[number];
    entry.published = compile(path, ipv6);
    tables_.publish(number, &entry.published->route);
    entry.place = place = numbers_.emplace(std::move(key), number).first;
    spare_.pop_back();
  }
  ++entries_[place->second].users;
  return place->second;
}

void Paths::release(uint32_t number) {
  if (--entries_[number].users != 0) return;
  numbers_.erase(entries_[number].place);
  tables_.reclaimer.retire([this, number] {
    entries_[number].published.reset();
    spare_.push_back(number);
  });
}

void Paths::publish_all() {
  for (const auto& [key, number] : numbers_) {
    std::shared_ptr<const Published> next = compile(key.second, key.first);
    std::shared_ptr<const Published>& published = entries_[number].published;
    if (next->route == published->route) continue;
    tables_.publish(number, &next->route);
    tables_.reclaimer.retire_object(std::exchange(published, std::move(next)));
  }
}

// IPv6 tells of the routes that it removes. So a container's veth, with only those of its link, costs
// nothing.
bool Paths::depend_on(unsigned link) const {
  return std::ranges::any_of(numbers_, [&](const auto& entry) {
    return std::ranges::any_of(entry.first.second.hops, [&](const KernelHop& hop) {
      return hop.link == link && (!entry.first.first || hop.gateway);
    });
  });
}

bool Paths::have_dead_hops() const {
  return std::ranges::any_of(numbers_, [](const auto& entry) {
    return std::ranges::any_of(entry.first.second.hops, &KernelHop::dead);
  });
}

std::vector<KernelHop> Paths::live_hops(const KernelPath& path) const {
  const auto& objects = topology_.setup.nexthops;
  std::vector<KernelHop> hops = path.hops;
  if (const auto object = objects.find(path.nexthop); object != objects.end()) {
    hops.push_back(object->second.hop);  // a group's has no link
    for (const auto& [id, weight] : object->second.group) {
      if (const auto member = objects.find(id); member != objects.end())
        hops.emplace_back(member->second.hop).weight = weight;
    }
  }
  std::erase_if(hops, [&](const KernelHop& hop) {
    const Link* const link = topology_.setup.find_link(hop.link);
    return hop.dead || link == nullptr || !link->up;
  });
  return hops;
}

NextHop Paths::compile(const KernelHop& hop, uint32_t mtu, bool ipv6) const {
  const Link& link = *topology_.setup.find_link(hop.link);
  const unsigned of_link = ipv6 && link.ipv6_mtu != 0 ? link.ipv6_mtu : link.mtu;
  NextHop made{.mtu = std::min(mtu != 0 ? mtu : of_link, link.mtu),
               .link = hop.link,
               .source_mac = mac_word(link.address)};
  const std::optional<Topology::Attachment> attachment = topology_.attachment_of(link);
  if (!attachment || hop.encapsulates || link.no_arp) return made;
  made.way = Way::Forward;
  made.port = attachment->port;
  for (const uint32_t tag : attachment->tags) {
    made.tags |= uint64_t{__builtin_bswap32(tag)} << 8 * made.tags_size;
    made.tags_size += sizeof tag;
  }
  if (made.mtu >= topology_.setup.find_link(topology_.port_links[made.port])->mtu) made.mtu = 0;
  return made;
}

// With no live hop, the kernel is about to remove the route, and knows best meanwhile.
std::shared_ptr<const Paths::Published> Paths::compile(const KernelPath& path, bool ipv6) {
  auto made = std::make_shared<Published>();
  const Way way = path.conditional ? Way::Kernel : way_of_type(path.type);
  if (way != Way::Forward) {
    made->route.first.way = way;
    return made;
  }
  const std::vector<KernelHop> hops = live_hops(path);
  uint64_t total = 0;
  for (const KernelHop& hop : hops) total += hop.weight;
  uint64_t so_far = 0;
  for (const KernelHop& hop : hops) {
    NextHop& next = so_far == 0 ? made->route.first : made->route.others.emplace_back();
    next = compile(hop, path.mtu, ipv6);
    so_far += hop.weight;
    next.last_hash = static_cast<uint32_t>((so_far << 32) / total - 1);
    if (hop.gateway)
      next.gateway = made->gateways.emplace_back(neighbours_.hold({hop.link, *hop.gateway})).get();
  }
  return made;
}

}  // namespace weir::route
