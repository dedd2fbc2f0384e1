// The run-time changes in force, as entries of the journal. Server thread only.
#pragma once

#include <unordered_map>

#include "weir/control/daemon_part.h"
#include "weir/control/file_rules.h"

namespace weir::control {

// Walks everything a slice at a time, while it goes on changing. The journal's draft gets those changes too,
// so the walk need only find what was there at its start and has not been deleted. Not across a reload.
class StateImage {
 public:
  StateImage(const Policy& policy, const FileRules& file, std::vector<ImageWalk> walks);

  // False once nothing is left.
  bool add_slice(LiveEntry& entry);

  // A replacement keeps a rule's place, which only the image can tell, but may move it behind the walk.
  void add_replaced(std::span<const Change> changes, LiveEntry& entry) const;

  // Whether the policy has numbered its rules afresh, so that the image's places no longer fit together.
  bool is_spoilt();

 private:
  bool add_rules(LiveEntry& entry);
  bool add_gone(LiveEntry& entry);

  void add_if_old(size_t stage, const RuleSpec& rule, LiveEntry& entry) const;

  const Policy& policy_;

  const FileRules& file_;
  std::vector<ImageWalk> walks_;
  std::vector<uint64_t> first_new_sequence_;  // by stage
  std::vector<uint64_t> last_seen_sequence_;
  size_t stage_ = 0;
  RuleId id_ = 0;
  size_t name_offset_ = 0;
  size_t walk_ = 0;
};

}  // namespace weir::control
