#include "weir/modules/route/kernel/neighbours.h"

#include <linux/neighbour.h>

#include <set>

namespace weir::route {

Neighbours::Entry& Neighbours::entry_for(const OnLink& place) {
  if (const auto found = entries_.find(place); found != entries_.end()) return found->second;
  Entry& entry = entries_.emplace(place, Entry{std::make_shared<Neighbour>(place)}).first->second;
  tables_.neighbours.link(*entry.shown);
  return entry;
}

void Neighbours::apply(const KernelNeighbour& news) {
  const OnLink place{news.link, news.address};
  if (!news.mac && !entries_.contains(place)) return;
  Entry& entry = entry_for(place);
  const uint64_t mac = news.mac ? mac_word(*news.mac) : 0;
  const uint64_t before = entry.shown->mac.exchange(mac);
  tables_.figures.neighbours += int{mac != 0} - int{before != 0};
  if (before != 0) entry.last_known = Clock::now();
  entry.state = news.state;
  const bool failed = mac == 0 && (entry.failed || news.state == NUD_FAILED);
  failures_changed_ |= std::exchange(entry.failed, failed) != failed;
}

void Neighbours::replace_all(const std::vector<KernelNeighbour>& all) {
  std::set<OnLink> listed;
  for (const KernelNeighbour& neighbour : all) {
    apply(neighbour);
    listed.insert({neighbour.link, neighbour.address});
  }
  for (const auto& [place, entry] : entries_) {
    if (!listed.contains(place)) apply({place.link, place.address});
  }
}

std::shared_ptr<const Neighbour> Neighbours::hold(const OnLink& place) { return entry_for(place).shown; }

std::vector<OnLink> Neighbours::take_due(Clock::time_point now) {
  constexpr size_t kMostRemembered = 65536;
  const std::chrono::minutes memory(entries_.size() > kMostRemembered ? 0 : 30);
  std::vector<OnLink> due;
  for (auto at = entries_.begin(); at != entries_.end();) {
    const Entry& entry = at->second;
    const bool used = entry.shown->used && entry.shown->used.exchange(false);
    if (used && (entry.state & ~(NUD_STALE | NUD_FAILED)) == 0) due.push_back(at->first);
    if (entry.shown->mac != 0 || entry.shown.use_count() > 1 || now < entry.last_known + memory) {
      ++at;
      continue;
    }
    const std::shared_ptr<Neighbour> gone = entry.shown;
    at = entries_.erase(at);
    tables_.neighbours.unlink(*gone);
    tables_.reclaimer.retire_object(gone);
  }
  return due;
}

}  // namespace weir::route
