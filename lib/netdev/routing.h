// What the kernel says of its routes, rules, addresses and neighbours in this network namespace. Reading
// needs no privilege. The functions throw Error if the kernel refuses.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "weir/base/unique_fd.h"
#include "weir/netdev/link.h"
#include "weir/packet/ip_address.h"

namespace weir {

struct KernelHop {
  unsigned link = 0;
  std::optional<IpAddress> gateway;  // of either family
  uint32_t weight = 1;
  bool encapsulates = false;
  bool dead = false;
  auto operator<=>(const KernelHop&) const = default;
};

// What a route does. Many routes do the same.
struct KernelPath {
  uint8_t type = 0;          // one of RTN_*
  bool conditional = false;  // it holds only for some sources or TOS values
  uint32_t mtu = 0;
  uint32_t nexthop = 0;  // the id of a nexthop object, in place of `hops`
  std::vector<KernelHop> hops;
  auto operator<=>(const KernelPath&) const = default;
};

struct KernelRoute {
  // Where it goes among the routes of its prefix and metric.
  enum class Change : uint8_t { Append, Prepend, Replace, Delete };

  Change change = Change::Append;
  uint32_t table = 0;
  IpPrefix prefix;
  uint32_t metric = 0;
  int8_t preference = 0;  // of a router's advertisement: -1, 0 or 1
  uint32_t variant = 0;   // tells apart routes that differ only in what is not read here
  KernelPath path;
};

struct KernelNexthop {
  bool blackhole = false;
  KernelHop hop;
  std::vector<std::pair<uint32_t, uint32_t>> group;  // ids and weights, in place of `hop`
  bool operator==(const KernelNexthop&) const = default;
};

struct KernelAddress {
  unsigned link = 0;
  IpAddress address;
  IpPrefix subnet;
  uint8_t scope = 0;       // one of RT_SCOPE_*
  bool preferred = true;   // it is not secondary, temporary or deprecated
  bool tentative = false;  // it may yet turn out to be another host's, or has
  bool operator==(const KernelAddress&) const = default;
};

// A line of `ip rule`.
struct KernelRule {
  struct Ports {
    uint16_t first = 0;  // both zero for any
    uint16_t last = 0;
    bool operator==(const Ports&) const = default;
  };

  uint32_t priority = 0;
  uint8_t action = 0;   // one of FR_ACT_*
  uint32_t target = 0;  // the table, or the priority to go to
  bool inverted = false;
  IpPrefix from;  // which has the rule's family, as has `to`
  IpPrefix to;
  std::string in_link;
  uint8_t protocol = 0;
  Ports source_ports;
  Ports destination_ports;
  int longest_suppressed = -1;
  bool asks_for_more = false;  // for a mark, a user, a VRF or the like, which a packet off the wire lacks
  bool unreadable = false;     // it has a condition beside these
  bool operator==(const KernelRule&) const = default;
};

struct KernelNeighbour {
  unsigned link = 0;
  IpAddress address;
  uint16_t state = 0;             // NUD_*; NUD_NONE once it is deleted
  std::optional<MacAddress> mac;  // if the kernel would send to it
};

// The small tables, which are read whole whenever one changes.
struct KernelSetup {
  std::vector<Link> links;               // by rising index
  std::vector<KernelAddress> addresses;  // each link's in the kernel's order
  std::vector<KernelRule> rules;         // each family's in order
  std::map<uint32_t, KernelNexthop> nexthops;

  const Link* find_link(unsigned index) const;
};

KernelSetup read_kernel_setup();

// False if they changed meanwhile in such a way that some may have been left out.
bool read_routes(const std::function<void(const KernelRoute&)>& visit);
std::vector<KernelNeighbour> read_neighbours();

// Has the kernel resolve or confirm the address, as it would for a packet of its own. That would make a
// permanent entry an ordinary one. Needs CAP_NET_ADMIN; false if the kernel refuses.
bool solicit_neighbour(unsigned link, const IpAddress& address);

// Changes, in the order in which the kernel made them.
struct RoutingNews {
  std::vector<KernelRoute> routes;
  std::vector<KernelNeighbour> neighbours;
  bool setup_changed = false;
  // The kernel removes routes without a word when these happen.
  std::vector<unsigned> links_down;
  bool lost_address_or_nexthop = false;
  bool overrun = false;  // some news is lost
  bool is_all = false;   // none is left to take
};

// Hears of changes from its making on. For one thread.
class RoutingEvents {
 public:
  // Neighbours have a socket of their own, so that they do not wait behind a million routes.
  enum class Topic : uint8_t { Routes, Neighbours };
  explicit RoutingEvents(Topic topic);

  int fd() const { return socket_.get(); }
  // Never waits, and takes a few thousand at most.
  RoutingNews take();
  void discard();

 private:
  UniqueFd socket_;
  std::vector<char> buffer_;
};

}  // namespace weir
