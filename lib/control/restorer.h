#pragma once

#include "weir/control/daemon_part.h"
#include "weir/control/expiry.h"

namespace weir::control {

// Saved changes that do not fit the rule file.
struct AsideChanges {
  std::vector<Bytes> entries;  // for the journal
  size_t count = 0;
  std::vector<std::string> reasons;  // a line for each of the first of them
};

// Puts saved changes back in force, as many as fit. Server thread only.
class Restorer {
 public:
  Restorer(Policy& policy, const DaemonParts& parts, Expiry& expiry)
      : policy_(policy), parts_(parts), expiry_(expiry) {}

  // With `over_file`, the changes that were in force also delete and replace the file's rules; otherwise a
  // name that is taken stays so.
  void restore(const state::SavedChanges& in_force, const state::SavedChanges& aside, bool over_file);

  // For the parts. Times to live count from now(), and an entry that is kept aside is dated wall_now().
  Deadline now() const { return now_; }
  state::WallTime wall_now() const { return wall_now_; }
  void count(size_t changes, std::string_view noun, std::string_view fate);  // such as 2, "rule", "restored"
  void count_expired(size_t changes) { expired_ += changes; }
  void count_overruled(size_t changes) { overruled_ += changes; }  // by the rule file, as in a reload
  void keep_aside(Bytes entry, size_t changes, std::string reason);

  // Such as "2 rules restored, 3 changes expired meanwhile". Empty if nothing happened.
  std::string summary() const;
  AsideChanges take_aside() { return std::move(aside_); }

 private:
  struct Candidate {
    const state::SavedRule* saved;
    std::string refusal;
  };

  struct Count {
    size_t changes;
    std::string_view noun;
    std::string_view fate;
  };

  void restore_stage(std::string_view name, const state::SavedStage& saved, bool over_file);
  void delete_file_rules(size_t stage, const state::SavedStage& saved, bool over_file);
  void commit_some(std::vector<Change> changes, std::vector<Candidate*> owners);
  void note_aside(std::string reason, size_t count);

  Policy& policy_;
  const DaemonParts& parts_;
  Expiry& expiry_;
  const Deadline now_ = std::chrono::steady_clock::now();
  const state::WallTime wall_now_ = state::wall_time();
  size_t rules_ = 0;
  size_t deletions_ = 0;
  size_t expired_ = 0;
  size_t overruled_ = 0;
  std::vector<Count> counts_;  // the parts'
  AsideChanges aside_;
};

}  // namespace weir::control
