#include "weir/control/state/journal.h"

#include <pthread.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <utility>

#include "weir/base/error.h"
#include "weir/control/state/format.h"

namespace weir::state {
namespace {

constexpr std::chrono::milliseconds kGatherTime{20};
constexpr size_t kBufferedBytes = size_t{16} << 10;

}  // namespace

Journal::Journal(const Directory& directory) : directory_(directory) {
  // The caller's thread writes, and a limit on file sizes must be an error like a full disk.
  if (!directory.is_durable()) (void)std::signal(SIGXFSZ, SIG_IGN);
}

Journal::~Journal() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
  if (draft_.fd) directory_.remove_draft();
}

void Journal::push(Job job) {
  if (!directory_.is_durable()) {
    work_through({&job, 1});
    const std::lock_guard lock(mutex_);
    return note_done();
  }
  // Started here, it inherits the CPUs of the server's thread, which keeps off the workers'.
  if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(job));
  progress_.queued_bytes += queue_.back().entry.size();
  if (queue_.size() == 1) changed_.notify_all();
}

void Journal::hurry() noexcept {
  const std::lock_guard lock(mutex_);
  hurried_ = true;
  changed_.notify_all();
}

void Journal::flush() noexcept {
  hurry();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return queue_.empty() && !busy_; });
}

Journal::Progress Journal::progress() const noexcept {
  const std::lock_guard lock(mutex_);
  return progress_;
}

std::string Journal::problem() const {
  const std::lock_guard lock(mutex_);
  return problem_;
}

void Journal::run() noexcept {
  // Among them SIGXFSZ, so that a limit on file sizes is an error like a full disk.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  pthread_setname_np(pthread_self(), "weir-journal");

  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    changed_.wait_for(lock, kGatherTime, [this] { return stopping_ || hurried_; });
    std::vector<Job> jobs = std::exchange(queue_, {});
    const size_t bytes = progress_.queued_bytes;
    hurried_ = false;
    busy_ = true;
    lock.unlock();

    work_through(jobs);

    lock.lock();
    note_done();
    progress_.queued_bytes -= bytes;
    busy_ = false;
    changed_.notify_all();
  }
}

void Journal::work_through(std::span<Job> jobs) noexcept {
  for (Job& job : jobs) {
    try {
      carry_out(job);
    } catch (const std::exception&) {
      // The entry could not be made, and neither file may go on without it.
      for (File* file : {&journal_, &draft_}) attempt(*file, [] { throw; });
    }
    written_ = job.ticket;
    job = {};
  }
  sync_journal();
}

// With the mutex held.
void Journal::note_done() noexcept {
  progress_.done = written_;
  if (!journal_.fd && !draft_.fd) progress_.failed = written_;
}

void Journal::carry_out(Job& job) {
  if (job.step == Step::Discard) {
    journal_ = {};
    draft_ = {};
    directory_.remove_draft();
    return directory_.remove_journal();
  }
  if (job.step == Step::Promote) return promote();
  if (job.step == Step::Restart) {
    sync_journal();
    journal_ = {};
  }
  if (job.step == Step::Restart || job.step == Step::Compact) {
    draft_ = {};
    attempt(draft_, [&] {
      draft_.fd = directory_.open_draft();
      write(draft_, file_header(), false);
    });
    return;
  }
  if (job.make_entry) job.entry = job.make_entry();
  seal(job.entry);
  if (job.step == Step::Change && journal_.fd) attempt(journal_, [&] { write(journal_, job.entry, false); });
  if (draft_.fd) attempt(draft_, [&] { write(draft_, job.entry, false); });
}

void Journal::promote() {
  if (!draft_.fd) return;
  attempt(draft_, [&] {
    write(draft_, {}, true);
    if (!directory_.sync(draft_.fd.get())) throw_errno("cannot write to " + directory_.path().native());
    journal_ = {};  // from here on, it is not certain which file has the name
    directory_.promote_draft();
    journal_ = std::exchange(draft_, {});
    const std::lock_guard lock(mutex_);
    progress_.promoted_bytes = progress_.file_bytes = journal_.bytes;
    ++progress_.promotions;
    progress_.has_problem = false;
    problem_[0] = '\0';
  });
}

void Journal::sync_journal() {
  if (!journal_.fd) return;
  attempt(journal_, [&] {
    write(journal_, {}, true);
    struct stat status {};
    if (!directory_.sync(journal_.fd.get()) || fstat(journal_.fd.get(), &status) != 0)
      throw_errno("cannot write to " + directory_.path().native());
    if (status.st_nlink == 0) throw Error(directory_.journal_name() + " was deleted");
    const std::lock_guard lock(mutex_);
    progress_.saved = written_;
    progress_.file_bytes = journal_.bytes;
  });
}

void Journal::write(File& file, ByteView bytes, bool now) const {
  file.bytes += bytes.size();
  if (!now && file.buffer.size() + bytes.size() <= kBufferedBytes) {
    file.buffer += bytes;
    return;
  }
  for (ByteView rest : {ByteView(file.buffer), bytes}) {
    while (!rest.empty()) {
      const ssize_t taken = ::write(file.fd.get(), rest.data(), rest.size());
      if (taken < 0) throw_errno("cannot write to " + directory_.path().native());
      rest.remove_prefix(taken);
    }
  }
  file.buffer.clear();
}

// A file that has failed is never written to again: after a failed sync, nothing tells what it holds.
template <class Work>
void Journal::attempt(File& file, Work work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    file = {};
    if (&file == &draft_) directory_.remove_draft();
    const std::lock_guard lock(mutex_);
    progress_.has_problem = true;
    std::snprintf(problem_, sizeof problem_, "%s", error.what());
  }
}

}  // namespace weir::state
