// The run-time changes in force, as entries of the journal. Server thread only.
#pragma once

#include <unordered_map>

#include "weir/control/file_rules.h"
#include "weir/control/state/entry.h"
#include "weir/control/state/journal.h"
#include "weir/modules/sets/set_store.h"

namespace weir::control {

// An entry that is made from what the policy and the sets hold. The rules' treatments must outlive it.
class LiveEntry : public state::EntryWriter {
 public:
  void live_rule(const RuleSpec& live, const StageType& type);
  // `held` is null if the edit is forgotten.
  void live_edit(const SetEdits::Key& key, const SetEdits::Edit* held);

 private:
  state::TimeLeft until(Deadline deadline) const;

  const Deadline now_ = std::chrono::steady_clock::now();
  std::unordered_map<const Treatment*, Bytes> encoded_;
};

// A list may be huge, and never changes, so the journal's thread makes its entry.
state::Journal::Job list_job(state::Journal::Step step, const LiveSet& set, bool aside = false);

// Walks everything a slice at a time, while it goes on changing. The journal's draft gets those changes too,
// so the walk need only find what was there at its start and has not been deleted. Not across a reload.
class StateImage {
 public:
  StateImage(const Policy& policy, const SetStore& sets, const FileRules& file);

  // False once nothing is left.
  bool add_slice(LiveEntry& entry);

  // A replacement keeps a rule's place, which only the image can tell, but may move it behind the walk.
  void add_replaced(std::span<const Change> changes, LiveEntry& entry) const;

  // Whether the policy has numbered its rules afresh, so that the image's places no longer fit together.
  bool is_spoilt();

 private:
  bool add_rules(LiveEntry& entry);
  bool add_gone(LiveEntry& entry);
  bool add_edits(LiveEntry& entry);
  void add_if_old(size_t stage, const RuleSpec& rule, LiveEntry& entry) const;

  const Policy& policy_;
  const SetStore& sets_;
  const FileRules& file_;
  std::vector<uint64_t> first_new_sequence_;  // by stage
  std::vector<uint64_t> last_seen_sequence_;
  size_t stage_ = 0;
  RuleId id_ = 0;
  size_t name_offset_ = 0;
  size_t set_ = 0;
  std::optional<SetEdits::Key> last_key_;
};

}  // namespace weir::control
