// The saver's part of `weirctl status` and `weirctl state`.
#include <fmt/core.h>

#include "weir/control/event_log.h"
#include "weir/control/saver.h"

namespace weir::control {

std::string Saver::text(bool all) const {
  const state::Journal::Progress progress = journal_.progress();
  const AsideChanges& aside = recovery_.aside();
  const bool saved = progress.saved >= last_change_;
  std::string out = fmt::format("state:       {}, {} bytes, {}{}\n", directory_.path().native(),
                                progress.file_bytes, saved ? "all saved" : "not all saved yet",
                                directory_.is_durable() ? "" : ", until a reboot or the filter is lifted");
  if (const std::string cause = problem(); !cause.empty())
    out += (saved ? "NOT TIDIED:  " : "NOT SAVED:   ") + cause + "\n";
  if (!recovery_.flaw().empty()) out += "AT START:    " + recovery_.flaw() + "\n";
  if (aside.count != 0) {
    out += fmt::format("KEPT ASIDE:  {}, for which the rule file has no room{}\n",
                       count_of(aside.count, "saved change"), all ? ":" : "; see `weirctl state`");
  }
  for (const std::string& reason : std::span(aside.reasons).first(all ? aside.reasons.size() : 0))
    out += "  " + reason + "\n";
  return out;
}

Report Saver::report(bool all) const {
  const state::Journal::Progress progress = journal_.progress();
  const AsideChanges& aside = recovery_.aside();
  const std::string cause = problem();
  Report out;
  out.add("directory", directory_.path().native());
  out.add("durable", directory_.is_durable());
  out.add("saved", progress.saved >= last_change_);
  out.add("failing", !cause.empty(),
          Metric::gauge("state_failing", "1 while the state directory cannot be written."));
  out.add("problem", null_if_empty(cause));
  out.add("flaw", null_if_empty(recovery_.flaw()));
  out.add("journal_bytes", progress.file_bytes,
          Metric::gauge("state_journal_bytes", "The size of the journal."));
  out.add("queued_bytes", progress.queued_bytes,
          Metric::gauge("state_queued_bytes", "What waits for the disk."));
  out.add("rewrites", progress.promotions,
          Metric::counter("state_rewrites_total", "Times that the journal was written afresh."));
  out.add("aside", aside.count,
          Metric::gauge("state_aside_changes", "Saved changes that the rule file has no room for."));
  if (!all) return out;

  Report& reasons = out.list("reasons");
  for (const std::string& reason : aside.reasons) reasons.add({}, reason);
  return out;
}

}  // namespace weir::control
