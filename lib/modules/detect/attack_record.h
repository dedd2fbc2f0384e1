// An attack as users see it. Plain values, for any thread.
#pragma once

#include "weir/modules/detect/signature.h"

namespace weir::detect {

struct Rate {
  double pps = 0;
  double bps = 0;
};

struct AttackRule {
  std::string name;
  Bytes match;
  bool challenges = false;  // otherwise it drops
  double ordinary_share = 0;
};

struct AttackRecord {
  // What becomes of its signatures.
  enum class Mode : uint8_t { Alert, Monitor, Enforce };

  uint64_t id = 0;
  std::string detector;
  Prefix target;
  Time start{};
  std::optional<Time> end;

  // Of all the target's traffic, ordinary or not.
  Rate rate;
  Rate peak;
  Rate dropped;  // by any rule
  Volume total;

  std::vector<AttackRule> rules;  // those that it has; once it has ended, the last few that it had
  bool is_learning = false;       // the target's ordinary traffic is not known
  bool has_remainder = false;     // the threshold is passed even without what the rules match

  Mode mode = Mode::Alert;
  std::string stage;
};

struct AttackEvent {
  enum class Type : uint8_t { Start, Change, End };

  Type type = Type::Start;
  AttackRecord attack;
};

}  // namespace weir::detect
