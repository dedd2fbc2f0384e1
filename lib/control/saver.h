#pragma once

#include "weir/control/applied_file.h"
#include "weir/control/recovery.h"
#include "weir/control/request.h"
#include "weir/control/state/journal.h"
#include "weir/control/state_image.h"

namespace weir::control {

// Keeps the journal in line with the run-time changes. It hears of each once it is in force, so nothing here
// can refuse or delay one. What cannot be appended is made up for by an image. Server thread only.
class Saver {
 public:
  using Parts = Recovery::Parts;

  // Restores what the directory holds over the rule file, which is in force.
  Saver(const state::Directory& directory, FileRules file, const Parts& parts, const ServerLimits& limits);

  void batch_made(const Request& request, std::span<const Change> changes, bool has_text) noexcept;
  void module_changed(const DaemonContext::Write& write) noexcept;
  void rules_expired(std::span<const Change> deletions) noexcept;

  // False while `on_exit: open` leaves no filter whose changes the run directory could keep.
  bool is_on() const { return on_; }

  // Around each request that may change something. The first tells the client if it can wait for the disk.
  // The second sees to it that the run directory has the change before it is acknowledged, or else warns.
  void begin_reply(Reply& reply) const;
  void end_reply(Reply& reply) noexcept;

  // Does a slice of what is due. Returns how soon to call it again.
  std::chrono::milliseconds keep_house() noexcept;
  // Saves all that it can, however long that takes.
  void finish() noexcept;

  // Stands for every change so far, and has them saved without delay.
  state::Ticket hurry() noexcept;
  // Whether they are saved, or cannot be for now.
  bool is_settled(state::Ticket ticket) const noexcept;
  // Throws Error, with the cause, unless they are saved.
  void require_saved(state::Ticket ticket) const;

  size_t forget_aside();

  // Lines for `weirctl status`; with `all`, also why each change is kept aside.
  std::string text(bool all) const;
  Report report(bool all) const;

 private:
  using Step = state::Journal::Step;
  class Sink;

  void follow_on_exit();
  void reloaded(Reloader::Event event, const Config& next) noexcept;
  template <class Work>
  void save(Work work) noexcept;
  void push(state::Journal::Job job);
  void push(Step step, Bytes entry = {}) { push({.step = step, .entry = std::move(entry)}); }
  void miss_change() noexcept;
  void fail(const std::exception& error) noexcept;
  void begin_image();
  void push_displaced();
  void continue_image();
  void report_problem();
  std::string problem() const;

  const state::Directory& directory_;
  const Parts parts_;
  const size_t slack_bytes_;
  const size_t most_queued_bytes_;
  state::Journal journal_;
  FileRules file_;
  FileRules file_before_;  // for a roll-back
  AppliedFile applied_;
  AppliedFile unconfirmed_;  // takes that place once it is confirmed
  Recovery recovery_;

  state::Ticket ticket_ = 0;
  state::Ticket last_change_ = 0;
  state::Ticket last_image_ = 0;
  bool on_ = true;
  bool stale_ = true;  // the journal has missed a change
  std::optional<StateImage> image_;
  unsigned images_abandoned_ = 0;  // in a row

  // Of this thread's own making, such as a lack of memory.
  state::Ticket failed_ = 0;
  std::string failure_;
  bool problem_logged_ = false;
  Deadline retry_at_;
};

}  // namespace weir::control
