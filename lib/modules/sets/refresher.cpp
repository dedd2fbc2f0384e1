#include "weir/modules/sets/refresher.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/list_reader.h"

namespace weir::control {
namespace {

// Each may hold its `max_size` in memory several times over.
constexpr size_t kMostDownloads = 8;
constexpr std::chrono::milliseconds kDownloadPoll{20};

}  // namespace

Refresher::~Refresher() {
  for (Job& job : jobs_) job.stop.request_stop();
}

// It reads nothing that changes, so another thread may call it.
Refresher::Fetched Refresher::fetch(const DeclaredSet& set, const std::string& source,
                                    const std::shared_ptr<const AddressList>& held,
                                    const Validators& validators, const std::stop_token& stop) {
  Download got;
  try {
    got = download(set.feed, held ? validators : Validators(), stop);
  } catch (const std::runtime_error& error) {
    throw Error(fmt::format("{}: {}", source, error.what()));
  }
  if (!got.body) return {held};
  auto list = std::make_shared<const AddressList>(read_list(*got.body, source, set.name, set.options));
  return {held && list->has_same_lines(*held) ? held : list, std::move(got.validators)};
}

// Null if a reload has taken the feed away.
const LiveSet* Refresher::set_of(const Feed& feed) const {
  const auto found =
      std::ranges::find(store_.all(), &feed, [](const LiveSet& set) { return set.feed.get(); });
  return found != store_.all().end() ? &*found : nullptr;
}

std::optional<Deadline> Refresher::keep_house(Deadline now) {
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    const LiveSet* const set = set_of(*job->feed);
    if (set == nullptr) job->stop.request_stop();
    if (job->result.wait_for(std::chrono::seconds(0)) != std::future_status::ready ||
        daemon_.policy.congested()) {
      ++job;
      continue;
    }
    Job ended = std::move(*job);
    job = jobs_.erase(job);
    ended.feed->running = false;
    // A roll-back may have brought the feed back since its download was stopped.
    if (set != nullptr && !ended.stop.stop_requested()) finish(*set, ended, now);
  }

  while (jobs_.size() < kMostDownloads) {
    const LiveSet* next = nullptr;
    Deadline due = Deadline::max();
    for (const LiveSet& set : store_.all()) {
      if (!set.feed || set.feed->running || set.feed->due(set.declared.feed) >= due) continue;
      next = &set;
      due = set.feed->due(set.declared.feed);
    }
    if (next == nullptr) break;
    if (due > now) return jobs_.empty() ? due : std::min(due, now + kDownloadPoll);
    start(*next);
  }
  return jobs_.empty() ? std::nullopt : std::optional(now + kDownloadPoll);
}

void Refresher::start(const LiveSet& set) {
  Feed& feed = *set.feed;
  std::list<Job> made(1);
  Job& job = made.front();
  job.feed = set.feed;
  job.result =
      std::async(std::launch::async, fetch, set.declared, feed.shown_url,
                 set.has_list_of_feed() ? set.loaded : nullptr, feed.validators, job.stop.get_token());
  job.forced = std::exchange(feed.forced, false);
  feed.asked_for = false;
  feed.running = true;
  jobs_.splice(jobs_.end(), made);
}

void Refresher::finish(const LiveSet& set, Job& job, Deadline now) {
  Feed& feed = *job.feed;
  feed.tried_at = now;
  try {
    take(set, job.result.get(), job.forced);
  } catch (const std::exception& error) {
    ++feed.failures;
    ++feed.failures_in_row;
    feed.error = on_one_line(error.what());
    if (feed.failures_in_row == 1) {
      daemon_.log.notice(fmt::format("the set {} keeps its list, since its download failed: {}",
                                     quote_for_message(set.declared.name), feed.error));
    }
    return;
  }
  feed.error.clear();
  if (std::exchange(feed.failures_in_row, 0) != 0)
    daemon_.log.notice(fmt::format("the set {} downloads again", quote_for_message(set.declared.name)));
}

void Refresher::take(const LiveSet& set, Fetched fetched, bool forced) {
  Feed& feed = *set.feed;
  const std::shared_ptr<const AddressList>& list = fetched.list;
  const bool is_new = list != set.loaded;
  const size_t before = set.list().accepted();
  if (is_new) {
    // A feed that is new to the set was chosen on purpose, and may be far shorter than the list before it.
    const std::string objection = set.objection_to(*list, !feed.confirmed_at);
    if (!objection.empty() && !forced && !set.declared.options.force)
      throw Error(objection + "; to take it all the same, use `weirctl set load --force`");
    store_.load_download(set.declared.name, list);
  }
  feed.list = list;
  feed.confirmed_at = state::wall_time();
  if (fetched.validators) feed.validators = std::move(*fetched.validators);
  if (!is_new) return on_confirmed(set);

  store_.on_load(set);
  daemon_.log.changed(daemon_.policy.version(), [&] {
    return fmt::format("set {} downloaded from {}: {} accepted, {} duplicate, {} rejected; it had {}",
                       yaml_scalar(set.declared.name), feed.shown_url, list->accepted(), list->duplicates,
                       list->rejected, before);
  });
  for (const std::string& note : list->notes) daemon_.log.notice(note);
  for (const std::string& overlap :
       host_overlaps(daemon_.settings().host, set.declared.name, *list->set, list.get()))
    daemon_.log.notice(overlap);
}

}  // namespace weir::control
