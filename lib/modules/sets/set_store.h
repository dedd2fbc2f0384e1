#pragma once

#include "weir/modules/sets/declared_sets.h"
#include "weir/modules/sets/feed.h"
#include "weir/modules/sets/lists/address_list.h"
#include "weir/modules/sets/set_edits.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// One set, as the daemon knows it. Copies share the edits and the feed.
struct LiveSet {
  DeclaredSet declared;                       // with the list as its file was last read
  std::shared_ptr<const AddressList> loaded;  // from elsewhere, in that list's place; may be null
  uint64_t loads = 0;                         // by `weirctl set load`
  std::shared_ptr<SetEdits> edits = std::make_shared<SetEdits>();
  std::shared_ptr<Feed> feed;  // null without a `url`
  bool by_feed = false;        // no user gave `loaded`: it is a download, or stands in until the first

  const AddressList& list() const { return loaded ? *loaded : *declared.list; }
  bool has_runtime_changes() const { return (loaded && !by_feed) || edits->size() != 0; }
  bool has_list_of_feed() const { return feed && loaded && feed->list.lock() == loaded; }
  // Why `next` should not take the place of the list in force unless forced. Empty if nothing speaks against
  // it.
  std::string objection_to(const AddressList& next, bool may_shrink = false) const;
};

// What a reload does to the sets.
struct SetPlan {
  std::vector<LiveSet> sets;
  sets::Catalog catalog;
  bool changes = false;
};

// Keeps the policy's sets in line with their lists and edits. Whatever throws has changed nothing. Server
// thread only.
class SetStore {
 public:
  explicit SetStore(Policy& policy) : policy_(policy) {}

  const std::vector<LiveSet>& all() const { return sets_; }
  // Throws InputError if there is no such set.
  const LiveSet& find(std::string_view name) const;

  // For a rule file. Throws InputError if a set objects to its new list, or run-time changes would be lost.
  SetPlan plan(const Config& next, bool drop_orphans) const;
  // Back to an earlier all(), but for the lists that were loaded since.
  SetPlan plan_return(std::vector<LiveSet> earlier) const;
  // Once the plan's catalog has been committed.
  void adopt(SetPlan& plan) noexcept { sets_.swap(plan.sets); }

  void load(std::string_view name, AddressList list);
  // The caller tells on_load, once it has brought the feed up to date.
  void load_download(std::string_view name, std::shared_ptr<const AddressList> list);

  // `expires` is the clock's epoch for never. Where the same was done before, the later end holds, unless
  // `replace` is given.
  void add(std::string_view name, sets::AddressView addresses, Deadline expires, bool replace = false);
  void remove(std::string_view name, sets::AddressView addresses, Deadline expires, bool replace = false);
  // Forgets the edits inside `addresses`, and tells how many there were.
  size_t reset(std::string_view name, sets::AddressView addresses, bool exact = false);

  // Brings back saved edits, the lowest rank first, and a loaded list unless that is null.
  void restore(std::string_view name, std::span<const SetEdits::Entry> edits,
               std::shared_ptr<const AddressList> list, bool by_feed);

  std::optional<Deadline> next_expiry() const;
  // Ends a slice of the edits that are due.
  void expire(Deadline now);

  // These hear of each load and each edit once it is in force, and must not throw.
  std::function<void(const LiveSet&)> on_load;
  std::function<void(const LiveSet&, const SetEdits::Session&)> on_edit;

 private:
  const LiveSet* look_up(std::string_view name) const;
  SetPlan complete(std::vector<LiveSet> next) const;
  void commit(const std::string& name, std::shared_ptr<const sets::AddressSet> addresses);
  void commit_edits(const LiveSet& set, SetEdits::Session& session, sets::AddressView region);

  Policy& policy_;
  std::vector<LiveSet> sets_;  // in the rule file's order
};

}  // namespace weir::control
