#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "weir/modules/conntrack/tracker.h"

namespace weir::conntrack {

struct Figures {
  uint64_t size = 0;
  uint64_t budget = 0;
  uint64_t connections = 0;
  uint64_t unconfirmed = 0;  // the part of them that the budget bounds
  uint64_t created = 0;
  uint64_t expired = 0;
  uint64_t evicted = 0;
  uint64_t flushed = 0;
  uint64_t memory_bytes = 0;  // at most
};

// A table with a tracker for each worker. A worker uses only its own tracker, and all else is the writer's.
class Connections {
 public:
  using Filter = std::function<bool(const Connection&)>;

  Connections(const Settings& settings, unsigned workers);

  Tracker& tracker(unsigned worker) noexcept { return *trackers_[worker]; }
  Tracker& trial_tracker() noexcept { return *trackers_.back(); }

  // False while only stages that monitor need the table.
  void set_enforced(bool enforced) noexcept { enforced_.store(enforced, std::memory_order_relaxed); }

  bool fits(const Settings& settings) const {
    return settings.size == table_.size() && settings.budget == table_.budget();
  }
  // Takes over from a table of another size. Throws InputError if its confirmed connections do not fit.
  void succeed(const Connections& before);
  // Takes over what the workers did to that table until they left it.
  void catch_up(const Connections& before) noexcept;

  // Frees a slice of what has expired, so that a call each tick goes round the table in two seconds.
  void maintain() noexcept;
  void replay_reached(Tick time) noexcept {
    clock_.follow_capture(time);
    maintain();
  }
  void expire_all() noexcept { table_.sweep(table_.size(), now(), counters_); }

  Tick now() const noexcept { return clock_.now(); }
  Figures figures() const;
  void for_each(const std::function<void(const Connection&)>& visit) const;
  // Tracking::flush also tells whoever has offloaded them.
  size_t flush(const Filter& filter);

  // For a fast path that takes over a connection's packets, but for those with SYN, FIN or RST. The tuple
  // may be of either direction.
  bool is_established_and_untranslated(const Tuple& tuple) const noexcept;
  // Before the fast path starts, since its windows will then fall behind.
  void hand_over(const Tuple& tuple) noexcept;
  // Starts its time-out afresh. False, with nothing done, if the above no longer holds.
  bool keep_alive(const Tuple& tuple, const Settings& settings) noexcept;

 private:
  bool find_plain(const Tuple& tuple, Table::Hit& hit) const noexcept;

  void take_over(Connection connection, const Mappings& earlier, Tick time) noexcept;

  Mappings mappings_;
  Table table_;
  Clock clock_;
  std::atomic<bool> enforced_ = true;
  std::vector<std::unique_ptr<Tracker>> trackers_;  // the last is for trials
  TableCounters counters_;
  Figures inherited_;  // added to the counts of events, so that they carry on from the table before
  Tick swept_at_ = 0;
  bool may_catch_up_ = false;
};

}  // namespace weir::conntrack
