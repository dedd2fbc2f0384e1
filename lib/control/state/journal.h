#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "weir/control/state/directory.h"

namespace weir::state {

// Rises with each thing that is to be saved.
using Ticket = uint64_t;

// Writes entries on a thread of its own, and syncs many at once. One other thread calls it, and never waits
// for the disk except in flush. In the run directory there is no disk to wait for, so push itself writes, and
// the entry outlasts the process from then on.
//
// The file on disk is always a state that once was. It is replaced by a draft, which gets an image of the
// whole state mixed with the changes that come meanwhile.
class Journal {
 public:
  enum class Step : uint8_t {
    Change,   // an entry for the journal, and for the draft if there is one
    Compact,  // starts a draft
    Restart,  // the same, but the journal has missed a change, and so gets no more
    Image,    // an entry for the draft alone
    Promote,  // the draft is whole
    Discard,  // removes both
  };
  struct Job {
    Step step = Step::Change;
    Ticket ticket = 0;
    Bytes entry;
    std::function<Bytes()> make_entry;  // in its place, for one that takes long to make
  };
  struct Progress {
    Ticket done = 0;    // the thread has dealt with the jobs up to here
    Ticket saved = 0;   // these are on the disk
    Ticket failed = 0;  // these, unless saved, will not be until another draft is promoted
    size_t queued_bytes = 0;
    size_t file_bytes = 0;
    size_t promoted_bytes = 0;  // the file's size when it was new
    uint64_t promotions = 0;
    bool has_problem = false;  // since the last promotion
  };

  explicit Journal(const Directory& directory);
  ~Journal();  // does the jobs that are left

  void push(Job job);
  void hurry() noexcept;  // somebody waits, so gather no more
  void flush() noexcept;  // waits until every job is done

  Progress progress() const noexcept;
  std::string problem() const;

 private:
  struct File {
    UniqueFd fd;
    size_t bytes = 0;
    Bytes buffer;
  };

  void run() noexcept;
  void work_through(std::span<Job> jobs) noexcept;
  void note_done() noexcept;
  void carry_out(Job& job);
  void promote();
  void sync_journal();
  void write(File& file, ByteView bytes, bool now) const;
  template <class Work>
  void attempt(File& file, Work work) noexcept;

  const Directory& directory_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Job> queue_;
  Progress progress_;
  char problem_[512] = {};
  bool hurried_ = false;
  bool busy_ = false;
  bool stopping_ = false;

  // The thread's own.
  File journal_;
  File draft_;
  Ticket written_ = 0;
  std::thread thread_;
};

}  // namespace weir::state
