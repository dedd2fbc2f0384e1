// Appends each change to the journal, and writes it afresh when that is due.
#include "weir/control/saver.h"

#include <algorithm>
#include <utility>

#include "weir/control/event_log.h"

namespace weir::control {
namespace {

constexpr std::chrono::seconds kRetrySavingAfter{5};
constexpr size_t kMostQueuedForImage = size_t{32} << 20;

bool is_text_rule(wire::Tag tag) { return tag >= wire::Tag::AddText && tag <= wire::Tag::PutText; }

// The reader of a journal tells rules apart by name without parsing them.
void copy_with_identities(ByteView records, std::span<const Change>& changes, state::EntryWriter& entry) {
  for (wire::Reader reader(records); !reader.empty();) {
    const ByteView rest = reader.rest();
    const wire::Tag tag = reader.record().tag;
    if (is_text_rule(tag)) entry.identity(changes.front().rule.name, changes.front().rule.priority);
    if (wire::is_change(tag)) changes = changes.subspan(1);
    entry.records(rest.substr(0, rest.size() - reader.rest().size()));
  }
}

}  // namespace

class Saver::Sink final : public StateSink {
 public:
  Sink(Saver& saver, Step step) : saver_(saver), step_(step) {}

  void add(Bytes entry) override { saver_.push(step_, std::move(entry)); }
  void add_later(std::function<Bytes()> make) override {
    saver_.push({.step = step_, .make_entry = std::move(make)});
  }

