#pragma once

#include <unordered_map>
#include <unordered_set>

#include "weir/modules/flowspec/receiver/ranking.h"
#include "weir/modules/flowspec/receiver/session.h"
#include "weir/modules/flowspec/receiver/translation.h"
#include "weir/modules/flowspec/records.h"

namespace weir::flowspec {

using Log = std::function<void(const std::string&)>;

inline constexpr size_t kUsualMostRoutes = 250'000;
inline constexpr size_t kHighestMostRoutes = 2'000'000;  // priorities must leave gaps

// The peer's routes: which of them are in force, in what order, and which have changed since the daemon last
// heard. Belongs to one thread.
class RouteTable {
 public:
  struct Settings {
    TranslationSettings translation;
    size_t most_routes = kUsualMostRoutes;
  };

  struct Entry : RouteRecord {
    ByteView key;
    std::string name;
    std::vector<Bytes> matches;  // one for each rule; they depend on the NLRI alone
    Time stale_until;            // the clock's epoch unless its session has ended
    bool changed = false;
    bool refused = false;  // by the daemon

    bool is_in_force() const { return state <= RouteState::Stale; }
    size_t weight() const;  // how many routes it counts as
  };

  RouteTable(Settings settings, Log log);

  // Returns whether the route was stale.
  bool announce(const Route& route);
  void withdraw(const Nlri& nlri);

  // All routes end then, unless they are announced again or were to end earlier.
  void make_stale(Time until);
  void sweep(Time now);  // with Time::max(), all that is stale goes

  // Compares with what the daemon has, and takes every route for changed. The first time, what is there
  // becomes stale, until `until` at the latest. Later it is removed, unless the table has it.
  void reconcile(const StageContent& content, Time now, Time until);

  // Takes the next slice of routes for changed, so that their rules get a new time to live. False at the end.
  bool renew_slice();

  // What the daemon has yet to hear. The lists last until the next call that is not const.
  struct Changes {
    const std::vector<Entry*>& routes;
    const std::vector<std::string>& stray_rules;  // to remove first
    bool empty() const { return routes.empty() && stray_rules.empty(); }
  };
  Changes changes();
  void refuse(Entry& entry, const std::string& reason);
  void forget_changes();

  // True once, when there is room again for routes that could not even be remembered.
  bool wants_routes_again();

  const Settings& settings() const { return settings_; }
  size_t rule_count() const { return rule_count_ + leftovers_.size(); }
  uint64_t times_left_out() const { return times_left_out_; }

 private:
  Entry* enter(const Route& route);
  void judge(Entry& entry);
  void put_in_force(Entry& entry);
  void take_out(Entry& entry);
  void leave_out(Entry& entry, std::string reason);
  void log_left_out(const Route& route, const std::string& reason);
  void remove(Entry& entry);
  void touch(Entry& entry);

  const Settings settings_;
  const Log log_;
  std::map<Bytes, Entry, std::less<>> entries_;  // by order_key
  std::unordered_set<std::string_view> names_;
  std::set<ByteView> waiting_;  // for room
  Ranking priorities_;
  Ranking places_;

  // The priorities of rules from before this process whose routes nobody remembers.
  std::unordered_map<std::string, uint32_t> leftovers_;
  Time leftovers_until_;
  bool has_reconciled_ = false;

  std::vector<Entry*> changed_;
  std::vector<std::string> stray_rules_;
  std::optional<Time> next_sweep_;
  Bytes renew_from_;
  size_t weight_ = 0;
  size_t weight_in_force_ = 0;
  size_t rule_count_ = 0;
  uint64_t times_left_out_ = 0;
  bool has_forgotten_ = false;
};

}  // namespace weir::flowspec
