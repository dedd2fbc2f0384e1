#pragma once

#include "weir/control/expiry.h"
#include "weir/control/state/entry.h"
#include "weir/modules/sets/set_store.h"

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
  struct Counts {
    size_t rules = 0;
    size_t deletions = 0;
    size_t edits = 0;
    size_t lists = 0;
    size_t services = 0;
    size_t expired = 0;
    size_t overruled = 0;  // by the rule file, as in a reload
  };

  Restorer(Policy& policy, SetStore& sets, Expiry& expiry) : policy_(policy), sets_(sets), expiry_(expiry) {}

  // Only the changes to backends.
  void restore_services(const state::SavedChanges& saved);
  // With `over_file` they also delete and replace the file's rules; otherwise a name that
  // is taken stays so.
  void restore(const state::SavedChanges& saved, bool over_file);

  // Such as "2 rules, 1 set entry; 3 had expired". Empty if nothing happened.
  std::string summary() const;
  AsideChanges take_aside() { return std::move(aside_); }

 private:
  struct Candidate {
    const state::SavedRule* saved;
    std::string refusal;
  };

  void restore_set(std::string_view name, const state::SavedSet& saved);
  void restore_stage(std::string_view name, const state::SavedStage& saved, bool over_file);
  void delete_file_rules(size_t stage, const state::SavedStage& saved, bool over_file);
  void commit_some(std::vector<Change> changes, std::vector<Candidate*> owners);
  void note_aside(std::string reason, size_t count);

  Policy& policy_;
  SetStore& sets_;
  Expiry& expiry_;
  const Deadline now_ = std::chrono::steady_clock::now();
  const state::WallTime wall_now_ = state::wall_time();
  Counts counts_;
  AsideChanges aside_;
};

}  // namespace weir::control
