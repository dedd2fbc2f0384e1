#pragma once

#include <optional>
#include <span>
#include <vector>

#include "weir/pipeline/policy.h"

namespace weir::control {

// Reminders to delete rules whose time is up. The rule's own deadline has the last word, so a reminder for a
// rule that was replaced, deleted or never committed is harmless. Server thread only.
class Expiry {
 public:
  explicit Expiry(Policy& policy) : policy_(policy) {}

  // Call it before the commit, since it may run out of memory.
  void watch(std::span<const Change> changes);

  // Drops the useless reminders once they may be the greater part. Not between watch and its commit.
  void tidy();

  std::optional<Deadline> next() const;

  // Deletes a slice of the rules that are due. If it throws, the next call tries them again.
  void expire(Deadline now);

  // Hears of the deletions once they are made, and must not throw.
  std::function<void(std::span<const Change>)> on_expired;

  size_t reminders() const { return reminders_; }
  uint64_t expired() const { return expired_; }

 private:
  // Rules that arrive together mostly go together.
  struct Group {
    Deadline deadline;
    std::string stage;
    Bytes names;  // each behind its length
    size_t count = 0;
  };
  static bool later(const Group& left, const Group& right) { return left.deadline > right.deadline; }

  template <class Visit>
  void for_each_live_name(const Group& group, Visit visit) const;

  Policy& policy_;
  std::vector<Group> heap_;
  std::vector<Group> due_;
  size_t reminders_ = 0;
  size_t reminders_after_tidy_ = 0;
  uint64_t expired_ = 0;
};

}  // namespace weir::control
