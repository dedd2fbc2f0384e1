// What a flow does may depend on what it does not match: an output is skipped for packets from that port, and
// mod_vlan_vid adds a tag only where there is none. weir's actions have no conditions, so such a flow becomes
// a rule for each case.
#pragma once

#include <algorithm>

#include "weir/import/ovs/fields.h"

namespace weir::ovs {

// Walks the tree of the questions that a translation asks, `yes` first. A `yes` narrows the match. A `no`
// need not, since the rules of its `yes` come earlier.
class Cases {
 public:
  explicit Cases(const Values& flow_match) : flow_match_(flow_match), match_(flow_match) {}

  // Whether the packets of this case, as they reach the table, have these bits.
  bool holds(Slot slot, Masked bits) {
    const auto known = match_.find(slot);
    if (known != match_.end() && known->second.contradicts(bits)) return false;
    if (known != match_.end() && (bits.mask & ~known->second.mask) == 0) return true;
    if (std::find(denied_.begin(), denied_.end(), std::pair(slot, bits)) != denied_.end()) return false;
    if (asked_ == answers_.size()) answers_.push_back(true);
    if (!answers_[asked_++]) {
      denied_.emplace_back(slot, bits);
      return false;
    }
    match_[slot].overwrite(bits);
    return true;
  }

  const Values& match() const { return match_; }

  // Moves on to the next case. False if there is none.
  bool next() {
    while (!answers_.empty() && !answers_.back()) answers_.pop_back();
    if (answers_.empty()) return false;
    answers_.back() = false;
    asked_ = 0;
    match_ = flow_match_;
    denied_.clear();
    return true;
  }

 private:
  const Values& flow_match_;
  Values match_;
  std::vector<std::pair<Slot, Masked>> denied_;
  std::vector<bool> answers_;
  size_t asked_ = 0;
};

}  // namespace weir::ovs
