#pragma once

#include <memory_resource>
#include <set>
#include <vector>

#include "weir/config/config.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// How one rule differs between the policy and a file.
struct Difference {
  enum class Kind : uint8_t {
    Added,
    Removed,
    Changed,
    Moved,     // the same but for its place among the others
    Adopted,   // a run-time rule, whose name the file now uses
    Orphaned,  // a run-time rule, whose stage, goto target, set or service the file no longer has
  };
  static constexpr size_t kKinds = 6;

  Kind kind = Kind::Added;
  const StageSpec* stage = nullptr;
  RuleSpec rule;  // the file's, or the policy's if it goes
};

// The changes that bring a policy in line with a file, and leave its run-time rules alone where they can
// stay. It points into the file's Config. The differences also point into the policy, and so last until its
// next commit.
class ReloadPlan {
 public:
  // `target` may hold run-time rules too, as a roll-back's does. They give way to run-time rules in force.
  ReloadPlan(const Policy& policy, const Config& target);

  std::span<const Change> changes() const { return changes_; }
  std::span<const Difference> differences() const { return differences_; }
  size_t count(Difference::Kind kind) const;
  size_t unchanged() const { return unchanged_; }

 private:
  void plan_stage(const StageSpec& stage, std::span<const RuleSpec> wanted, std::optional<size_t> live);
  void plan_rule(const StageSpec& stage, const RuleSpec& wanted, const RuleSpec* live, bool moved);
  void plan_unwanted_rule(const StageSpec& stage, const RuleSpec& live);
  bool names_what_goes(const StageSpec& stage, const RuleSpec& live) const;

  const Policy& policy_;
  const Config& target_;
  std::set<std::string_view> lost_sets_;
  std::vector<Change> changes_;
  std::vector<Difference> differences_;
  size_t unchanged_ = 0;
  std::pmr::monotonic_buffer_resource deleted_names_;
};

// What undoes `plan`: `settings` with the policy's layout, its sets' names, its file rules, and the run-time
// rules that the plan takes away.
Config take_snapshot(const Policy& policy, const Config& settings, const ReloadPlan& plan);

}  // namespace weir::control
