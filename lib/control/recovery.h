#pragma once

#include "weir/control/file_rules.h"
#include "weir/control/reloader.h"
#include "weir/control/restorer.h"
#include "weir/control/state/directory.h"

namespace weir::control {

class EventLog;

// Puts a journal's changes back in force at the start, and holds those for which the rule file has no room.
// Server thread only.
class Recovery {
 public:
  struct Parts {
    Policy& policy;
    const DaemonParts& modules;
    Expiry& expiry;
    Reloader& reloader;
    EventLog& log;
  };

  Recovery(const state::Directory& directory, const Parts& parts) : directory_(directory), parts_(parts) {}

  // `file` has the rules of the file in force, also after this has applied another.
  void restore(const FileRules& file);
  void retry_aside();
  // Forgets the flaw and the changes that are kept aside, and returns how many those were.
  size_t forget();

  const AsideChanges& aside() const { return aside_; }
  const std::string& flaw() const { return flaw_; }  // of the journal at the start; empty if it had none

 private:
  void read_journal(const FileRules& file);
  void restore_applied(state::SavedFile saved, ByteView journal);
  std::string keep_journal(ByteView journal) const;
  void report_flaw(const state::SavedState& saved, ByteView journal);
  void adopt(Restorer& restorer);

  const state::Directory& directory_;
  const Parts parts_;
  AsideChanges aside_;
  std::string flaw_;
};

}  // namespace weir::control
