#include "weir/modules/detect/notifier.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>
#include <thread>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/base/unique_fd.h"

namespace weir::detect {
namespace {

// Returns 0 or the number of an error. The program gets a process group of its own, so that its children can
// be killed with it, and neither the daemon's descriptors nor its blocked signals.
int spawn_notify(pid_t& pid, std::vector<std::string>& command, int input) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  int error = posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  if (error == 0) error = posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  if (error == 0) error = posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  if (error == 0) error = posix_spawn(&pid, words[0], &files, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

std::string print_time_span(Notifier::Clock::duration span) {
  return print_duration(std::chrono::ceil<std::chrono::milliseconds>(span));
}

}  // namespace

Notifier::~Notifier() {
  for (const Running& child : running_) {
    kill(-child.pid, SIGKILL);
    waitpid(child.pid, nullptr, WNOHANG);
  }
}

void Notifier::fail(const Job& job, std::string_view what) {
  ++failures_;
  complain_(fmt::format("notify: {} {} (attack {})", printable(job.command[0]), what, job.attack));
}

void Notifier::add(Job job) {
  std::erase_if(waiting_, [&](const Task& earlier) {
    return earlier.job.attack == job.attack && earlier.job.may_be_replaced;
  });
  if (waiting_.size() >= kMostWaiting) {
    const auto failed = std::ranges::find_if(waiting_, [](const Task& task) { return task.runs != 0; });
    if (failed == waiting_.end()) return fail(job, "was not run, since too many events wait for it");
    fail(failed->job, "is not run again, since too many events wait");
    waiting_.erase(failed);
  }
  waiting_.push_back({std::move(job)});
}

// It goes ahead of its attack's later jobs.
void Notifier::retry(Task task, std::string_view failure) {
  const auto follows = [&](const Task& other) { return other.job.attack == task.job.attack; };
  const bool is_outdated = task.job.may_be_replaced && std::ranges::any_of(waiting_, follows);
  if (finishing_ || is_outdated || task.runs == kMostRuns) return fail(task.job, failure);
  Clock::duration pause = first_pause_;
  for (unsigned run = 1; run < task.runs; ++run) pause *= 5;
  fail(task.job, fmt::format("{}, and runs again in {}", failure, print_time_span(pause)));
  task.due = Clock::now() + pause;
  waiting_.push_front(std::move(task));
}

bool Notifier::has_ended(Running& child) {
  int status = 0;
  const pid_t ended = waitpid(child.pid, &status, WNOHANG);
  if (ended == 0 && !child.killed && Clock::now() >= child.deadline) {
    kill(-child.pid, SIGKILL);
    child.killed = true;
  }
  if (ended > 0 && status != 0) {
    retry(std::move(child.task), child.killed ? "was killed after " + print_time_span(patience_)
                                 : WIFEXITED(status)
                                     ? fmt::format("exited with status {}", WEXITSTATUS(status))
                                     : fmt::format("was ended by signal {}", WTERMSIG(status)));
  }
  return ended != 0;
}

// The event is in a file and not a pipe, so a program that never reads it holds nobody up.
void Notifier::start(Task task) {
  running_.reserve(kMostRunning);
  ++task.runs;
  const std::string& text = task.job.input;
  const UniqueFd input(memfd_create("weir-event", MFD_CLOEXEC));
  const bool is_written =
      input && pwrite(input.get(), text.data(), text.size(), 0) == static_cast<ssize_t>(text.size());
  pid_t pid = 0;
  if (const int error = is_written ? spawn_notify(pid, task.job.command, input.get()) : errno;
      !is_written || error != 0)
    return retry(std::move(task), fmt::format("cannot be run: {}", std::strerror(error)));
  running_.push_back({std::move(task), pid, Clock::now() + patience_});
}

std::deque<Notifier::Task>::iterator Notifier::find_next() {
  std::set<uint64_t> busy;
  for (const Running& child : running_) busy.insert(child.task.job.attack);
  const Clock::time_point now = Clock::now();
  auto task = waiting_.begin();
  for (; task != waiting_.end(); ++task) {
    if (busy.insert(task->job.attack).second && (finishing_ || task->due <= now)) break;
  }
  return task;
}

bool Notifier::work() {
  for (auto child = running_.begin(); child != running_.end();)
    child = has_ended(*child) ? running_.erase(child) : child + 1;
  // One at a time, since starting a program takes a moment.
  if (const auto next = find_next(); next != waiting_.end() && running_.size() < kMostRunning) {
    Task task = std::move(*next);
    waiting_.erase(next);
    start(std::move(task));
  }
  return !running_.empty() || !waiting_.empty();
}

void Notifier::finish(Clock::duration longest) {
  finishing_ = true;
  for (const Clock::time_point end = Clock::now() + longest; work() && Clock::now() < end;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  for (const Running& child : running_) fail(child.task.job, "is killed, since weir is stopping");
  for (const Task& task : waiting_) fail(task.job, "was not run, since weir is stopping");
}

}  // namespace weir::detect
