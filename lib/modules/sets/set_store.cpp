#include "weir/modules/sets/set_store.h"
#include "weir/control/daemon_part.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/list_reader.h"

namespace weir::control {
namespace {

bool is_declared_alike(const DeclaredSet& left, const DeclaredSet& right) {
  return left.file == right.file && left.written_out == right.written_out && left.feed == right.feed &&
         left.options == right.options;
}

// The lines of a list in the rule file move whenever the file is edited, and that is no change to the list.
bool has_same_list(const DeclaredSet& left, const DeclaredSet& right) {
  if (left.written_out && right.written_out) return left.list->set->contents() == right.list->set->contents();
  return left.list->has_same_lines(*right.list);
}

// A set that gets another `url` keeps its list until the first download, so that there is no gap.
void follow_url(LiveSet& set, const LiveSet* live) {
  if (set.declared.feed.url.empty()) {
    if (std::exchange(set.by_feed, false)) set.loaded.reset();
    set.feed.reset();
    return;
  }
  if (set.feed && set.feed->fingerprint == Feed::fingerprint_of(set.declared)) return;
  set.feed = std::make_shared<Feed>(set.declared);
  if (live == nullptr || live->list().accepted() == 0) return;
  set.loaded = live->loaded ? live->loaded : live->declared.list;
  set.by_feed = true;
}

void require_no_objection(const LiveSet& live, const DeclaredSet& next, const Config& config) {
  if (next.file.empty() || next.options.force || config.extras.get<WasInForce>().holds) return;
  const std::string objection = live.objection_to(*next.list);
  if (objection.empty()) return;
  throw InputError(
      fmt::format("{}; nothing was changed. If that is meant, load it first with `weirctl set load "
                  "--force`",
                  objection),
      next.position)
      .in_file(config.file.native());
}

}  // namespace

std::string LiveSet::objection_to(const AddressList& next, bool may_shrink) const {
  std::string objection = weir::objection_to(next, may_shrink ? 0 : list().accepted());
  for (const bool ipv6 : {false, true}) {
    if (objection.empty() && edits->fills_family(*next.set, {}, ipv6) &&
        !edits->fills_family(*list().set, {}, ipv6)) {
      objection = fmt::format("{}: with what was added at run time, the set would hold every IPv{} address",
                              next.place(0), ipv6 ? 6 : 4);
    }
  }
  return objection;
}

const LiveSet* SetStore::look_up(std::string_view name) const {
  const auto found =
      std::find_if(sets_.begin(), sets_.end(), [&](const LiveSet& set) { return set.declared.name == name; });
  return found == sets_.end() ? nullptr : &*found;
}

const LiveSet& SetStore::find(std::string_view name) const {
  if (const LiveSet* set = look_up(name)) return *set;
  throw InputError(sets::unknown_set(name, policy_.sets()));
}

SetPlan SetStore::plan(const Config& next, bool drop_orphans) const {
  std::vector<LiveSet> wanted;
  for (const DeclaredSet& declared : declared_sets(next)) {
    const LiveSet* const live = look_up(declared.name);
    LiveSet& set = wanted.emplace_back(live != nullptr ? *live : LiveSet());
    set.declared = declared;
    if (live != nullptr && !has_same_list(live->declared, declared)) {
      require_no_objection(*live, declared, next);
      set.loaded.reset();
    } else if (live != nullptr && !declared.written_out) {
      set.declared.list = live->declared.list;
    }
    follow_url(set, live);
  }
  SetPlan made = complete(std::move(wanted));
  for (const LiveSet& live : sets_) {
    if (drop_orphans || !live.has_runtime_changes() || made.catalog.contains(live.declared.name)) continue;
    throw InputError(fmt::format(
        "{}: the file takes away the set {}, whose run-time changes would be lost; nothing was changed. Keep "
        "the set, or use `weirctl apply --drop-orphans`",
        next.file.native(), quote_for_message(live.declared.name)));
  }
  return made;
}

SetPlan SetStore::plan_return(std::vector<LiveSet> earlier) const {
  for (LiveSet& set : earlier) {
    const LiveSet* const live = look_up(set.declared.name);
    if (live == nullptr || (live->loads == set.loads && (!set.feed || live->feed != set.feed))) continue;
    set.by_feed = live->by_feed && set.feed;
    set.loads = live->loads;
    set.loaded = live->loaded ? live->loaded : live->declared.list;
  }
  return complete(std::move(earlier));
}

SetPlan SetStore::complete(std::vector<LiveSet> next) const {
  SetPlan made{.sets = std::move(next)};
  made.changes = made.sets.size() != sets_.size();
  for (const LiveSet& set : made.sets) {
    const std::string& name = set.declared.name;
    const LiveSet* const live = look_up(name);
    const bool same = live != nullptr && live->loaded == set.loaded &&
                      (set.loaded || live->declared.list == set.declared.list ||
                       has_same_list(live->declared, set.declared));
    made.catalog.emplace(name, same ? policy_.sets().at(name) : set.edits->over(set.list().set));
    made.changes = made.changes || !same || !is_declared_alike(live->declared, set.declared);
  }
  return made;
}

void SetStore::commit(const std::string& name, std::shared_ptr<const sets::AddressSet> addresses) {
  sets::Catalog catalog = policy_.sets();
  catalog.at(name) = std::move(addresses);
  // Only changes to rules are refused by index, and there are none.
  (void)policy_.commit({.sets = &catalog});
}

void SetStore::load(std::string_view name, AddressList list) {
  LiveSet& set = sets_[&find(name) - sets_.data()];
  auto shared = std::make_shared<const AddressList>(std::move(list));
  commit(set.declared.name, set.edits->over(shared->set));
  ++set.loads;
  set.loaded.reset();
  set.by_feed = false;
  (shared->source == set.declared.file.native() ? set.declared.list : set.loaded) = std::move(shared);
  if (on_load) on_load(set);
}

void SetStore::load_download(std::string_view name, std::shared_ptr<const AddressList> list) {
  LiveSet& set = sets_[&find(name) - sets_.data()];
  commit(set.declared.name, set.edits->over(list->set));
  set.loaded = std::move(list);
  set.by_feed = true;
}

void SetStore::restore(std::string_view name, std::span<const SetEdits::Entry> edits,
                       std::shared_ptr<const AddressList> list, bool by_feed) {
  LiveSet& set = sets_[&find(name) - sets_.data()];
  SetEdits::Session session(*set.edits);
  for (const auto& [key, edit] : edits)
    session.put(sets::Addresses::of({&key.prefix, 1}), key.in, edit.expires);
  commit(set.declared.name, set.edits->over(list ? list->set : set.list().set));
  session.keep();
  if (!list) return;
  set.loaded = std::move(list);
  set.by_feed = by_feed;
}

void SetStore::commit_edits(const LiveSet& set, SetEdits::Session& session, sets::AddressView region) {
  const sets::AddressSet& now = *policy_.sets().at(set.declared.name);
  const sets::Addresses wanted = set.edits->over(*set.list().set, region);
  if (wanted != now.within(region))
    commit(set.declared.name, std::make_shared<sets::AddressSet>(now.with(region, wanted)));
  if (on_edit) on_edit(set, session);
  session.keep();
}

void SetStore::add(std::string_view name, sets::AddressView addresses, Deadline expires, bool replace) {
  const LiveSet& set = find(name);
  SetEdits::Session session(*set.edits);
  // What lies under an edit that never ends cannot show again.
  if (expires == Deadline()) session.forget(addresses);
  if (expires != Deadline() && replace) session.cut(addresses, true);
  session.put(addresses, true, expires);
  commit_edits(set, session, addresses);
}

void SetStore::remove(std::string_view name, sets::AddressView addresses, Deadline expires, bool replace) {
  const LiveSet& set = find(name);
  SetEdits::Session session(*set.edits);
  if (expires != Deadline()) {
    if (replace) session.cut(addresses, false);
    session.put(addresses, false, expires);
  } else {
    // Lifting a ban leaves nothing behind, unless the list or a wider ban would still hold the addresses.
    session.forget(addresses);
    std::vector<sets::AnyRange> wider;
    for (const auto& [key, edit] : set.edits->overlapping(addresses)) {
      if (key.in) wider.push_back(key.prefix);
    }
    const sets::Addresses held = sets::unite(set.list().set->within(addresses),
                                             sets::intersect(sets::Addresses::of(wider), addresses));
    std::vector<sets::AnyRange> kept_out;
    addresses.for_each([&](const sets::AnyRange& range) {
      if (!sets::intersect(held, sets::Addresses::of({&range, 1})).view().empty()) kept_out.push_back(range);
    });
    session.put(sets::Addresses::of(kept_out), false, expires);
  }
  commit_edits(set, session, addresses);
}

size_t SetStore::reset(std::string_view name, sets::AddressView addresses, bool exact) {
  const LiveSet& set = find(name);
  SetEdits::Session session(*set.edits);
  const size_t forgotten = session.forget(addresses, exact);
  commit_edits(set, session, addresses);
  return forgotten;
}

std::optional<Deadline> SetStore::next_expiry() const {
  std::optional<Deadline> soonest;
  for (const LiveSet& set : sets_) {
    const std::optional<Deadline> time = set.edits->next_expiry();
    if (time && (!soonest || *time < *soonest)) soonest = time;
  }
  return soonest;
}

void SetStore::expire(Deadline now) {
  for (const LiveSet& set : sets_) {
    if (set.edits->next_expiry().value_or(Deadline::max()) > now) continue;
    SetEdits::Session session(*set.edits);
    const sets::Addresses expired = session.forget_expired(now);
    commit_edits(set, session, expired);
  }
}

}  // namespace weir::control
