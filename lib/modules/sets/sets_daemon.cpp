#include "weir/modules/sets/sets_daemon.h"
#include <fmt/core.h>
#include "weir/base/text.h"
#include "weir/control/restorer.h"
#include "weir/modules/sets/set_command.h"
#include "weir/modules/sets/set_report.h"
#include "weir/modules/sets/set_text.h"

namespace weir::control {
namespace {

// `held` is null if the edit is forgotten.
void write_live_edit(LiveEntry& entry, const SetEdits::Key& key, const SetEdits::Edit* held) {
  const SetEdits::Edit values = held != nullptr ? *held : SetEdits::Edit();
  state::write_edit(entry,
                    {key.prefix, key.in, key.timed, values.rank, entry.until(values.expires), key.slot});
}

// A copy of what is saved of the feed, for a list that no user gave.
class FeedRecord {
 public:
  explicit FeedRecord(const LiveSet& set) : by_feed_(set.loaded && set.by_feed) {
    if (!set.has_list_of_feed()) return;
    fingerprint_ = set.feed->fingerprint;
    confirmed_at_ = set.feed->confirmed_at.value_or(state::WallTime());
    validators_ = set.feed->validators;
  }

  void write(state::EntryWriter& entry) const {
    if (by_feed_)
      state::write_feed(entry, {fingerprint_, confirmed_at_, validators_.etag, validators_.last_modified});
  }

 private:
  bool by_feed_;
  uint64_t fingerprint_ = 0;
  state::WallTime confirmed_at_{0};
  Validators validators_;
};

// A list may be huge, and never changes, so the journal's thread makes its entry.
void save_list(StateSink& sink, const LiveSet& set, bool aside = false) {
  sink.add_later([aside, name = set.declared.name, loaded = set.loaded, own = set.declared.list,
                  feed = FeedRecord(set)] {
    state::EntryWriter entry;
    if (aside) entry.aside();
    state::write_set_name(entry, name);
    loaded ? state::write_list(entry, *loaded, *own) : state::write_no_list(entry);
    feed.write(entry);
    return entry.take();
  });
}

void save_edits(StateSink& sink, const LiveSet& set, const SetEdits::Session& session) {
  LiveEntry entry;
  state::write_set_name(entry, set.declared.name);
  session.for_each_key([&](const SetEdits::Key& key) {
    const auto held = set.edits->all().find(key);
    write_live_edit(entry, key, held != set.edits->all().end() ? &held->second : nullptr);
  });
  sink.add(entry.take());
}

// An ImageWalk through the edits of every set.
struct EditWalk {
  bool operator()(LiveEntry& entry) {
    if (place == store.all().size()) return false;
    const LiveSet& set = store.all()[place];
    const auto& edits = set.edits->all();
    state::write_set_name(entry, set.declared.name);
    auto next = last_key ? edits.upper_bound(*last_key) : edits.begin();
    for (size_t seen = 0; seen < kImageSlice && next != edits.end(); ++seen, ++next) {
      write_live_edit(entry, next->first, &next->second);
      last_key = next->first;
    }
    if (next != edits.end()) return true;
    last_key.reset();
    return ++place < store.all().size();
  }

  const SetStore& store;
  size_t place = 0;
  std::optional<SetEdits::Key> last_key;
};

class SetReload final : public ReloadStep {
 public:
  SetReload(SetStore& store, SetPlan plan) : store_(store), plan_(std::move(plan)) {}

  const sets::Catalog* sets() const override { return &plan_.catalog; }
  std::string_view changed_section() const override { return plan_.changes ? "sets" : ""; }
  void committed() noexcept override { store_.adopt(plan_); }

 private:
  SetStore& store_;
  SetPlan plan_;
};

class EarlierSets final : public ReloadUndo {
 public:
  EarlierSets(SetStore& store, const Policy& policy) : store_(store), policy_(policy), sets_(store.all()) {}

  std::unique_ptr<ReloadStep> plan_roll_back() const override {
    return std::make_unique<SetReload>(store_, store_.plan_return(sets_));
  }

  void save(StateSink& sink) const override {
    for (const LiveSet& set : sets_) {
      if (policy_.sets().contains(set.declared.name)) continue;
      LiveEntry entry;
      entry.aside();
      state::write_set_name(entry, set.declared.name);
      for (const auto& [key, edit] : set.edits->all()) write_live_edit(entry, key, &edit);
      sink.add(entry.take());
      if (set.loaded) save_list(sink, set, true);
    }
  }

