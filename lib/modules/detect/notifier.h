#pragma once

#include <sys/types.h>

#include <chrono>
#include <deque>
#include <functional>
#include <string>
#include <vector>

namespace weir::detect {

// Runs `notify` programs, again if they fail, and waits for none until the end. Belongs to one thread.
class Notifier {
 public:
  using Clock = std::chrono::steady_clock;

  struct Job {
    uint64_t attack = 0;  // the jobs of one attack run one after the other
    std::vector<std::string> command;
    std::string input;
    bool may_be_replaced = false;  // by the attack's next job, if it is still waiting then
  };

  static constexpr size_t kMostRunning = 4;
  static constexpr size_t kMostWaiting = 256;
  static constexpr unsigned kMostRuns = 4;  // of one job

  // `complain` gets a line for each run that fails. Each pause before another is five times the last.
  explicit Notifier(std::function<void(std::string_view)> complain,
                    Clock::duration patience = std::chrono::seconds(10),
                    Clock::duration first_pause = std::chrono::seconds(2))
      : complain_(std::move(complain)), patience_(patience), first_pause_(first_pause) {}
  ~Notifier();  // kills those that still run
  Notifier(const Notifier&) = delete;
  Notifier& operator=(const Notifier&) = delete;

  void add(Job job);

  // Collects, kills and starts programs. Call it again soon while it returns true.
  bool work();
  // Works until each has had one more run, or that time is up.
  void finish(Clock::duration longest);

  uint64_t failures() const { return failures_; }

 private:
  struct Task {
    Job job;
    unsigned runs = 0;
    Clock::time_point due{};
  };
  struct Running {
    Task task;
    pid_t pid;
    Clock::time_point deadline;
    bool killed = false;
  };

  bool has_ended(Running& child);
  std::deque<Task>::iterator find_next();
  void start(Task task);
  void retry(Task task, std::string_view failure);
  void fail(const Job& job, std::string_view what);

  const std::function<void(std::string_view)> complain_;
  const Clock::duration patience_;
  const Clock::duration first_pause_;
  std::deque<Task> waiting_;
  std::vector<Running> running_;
  bool finishing_ = false;
  uint64_t failures_ = 0;
};

}  // namespace weir::detect
