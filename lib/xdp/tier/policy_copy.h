// A copy of what the planner needs of a policy, so that another thread can read it.
#pragma once

#include "weir/modules/conntrack/tracking.h"
#include "weir/pipeline/policy.h"
#include "weir/xdp/tier/effect.h"

namespace weir::tier {

XdpTracking tracking_of(const Policy& policy);

struct RuleCopy {
  static constexpr uint16_t kNoJump = UINT16_MAX;

  Order order;
  size_t match_at;
  uint32_t match_size;
  RuleId id;
  uint32_t own_rate;  // of its `sample`, or 0
  Effect effect;
  uint16_t jump = kNoJump;  // the stage of its `goto`
  uint32_t go_on = 0;       // its place, if it has that action
};

struct StageCopy {
  StageSpec spec;
  bool opaque = false;  // it may decide packets, and its rules are not copied
  RuleId id_limit = 0;
  bool only_filters = false;  // it is opaque, but can do no more than drop packets
  std::vector<RuleCopy> rules;
  Bytes matches;

  ByteView match(const RuleCopy& rule) const {
    return ByteView(matches).substr(rule.match_at, rule.match_size);
  }
};

struct PolicyCopy {
  std::vector<std::string> ports;
  std::vector<StageCopy> stages;
  Effect unmatched;
  bool passes_malformed = false;
  bool follows_fragments = false;
  XdpTracking tracking = XdpTracking::None;
  conntrack::TrackedStages tracked_stages;
  sets::Catalog sets;
};

// Past this many, a stage is opaque.
inline constexpr size_t kMostCopiedRules = 4'000'000;

// Copies a slice at a time, so that commits go on in between. A rule that they change meanwhile may be copied
// as it was, as it is, or not at all. The layout must stay. Writer thread only.
class PolicyCopier {
 public:
  explicit PolicyCopier(const Policy& policy);

  bool advance();  // true once it is complete
  const PolicyCopy& copy() const { return copy_; }
  PolicyCopy take() { return std::move(copy_); }

 private:
  const Policy& policy_;
  PolicyCopy copy_;
  size_t stage_ = 0;
  RuleId next_ = 0;
};

}  // namespace weir::tier