 private:
  SetStore& store_;
  const Policy& policy_;
  const std::vector<LiveSet> sets_;
};

}  // namespace

SetsDaemon::SetsDaemon(DaemonContext& daemon)
    : daemon_(daemon), store_(daemon.policy), refresher_(store_, daemon) {
  refresher_.on_confirmed = [this](const LiveSet& set) {
    daemon_.save([&](StateSink& sink) {
      state::EntryWriter entry;
      state::write_set_name(entry, set.declared.name);
      FeedRecord(set).write(entry);
      sink.add(entry.take());
    });
  };
  store_.on_load = [this](const LiveSet& set) {
    daemon_.save([&](StateSink& sink) { save_list(sink, set); });
  };
  store_.on_edit = [this](const LiveSet& set, const SetEdits::Session& session) {
    daemon_.save([&](StateSink& sink) { save_edits(sink, set, session); });
  };
}

std::vector<CommandSpec> SetsDaemon::commands() { return set_commands(store_, daemon_); }

std::optional<Deadline> SetsDaemon::keep_house(Deadline now) {
  const std::optional<Deadline> expiry = expire_edits(now);
  const std::optional<Deadline> refresh = refresher_.keep_house(now);
  return expiry && refresh ? std::min(expiry, refresh) : expiry ? expiry : refresh;
}

std::optional<Deadline> SetsDaemon::expire_edits(Deadline now) {
  Policy& policy = daemon_.policy;
  const std::optional<Deadline> due = store_.next_expiry();
  if (!due || *due > now || policy.congested()) return due;
  const Version before = policy.version();
  store_.expire(now);
  if (policy.version() != before) daemon_.log.changed(policy.version(), [] { return "set entries expired"; });
  return store_.next_expiry();
}

void SetsDaemon::add_status(Report& status) { add_feeds(status, store_.all()); }
std::string SetsDaemon::status_text() { return feed_lines(store_.all()); }
std::vector<std::string> SetsDaemon::alarms() { return feed_alarms(store_.all()); }

void SetsDaemon::add_overview(Report& overview, OverviewUse /*use*/) { add_sets(overview, store_.all()); }

std::optional<std::string> SetsDaemon::print_in_force() {
  std::string text = store_.all().empty() ? "" : "sets:\n";
  for (const LiveSet& set : store_.all()) {
    text += fmt::format("  {}{}\n", print_set(set.declared),
                        set.has_runtime_changes() ? "  # changed at run time; see `weirctl set list`" : "");
  }
  return text;
}

std::unique_ptr<ReloadStep> SetsDaemon::plan_reload(const Config& next, bool drop_orphans) {
  return std::make_unique<SetReload>(store_, store_.plan(next, drop_orphans));
}

std::unique_ptr<ReloadUndo> SetsDaemon::remember(const Config& /*next*/) {
  return std::make_unique<EarlierSets>(store_, daemon_.policy);
}

ImageWalk SetsDaemon::save_all(StateSink& sink) {
  for (const LiveSet& set : store_.all()) {
    if (set.loaded) save_list(sink, set);
  }
  return EditWalk{store_};
}

void SetsDaemon::restore(const state::SavedChanges& in_force, const state::SavedChanges& aside,
                         Restorer& restorer) {
  for (const state::SavedChanges* changes : {&in_force, &aside}) {
    for (const auto& [name, set] : changes->part<state::SavedSets>().all()) restore_set(name, set, restorer);
  }
}

void SetsDaemon::restore_set(std::string_view name, const state::SavedSet& saved, Restorer& restorer) {
  std::vector<SetEdits::Entry> edits;
  for (const state::SavedEdit& edit : saved.edits) {
    if (edit.time_left.count() < 0) continue;
    edits.push_back(
        {{edit.prefix, edit.in, edit.timed},
         {edit.rank, edit.time_left.count() == 0 ? Deadline() : restorer.now() + edit.time_left}});
  }
  restorer.count_expired(saved.edits.size() - edits.size());

  // A download is no change of the user's, so it goes with its `url` and is never kept aside.
  const state::SavedFeed* const feed = saved.list && saved.list->feed ? &*saved.list->feed : nullptr;
  const bool has_url = std::ranges::any_of(
      store_.all(), [&](const LiveSet& set) { return set.feed && set.declared.name == name; });
  const state::SavedList* const kept = saved.list && (feed == nullptr || has_url) ? &*saved.list : nullptr;
  if (edits.empty() && kept == nullptr) return;

  try {
    const LiveSet& set = store_.find(name);
    std::shared_ptr<const AddressList> list;
    if (kept != nullptr && kept->replaces == state::list_fingerprint(*set.declared.list))
      list = std::make_shared<const AddressList>(state::make_list(*kept));
    store_.restore(name, edits, list, feed != nullptr);
    if (list && feed != nullptr && feed->fingerprint == set.feed->fingerprint) {
      set.feed->validators = {std::string(feed->etag), std::string(feed->last_modified)};
      set.feed->confirmed_at = feed->confirmed_at;
      set.feed->list = list;
    }
    restorer.count(edits.size(), "set change", "restored");
    if (kept != nullptr) list ? restorer.count(1, "loaded list", "restored") : restorer.count_overruled(1);
  } catch (const InputError& error) {
    state::EntryWriter entry(restorer.wall_now());
    entry.aside();
    state::write_set_name(entry, name);
    for (const state::SavedEdit& edit : saved.edits) {
      if (edit.time_left.count() >= 0) state::write_edit(entry, edit);
    }
    const bool keeps_list = kept != nullptr && feed == nullptr;
    if (keeps_list) state::write_list(entry, *kept);
    const size_t count = edits.size() + (keeps_list ? 1 : 0);
    restorer.keep_aside(entry.take(), count,
                        fmt::format("{} to the set {}: {}", count_of(count, "change"),
                                    quote_for_message(name), error.what()));
  }
}

}  // namespace weir::control
