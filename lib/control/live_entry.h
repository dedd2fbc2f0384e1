#pragma once

#include <unordered_map>
#include "weir/control/state/entry.h"
#include "weir/pipeline/spec.h"

namespace weir::control {

// An entry of the journal that is made from what is in force. The rules' treatments must outlive it.
class LiveEntry : public state::EntryWriter {
 public:
  void live_rule(const RuleSpec& live, const StageType& type);

  // The time to live to write for a deadline.
  state::TimeLeft until(Deadline deadline) const;

 private:
  const Deadline now_ = std::chrono::steady_clock::now();
  std::unordered_map<const Treatment*, Bytes> encoded_;
};

}  // namespace weir::control
