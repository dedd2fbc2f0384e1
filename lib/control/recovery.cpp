#include "weir/control/recovery.h"

#include <fmt/core.h>

#include <utility>

#include "weir/base/text.h"
#include "weir/control/applied_file.h"
#include "weir/control/event_log.h"

namespace weir::control {

void Recovery::restore(const FileRules& file) {
  try {
    if (directory_.has_journal()) read_journal(file);
  } catch (const Error& error) {
    if (directory_.is_durable()) throw;
    flaw_ = fmt::format("the changes from before the start are lost: {}", error.what());
    parts_.log.notice("state: " + flaw_);
  }
}

void Recovery::read_journal(const FileRules& file) {
  const Bytes journal = directory_.read_journal();
  state::SavedState saved = state::read_state(journal, state::wall_time());
  if (saved.flaw != state::SavedState::Flaw::None) report_flaw(saved, journal);
  if (saved.applied) restore_applied(std::move(*saved.applied), journal);
  Restorer restorer(parts_.policy, parts_.modules, parts_.expiry);
  restorer.restore(saved.in_force, saved.aside, saved.rule_file == file.fingerprint);
  adopt(restorer);
}

void Recovery::restore_applied(state::SavedFile saved, ByteView journal) {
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

std::string Recovery::keep_journal(ByteView journal) const {
  try {
    return directory_.keep_journal_as(fmt::format("journal.kept-{:08x}", state::checksum(journal) >> 32));
  } catch (const Error&) {
    if (directory_.is_durable()) throw;
    return "nothing, since the run directory cannot be written";
  }
}

void Recovery::report_flaw(const state::SavedState& saved, ByteView journal) {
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

void Recovery::adopt(Restorer& restorer) {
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

void Recovery::retry_aside() {
  if (aside_.count == 0) return;
  Bytes journal = state::file_header();
  for (Bytes& entry : aside_.entries) {
    state::seal(entry);
    journal += entry;
  }
  Restorer restorer(parts_.policy, parts_.modules, parts_.expiry);
  restorer.restore({}, state::read_state(journal, state::wall_time()).aside, false);
  adopt(restorer);
}

size_t Recovery::forget() {
  flaw_.clear();
  return std::exchange(aside_, {}).count;
}

}  // namespace weir::control
