#pragma once

#include <sys/types.h>

#include <chrono>
#include <deque>
#include <functional>
#include <string>
#include <vector>

namespace weir::detect {

// Runs `notify` programs, and waits for none until the end. Belongs to one thread.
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

  // `complain` gets a line for each job that fails.
  explicit Notifier(std::function<void(std::string_view)> complain,
                    Clock::duration patience = std::chrono::seconds(10))
      : complain_(std::move(complain)), patience_(patience) {}
  ~Notifier();  // kills those that still run
  Notifier(const Notifier&) = delete;
  Notifier& operator=(const Notifier&) = delete;

  void add(Job job);

  // Collects, kills and starts programs. Call it again soon while it returns true.
  bool work();
  // Works until all have run, or that time is up.
  void finish(Clock::duration longest);

  uint64_t failures() const { return failures_; }

 private:
  struct Running {
    pid_t pid;
    uint64_t attack;
    std::string program;
    Clock::time_point deadline;
    bool killed = false;
  };

  bool has_ended(Running& child);
  void start(Job& job);
  void fail(std::string_view program, uint64_t attack, std::string_view what);

  const std::function<void(std::string_view)> complain_;
  const Clock::duration patience_;
  std::deque<Job> waiting_;
  std::vector<Running> running_;
  uint64_t failures_ = 0;
};

}  // namespace weir::detect