 private:
  Saver& saver_;
  const Step step_;
};

template <class Work>
void Saver::save(Work work) noexcept {
  if (!stale_) {
    try {
      if (journal_.progress().queued_bytes > most_queued_bytes_)
        throw Error("the disk does not keep up with the changes");
      work();
    } catch (const std::exception& error) {
      fail(error);
    }
  }
  last_change_ = stale_ ? ++ticket_ : ticket_;
}

Saver::Saver(const state::Directory& directory, FileRules file, const Parts& parts,
             const ServerLimits& limits)
    : directory_(directory),
      parts_(parts),
      slack_bytes_(limits.journal_slack_bytes),
      most_queued_bytes_(limits.unsaved_bytes),
      journal_(directory),
      file_(std::move(file)),
      recovery_(directory, parts) {
  parts.reloader.on_event = [this](Reloader::Event event, const Config& next) { reloaded(event, next); };
  recovery_.restore(file_);
  miss_change();
}

void Saver::follow_on_exit() {
  const bool wanted =
      directory_.is_durable() || parts_.reloader.settings().control.run.on_exit != OnExit::Open;
  if (std::exchange(on_, wanted) && !wanted) push(Step::Discard);
}

void Saver::begin_reply(Reply& reply) const {
  if (directory_.is_durable()) reply.saves();
}

void Saver::end_reply(Reply& reply) noexcept {
  if (directory_.is_durable()) return;
  if (stale_) keep_house();
  if (!on_ || journal_.progress().saved >= last_change_) return;
  try {
    reply.note("warning: the change is in force, but would not outlast a crash or restart: " + problem());
  } catch (const std::bad_alloc&) {
    // The log and `status` tell.
  }
}

size_t Saver::forget_aside() {
  miss_change();
  return recovery_.forget();
}

void Saver::reloaded(Reloader::Event event, const Config& next) noexcept {
  using Event = Reloader::Event;
  miss_change();
  try {
    if (event == Event::Confirmed) applied_ = std::exchange(unconfirmed_, {});
    if (event == Event::Applied) {
      (parts_.reloader.roll_back_at() ? unconfirmed_ : applied_) = next.extras.get<AppliedFile>();
      file_before_ = std::exchange(file_, {});
      file_ = FileRules(parts_.policy.layout(), next);
    } else if (event == Event::RolledBack) {
      unconfirmed_ = {};
      file_ = {};
      file_ = file_before_;
    }
    // What came back into a stage that a roll-back then took away would be lost.
    if (parts_.reloader.roll_back_at()) return;
    file_before_ = {};
    recovery_.retry_aside();
  } catch (const std::exception&) {
    // Out of memory. With no fingerprint, the file's rules win at the next start.
  }
}

void Saver::batch_made(const Request& request, std::span<const Change> changes, bool has_text) noexcept {
  save([&] {
    size_t bytes = 0;
    for (const Request::Frame& frame : request.frames) bytes += wire::kRecordHeaderBytes + frame.size;
    state::EntryWriter entry(state::wall_time(), bytes);
    std::span<const Change> rest = changes;
    for (const Request::Frame& frame : request.frames) {
      entry.frame();
      has_text ? copy_with_identities(frame.records(), rest, entry) : entry.records(frame.records());
    }
    push(Step::Change, entry.take());
    if (!image_) return;
    if (image_->is_spoilt()) return miss_change();
    LiveEntry replaced;
    image_->add_replaced(changes, replaced);
    if (replaced.size() > sizeof(state::EntryHeader)) push(Step::Image, replaced.take());
  });
}

void Saver::module_changed(const DaemonContext::Write& write) noexcept {
  save([&] {
    Sink sink(*this, Step::Change);
    write(sink);
  });
}

// Saved although the deadlines are, since a rule that comes again after its end takes a new place.
void Saver::rules_expired(std::span<const Change> deletions) noexcept {
  save([&] {
    state::EntryWriter entry;
    std::string_view stage;
    for (const Change& change : deletions) {
      if (std::exchange(stage, change.stage) != change.stage) entry.stage(stage);
      entry.deletion(change.rule.name);
    }
    push(Step::Change, entry.take());
  });
}

void Saver::push(state::Journal::Job job) {
  job.ticket = ++ticket_;
  journal_.push(std::move(job));
}

void Saver::miss_change() noexcept {
  stale_ = true;
  last_change_ = ++ticket_;
  images_abandoned_ += image_ ? 1 : 0;
  image_.reset();
}

void Saver::fail(const std::exception& error) noexcept {
  miss_change();
  failed_ = ticket_;
  images_abandoned_ = 0;
  retry_at_ = std::chrono::steady_clock::now() + kRetrySavingAfter;
  try {
    failure_ = dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
  } catch (const std::bad_alloc&) {
    failure_ = "out of memory";  // short enough to need none
  }
}

void Saver::begin_image() {
  push(stale_ ? Step::Restart : Step::Compact);
  state::EntryWriter first;
  first.rule_file(file_.fingerprint);
  push(Step::Image, first.take());
  if (applied_.text) push({.step = Step::Image, .make_entry = [file = applied_] { return file.entry(); }});
  for (const Bytes& entry : recovery_.aside().entries) push(Step::Image, entry);
  push_displaced();
  Sink sink(*this, Step::Image);
  std::vector<ImageWalk> walks;
  for (const auto& part : parts_.modules) {
    if (ImageWalk walk = part->save_all(sink)) walks.push_back(std::move(walk));
  }
  image_.emplace(parts_.policy, file_, std::move(walks));
  stale_ = false;
}

// What an unconfirmed apply has taken away must outlast a crash, as it would a roll-back.
void Saver::push_displaced() {
  const Config* const before = parts_.reloader.config_before();
  if (before == nullptr) return;
  LiveEntry entry;
  entry.aside();
  for (size_t stage = 0; stage < before->rules.size(); ++stage) {
    entry.stage(before->layout.stages[stage].name);
    for (const RuleSpec& rule : before->rules[stage]) {
      if (rule.origin == Origin::Runtime) entry.live_rule(rule, *before->layout.stages[stage].type);
    }
  }
  push(Step::Image, entry.take());

  Sink sink(*this, Step::Image);
  for (const auto& undo : parts_.reloader.undos()) undo->save(sink);
}

void Saver::continue_image() {
  if (image_->is_spoilt()) return miss_change();
  LiveEntry entry;
  const bool more = image_->add_slice(entry);
  push(Step::Image, entry.take());
  if (more) return;
  push(Step::Promote);
  journal_.hurry();
  last_image_ = ticket_;
  image_.reset();
  images_abandoned_ = 0;
}

std::chrono::milliseconds Saver::keep_house() noexcept {
  using std::chrono::milliseconds;
  const state::Journal::Progress progress = journal_.progress();
  const bool has_room = progress.queued_bytes <= kMostQueuedForImage;
  try {
    follow_on_exit();
    if (!on_) return milliseconds::max();
    bool at_once = false;
    if (!image_ && progress.done >= last_image_) {
      if (!stale_ && progress.saved >= failed_) failure_.clear();
      const bool has_problem = progress.has_problem || !failure_.empty();
      if (has_problem != problem_logged_) report_problem();
      const Deadline now = std::chrono::steady_clock::now();
      const bool is_long = progress.file_bytes > 3 * progress.promoted_bytes + slack_bytes_;
      if (has_room && (has_problem ? now >= retry_at_ : stale_ || is_long)) {
        retry_at_ = now + kRetrySavingAfter;
        // Nobody waits for the run directory, so it must not be behind when the next change is acknowledged.
        at_once = stale_ && !has_problem && !directory_.is_durable();
        begin_image();
      }
    }
    if (image_ && has_room) continue_image();
    // Reloads in quick succession must not keep it from ever ending.
    while (image_ && (at_once || images_abandoned_ > 1)) continue_image();
  } catch (const std::exception& error) {
    fail(error);
  }
  if (image_) return milliseconds(has_room ? 0 : 1);
  return milliseconds(stale_ && failure_.empty() && !progress.has_problem ? 1 : 100);
}

void Saver::report_problem() {
  problem_logged_ = !problem_logged_;
  parts_.log.notice(problem_logged_ ? "state: " + problem() + "; changes stay in force, and weir keeps trying"
                                    : "state: every change is saved again");
}

void Saver::finish() noexcept {
  try {
    follow_on_exit();
    journal_.flush();
    if (!on_ || journal_.progress().saved >= last_change_) return;
    miss_change();
    begin_image();
    while (image_) continue_image();
    journal_.flush();
    require_saved(last_change_);
  } catch (const std::exception& error) {
    fail(error);
    parts_.log.notice("state: the latest changes could not be saved, and are lost");
    parts_.log.notice(failure_);
  }
}

state::Ticket Saver::hurry() noexcept {
  const state::Journal::Progress progress = journal_.progress();
  if (progress.saved >= last_change_) return last_change_;
  journal_.hurry();
  if (!progress.has_problem && failure_.empty()) return last_change_;
  // The answer is that of a new try, and not of one from before room was made.
  retry_at_ = {};
  if (image_) return ticket_;
  miss_change();
  return last_change_;
}

bool Saver::is_settled(state::Ticket ticket) const noexcept {
  if (!on_) return true;
  const state::Journal::Progress progress = journal_.progress();
  return std::max({progress.saved, progress.failed, failed_}) >= ticket;
}

void Saver::require_saved(state::Ticket ticket) const {
  if (journal_.progress().saved >= ticket) return;
  throw Error(problem().empty() ? "the disk has not taken it yet" : problem());
}

std::string Saver::problem() const { return failure_.empty() ? journal_.problem() : failure_; }

}  // namespace weir::control
