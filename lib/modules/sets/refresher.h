#pragma once

#include <future>
#include <list>

#include "weir/control/daemon_part.h"
#include "weir/modules/sets/set_store.h"

namespace weir::control {

// Keeps the sets that have a `url` fresh. Each download has a thread, which also reads the list, so the
// server's thread is left with the guards and the commit. Server thread only.
class Refresher {
 public:
  Refresher(SetStore& store, DaemonContext& daemon) : store_(store), daemon_(daemon) {}
  ~Refresher();  // waits for the downloads to give up
  Refresher(const Refresher&) = delete;
  Refresher& operator=(const Refresher&) = delete;

  // Starts what is due, and takes in what has ended. Returns when to call it again.
  std::optional<Deadline> keep_house(Deadline now);

  // Hears that the server has confirmed the list in force. It must not throw.
  std::function<void(const LiveSet&)> on_confirmed;

 private:
  struct Fetched {
    std::shared_ptr<const AddressList> list;  // Job::held if that is still current
    std::optional<Validators> validators;     // none if they stay
  };
  struct Job {
    std::shared_ptr<Feed> feed;
    bool forced = false;
    std::stop_source stop;
    std::future<Fetched> result;
  };

  static Fetched fetch(const DeclaredSet& set, const std::string& source,
                       const std::shared_ptr<const AddressList>& held, const Validators& validators,
                       const std::stop_token& stop);
  const LiveSet* set_of(const Feed& feed) const;
  void start(const LiveSet& set);
  void finish(const LiveSet& set, Job& job, Deadline now);
  void take(const LiveSet& set, Fetched fetched, bool forced);

  SetStore& store_;
  DaemonContext& daemon_;
  std::list<Job> jobs_;
};

}  // namespace weir::control
