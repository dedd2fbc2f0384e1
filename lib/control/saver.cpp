#include "weir/control/saver.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "weir/base/text.h"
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
      file_(std::move(file)) {
  parts.reloader.on_event = [this](Reloader::Event event, const Config& next) { reloaded(event, next); };
  try {
    if (directory.has_journal()) restore();
  } catch (const Error& error) {
    if (directory.is_durable()) throw;
    flaw_ = fmt::format("the changes from before the start are lost: {}", error.what());
    parts_.log.notice("state: " + flaw_);
  }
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

void Saver::restore() {
  const Bytes journal = directory_.read_journal();
  state::SavedState saved = state::read_state(journal, state::wall_time());
  if (saved.flaw != state::SavedState::Flaw::None) report_flaw(saved, journal);
  if (saved.applied) restore_applied(std::move(*saved.applied), journal);
  Restorer restorer(parts_.policy, parts_.modules, parts_.expiry);
  restorer.restore(saved.in_force, saved.aside, saved.rule_file == file_.fingerprint);
  adopt(restorer);
}

void Saver::restore_applied(state::SavedFile saved, ByteView journal) {
  const AppliedFile applied{saved.path, std::make_shared<const std::string>(std::move(saved.text)),
                            saved.start_file_hash};
  const std::filesystem::path& start_file = parts_.reloader.start_file();
  if (!applied.lies_over(start_file)) {
    return parts_.log.notice(
        on_one_line(fmt::format("state: {} has changed since {} was applied, and so takes its place",
                                start_file.native(), shown_name(applied.file))));
  }
  const auto load = [&] {
    Config config = parse_config(*applied.text, applied.file);
    config.extras.edit<AppliedFile>() = applied;
    config.extras.edit<WasInForce>().holds = true;
    return config;
  };
  try {
    parts_.reloader.apply(applied.file, load, {});
  } catch (const Error&) {
    // The reloader has logged why.
    flaw_ = on_one_line(
        fmt::format("the applied {} no longer loads, so {} is in force; the journal is kept as {}",
                    shown_name(applied.file), start_file.native(), keep_journal(journal)));
    parts_.log.notice("state: " + flaw_);
  }
}

std::string Saver::keep_journal(ByteView journal) const {
  try {
    return directory_.keep_journal_as(fmt::format("journal.kept-{:08x}", state::checksum(journal) >> 32));
  } catch (const Error&) {
    if (directory_.is_durable()) throw;
    return "nothing, since the run directory cannot be written";
  }
}

void Saver::report_flaw(const state::SavedState& saved, ByteView journal) {
  using Flaw = state::SavedState::Flaw;
  const std::string kept = keep_journal(journal);
  const size_t lost = journal.size() - saved.sound_bytes;
  const std::string what =
      saved.flaw == Flaw::CutOff
          ? fmt::format("ends in a write that was cut off, so its last {} bytes are left out", lost)
      : saved.flaw == Flaw::Damaged
          ? fmt::format("is damaged at byte {}, so its last {} bytes are left out", saved.sound_bytes, lost)
      : saved.flaw == Flaw::Newer
          ? fmt::format("is of format {} and this weir reads format {}, so nothing is restored",
                        saved.version, state::kFormatVersion)
          : "is not weir's, so nothing is restored";
  flaw_ = fmt::format("the journal {}; it is kept as {}", what, kept);
  parts_.log.notice("state: " + flaw_);
}

void Saver::adopt(Restorer& restorer) {
  constexpr size_t kMostLogged = 10;
  const size_t before = aside_.count;
  aside_ = restorer.take_aside();
  if (const std::string summary = restorer.summary(); !summary.empty())
    parts_.log.event(parts_.policy.version(), "state: " + summary);
  if (aside_.count == 0 || aside_.count == before) return;
  for (const std::string& reason :
       std::span(aside_.reasons).first(std::min(aside_.reasons.size(), kMostLogged)))
    parts_.log.notice("state: kept aside: " + reason);
  parts_.log.notice(fmt::format("state: not in force until the rule file has room: {}; see `weirctl state`",
                                count_of(aside_.count, "saved change")));
}

void Saver::retry_aside() {
  Bytes journal = state::file_header();
  for (Bytes& entry : aside_.entries) {
    state::seal(entry);
    journal += entry;
  }
  Restorer restorer(parts_.policy, parts_.modules, parts_.expiry);
  restorer.restore({}, state::read_state(journal, state::wall_time()).aside, false);
  adopt(restorer);
}

size_t Saver::forget_aside() {
  miss_change();
  flaw_.clear();
  return std::exchange(aside_, {}).count;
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
    if (aside_.count != 0) retry_aside();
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
  for (const Bytes& entry : aside_.entries) push(Step::Image, entry);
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

std::string Saver::text(bool all) const {
  const state::Journal::Progress progress = journal_.progress();
  const bool saved = progress.saved >= last_change_;
  std::string out = fmt::format("state:       {}, {} bytes, {}{}\n", directory_.path().native(),
                                progress.file_bytes, saved ? "all saved" : "not all saved yet",
                                directory_.is_durable() ? "" : ", until a reboot or the filter is lifted");
  if (const std::string cause = problem(); !cause.empty())
    out += (saved ? "NOT TIDIED:  " : "NOT SAVED:   ") + cause + "\n";
  if (!flaw_.empty()) out += "AT START:    " + flaw_ + "\n";
  if (aside_.count != 0) {
    out += fmt::format("KEPT ASIDE:  {}, for which the rule file has no room{}\n",
                       count_of(aside_.count, "saved change"), all ? ":" : "; see `weirctl state`");
  }
  for (const std::string& reason : std::span(aside_.reasons).first(all ? aside_.reasons.size() : 0))
    out += "  " + reason + "\n";
  return out;
}

Report Saver::report(bool all) const {
  const state::Journal::Progress progress = journal_.progress();
  const std::string cause = problem();
  Report out;
  out.add("directory", directory_.path().native());
  out.add("durable", directory_.is_durable());
  out.add("saved", progress.saved >= last_change_);
  out.add("failing", !cause.empty(),
          Metric::gauge("state_failing", "1 while the state directory cannot be written."));
  out.add("problem", null_if_empty(cause));
  out.add("flaw", null_if_empty(flaw_));
  out.add("journal_bytes", progress.file_bytes,
          Metric::gauge("state_journal_bytes", "The size of the journal."));
  out.add("queued_bytes", progress.queued_bytes,
          Metric::gauge("state_queued_bytes", "What waits for the disk."));
  out.add("rewrites", progress.promotions,
          Metric::counter("state_rewrites_total", "Times that the journal was written afresh."));
  out.add("aside", aside_.count,
          Metric::gauge("state_aside_changes", "Saved changes that the rule file has no room for."));
  if (!all) return out;

  Report& reasons = out.list("reasons");
  for (const std::string& reason : aside_.reasons) reasons.add({}, reason);
  return out;
}

}  // namespace weir::control
