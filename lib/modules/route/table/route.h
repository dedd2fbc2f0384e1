// The kernel's routes and set-up, made ready for the packet path. None of these changes once it is
// published, so any reader may use them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weir/modules/route/table/neighbour_table.h"
#include "weir/modules/route/table/prefix_trie.h"

namespace weir::route {

enum class Way : uint8_t {
  Forward,
  Host,    // for this host, or a broadcast on one of its links
  Kernel,  // weir cannot do what the kernel would, such as send by an interface that is no port
  Blackhole,
  NoRoute,
  Unreachable,
  Prohibited,
  Throw  // go on with the next rule
};

struct NextHop {
  Way way = Way::Kernel;
  PortIndex port = 0;
  uint8_t tags_size = 0;
  uint32_t mtu = 0;  // zero for the port's
  unsigned link = 0;
  uint32_t last_hash = UINT32_MAX;     // among several hops, it takes the hashes up to this one
  const Neighbour* gateway = nullptr;  // null if the destination is on the link
  uint64_t source_mac = 0;             // these two as they lie in a frame
  uint64_t tags = 0;
  bool operator==(const NextHop&) const = default;
};

struct Route {
  NextHop first;  // its way is the route's, if it is alone
  std::vector<NextHop> others;
  bool operator==(const Route&) const = default;
};

// An interface by which frames come in from a port: its own, or a VLAN, macvlan or bridge on that.
struct Entrance {
  uint64_t mac = 0;    // as it lies in a frame
  uint32_t vlans = 0;  // the ids, 12 bits each, with the innermost lowest
  unsigned link = 0;
  bool in_vrf = false;
};

struct OwnAddress {
  unsigned link = 0;
  IpAddress address;
  IpPrefix subnet;
};

// A line of `ip rule`.
struct PolicyRule {
  enum class Does : uint8_t { LookUp, GoTo, Decide };

  Does does = Does::LookUp;
  const PrefixTrie* table = nullptr;
  int longest_suppressed = -1;
  size_t next_rule = 0;
  Way way = Way::NoRoute;

  bool for_all = true;  // the rest need not be read
  bool inverted = false;
  IpPrefix from;
  IpPrefix to;
  std::optional<unsigned> in_link;
  uint8_t protocol = 0;
  std::array<uint16_t, 2> first_port{};  // by HeaderEditor::Side; both zero for any
  std::array<uint16_t, 2> last_port{};
};

// What packets that weir has wrapped come in by, as the kernel's own do.
inline constexpr unsigned kLoopback = 1;

struct Host {
  // By port, with the port's own interface first. Empty for a port that the kernel has no interface for.
  std::vector<std::vector<Entrance>> entrances;
  std::vector<unsigned> port_links;   // the index of each port's interface, or 0
  std::vector<OwnAddress> addresses;  // those that reach beyond their link, the preferred ones first
  std::vector<PolicyRule> rules[2];   // for IPv4 and IPv6
  const PrefixTrie* local[2] = {};
  const PrefixTrie* main_ipv4 = nullptr;
  std::vector<std::pair<unsigned, std::string>> link_names;
};

}  // namespace weir::route
