#pragma once

#include <chrono>
#include <map>

#include "weir/modules/route/table/tables.h"
#include "weir/netdev/routing.h"

namespace weir::route {

using Clock = std::chrono::steady_clock;

// As it lies in a frame.
inline uint64_t mac_word(const MacAddress& mac) {
  uint64_t word = 0;
  std::memcpy(&word, mac.data(), mac.size());
  return word;
}

// The copy of the kernel's neighbours. It has the gateways too, and for a while those that the kernel has
// forgotten, so that a scan of their subnet cannot keep them from being asked for again. For the editor.
class Neighbours {
 public:
  explicit Neighbours(Tables& tables) : tables_(tables) {}

  void apply(const KernelNeighbour& news);
  void replace_all(const std::vector<KernelNeighbour>& all);

  // From when the kernel gives up on it until it answers again.
  bool has_failed(const OnLink& place) const { return entries_.contains(place) && entries_.at(place).failed; }
  // Whether that has changed for any since the last call.
  bool take_change_of_failures() { return std::exchange(failures_changed_, false); }

  // It stays for as long as the pointer does.
  std::shared_ptr<const Neighbour> hold(const OnLink& place);

  // Those used since the last call that the kernel should confirm or resolve. Forgets those long gone.
  std::vector<OnLink> take_due(Clock::time_point now);

 private:
  struct Entry {
    std::shared_ptr<Neighbour> shown;
    uint16_t state = 0;
    bool failed = false;
    Clock::time_point last_known = Clock::now();
  };

  Entry& entry_for(const OnLink& place);

  Tables& tables_;
  std::map<OnLink, Entry> entries_;
  bool failures_changed_ = false;
};

}  // namespace weir::route
