#pragma once

#include "weir/modules/route/kernel/neighbours.h"
#include "weir/modules/route/kernel/topology.h"

namespace weir::route {

// Numbers what routes do, and publishes each as a Route. A million prefixes share a few of them, so a change
// of an interface or a nexthop object touches no prefix. For the editor.
class Paths {
 public:
  Paths(Tables& tables, Neighbours& neighbours, const Topology& topology)
      : tables_(tables), neighbours_(neighbours), topology_(topology) {}

  // Each counts one user more or less. A number is above 0.
  uint32_t acquire(const KernelPath& path, bool ipv6);
  void release(uint32_t number);

  const KernelPath& operator[](uint32_t number) const { return entries_[number].place->first.second; }

  // After the topology has changed.
  void publish_all();

  // Whether the kernel may remove or revive routes without a word when this link goes down or up.
  bool depend_on(unsigned link) const;
  // A link's first address revives them just as quietly.
  bool have_dead_hops() const;

 private:
  using Numbers = std::map<std::pair<bool, KernelPath>, uint32_t>;
  struct Published {
    Route route;
    std::vector<std::shared_ptr<const Neighbour>> gateways;
  };
  struct Entry {
    Numbers::iterator place;
    size_t users = 0;
    std::shared_ptr<const Published> published;
  };

  std::shared_ptr<const Published> compile(const KernelPath& path, bool ipv6);
  std::vector<KernelHop> live_hops(const KernelPath& path) const;
  NextHop compile(const KernelHop& hop, uint32_t mtu, bool ipv6) const;

  Tables& tables_;
  Neighbours& neighbours_;
  const Topology& topology_;
  Numbers numbers_;
  std::vector<Entry> entries_{1};
  std::vector<uint32_t> spare_;
};

}  // namespace weir::route
