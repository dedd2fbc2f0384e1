#include "weir/modules/detect/notifier.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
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

}  // namespace

Notifier::~Notifier() {
  for (const Running& child : running_) {
    kill(-child.pid, SIGKILL);
    waitpid(child.pid, nullptr, WNOHANG);
  }
}

void Notifier::fail(std::string_view program, uint64_t attack, std::string_view what) {
  ++failures_;
  complain_(fmt::format("notify: {} {} (attack {})", printable(program), what, attack));
}

void Notifier::add(Job job) {
  std::erase_if(waiting_,
                [&](const Job& earlier) { return earlier.attack == job.attack && earlier.may_be_replaced; });
  if (waiting_.size() == kMostWaiting)
    return fail(job.command[0], job.attack, "was not run, since too many events wait for it");
  waiting_.push_back(std::move(job));
}

bool Notifier::has_ended(Running& child) {
  int status = 0;
  const pid_t ended = waitpid(child.pid, &status, WNOHANG);
  if (ended == 0 && !child.killed && Clock::now() >= child.deadline) {
    kill(-child.pid, SIGKILL);
    child.killed = true;
    fail(child.program, child.attack,
         "was killed after " + print_duration(std::chrono::ceil<std::chrono::milliseconds>(patience_)));
  }
  if (ended > 0 && status != 0 && !child.killed) {
    fail(child.program, child.attack,
         WIFEXITED(status) ? fmt::format("exited with status {}", WEXITSTATUS(status))
                           : fmt::format("was ended by signal {}", WTERMSIG(status)));
  }
  return ended != 0;
}

// The event is in a file and not a pipe, so a program that never reads it holds nobody up.
void Notifier::start(Job& job) {
  running_.reserve(kMostRunning);
  const UniqueFd input(memfd_create("weir-event", MFD_CLOEXEC));
  const bool is_written = input && pwrite(input.get(), job.input.data(), job.input.size(), 0) ==
                                       static_cast<ssize_t>(job.input.size());
  pid_t pid = 0;
  if (const int error = is_written ? spawn_notify(pid, job.command, input.get()) : errno;
      !is_written || error != 0)
    return fail(job.command[0], job.attack, fmt::format("cannot be run: {}", std::strerror(error)));
  running_.push_back({pid, job.attack, std::move(job.command[0]), Clock::now() + patience_});
}

bool Notifier::work() {
  for (auto child = running_.begin(); child != running_.end();)
    child = has_ended(*child) ? running_.erase(child) : child + 1;
  // One at a time, since starting a program takes a moment.
  const auto next = std::find_if(waiting_.begin(), waiting_.end(), [&](const Job& job) {
    return std::ranges::count(running_, job.attack, &Running::attack) == 0;
  });
  if (next != waiting_.end() && running_.size() < kMostRunning) {
    Job job = std::move(*next);
    waiting_.erase(next);
    start(job);
  }
  return !running_.empty() || !waiting_.empty();
}

void Notifier::finish(Clock::duration longest) {
  for (const Clock::time_point end = Clock::now() + longest; work() && Clock::now() < end;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace weir::detect
