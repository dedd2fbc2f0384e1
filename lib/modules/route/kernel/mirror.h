#pragma once

#include <set>
#include <unordered_map>

#include "weir/modules/route/kernel/paths.h"

namespace weir::route {

// Edits the tables after what the kernel says, and asks it nothing. It owns much of what they point to, so it
// must outlast their readers. For one thread at a time.
class Mirror {
 public:
  explicit Mirror(Tables& tables)
      : tables_(tables), neighbours_(tables), paths_(tables, neighbours_, topology_) {}

  // It comes before any route. Returns whether the kernel may have changed routes along with it, untold.
  bool set_topology(Topology next);
  const Topology& topology() const { return topology_; }
  bool has_routes_by(unsigned link) const { return paths_.depend_on(link); }

  // Applying changes that are already in force does no harm, unless this returns true: the prefix then has
  // several routes of one metric, whose order depends on what came before.
  bool apply(const KernelRoute& route);

  // Between these two, apply every route that there is. Those that stay are in force all the while.
  void begin_resync() { ++generation_; }
  void end_resync();

  Neighbours& neighbours() { return neighbours_; }
  // After news of neighbours. Among IPv6 routes of one metric, Linux passes over a router that has failed.
  void avoid_failed_routers();

 private:
  struct Candidate {
    uint32_t metric;
    int8_t preference;
    uint32_t variant;
    uint32_t path;
  };
  struct Entry {
    std::vector<Candidate> candidates;  // the best first
    uint32_t generation = 0;
    uint32_t installed = 0;  // the path that the trie has, or 0
  };
  struct PrefixHash {
    size_t operator()(const IpPrefix& prefix) const noexcept {
      return mix_address(prefix.address.words, uint64_t{prefix.length} << 32) >> 16;
    }
  };
  struct Table {
    PrefixTrie& trie;
    std::unordered_map<IpPrefix, Entry, PrefixHash> prefixes;
  };

  Table& table(uint32_t number, bool ipv6);
  void change(std::vector<Candidate>& candidates, const KernelRoute& route, std::vector<uint32_t>& unused);
  uint32_t best_path(const Entry& entry, bool ipv6) const;
  void install(Table& in, const IpPrefix& prefix, Entry& entry);

  Tables& tables_;
  Topology topology_;
  Neighbours neighbours_;
  Paths paths_;
  std::map<std::pair<uint32_t, bool>, Table> by_number_;
  std::set<std::pair<uint32_t, IpPrefix>> with_rival_routers_;  // by table; some may have them no more
  uint32_t generation_ = 0;
};

}  // namespace weir::route
