#pragma once

#include "weir/packet/parser.h"
#include "weir/pipeline/policy.h"
#include "weir/replay/capture.h"

namespace weir {

// What gave a packet its verdict.
struct Decision {
  size_t stage = 0;
  RuleId rule = kNoRule;
  Malformed malformed = Malformed::No;
  Verdict verdict = Verdict::Pass;
  PortIndex out_port = 0;
  bool host = false;
  DropCause cause = DropCause::None;
};

// A rule of a stage that only monitors matched a packet.
struct Rehearsal {
  size_t stage = 0;
  RuleId rule = kNoRule;
  DropCause cause = DropCause::None;
  std::optional<Verdict> instead;  // of the rule's verdict: a meter's, or one that the stage chose itself
};

struct SentCopy {
  PortIndex port;
  CapturedFrame frame;
};

// A packet of the capture, and all that became of it.
struct ReplayedPacket {
  uint64_t number = 0;  // from 1
  CapturedFrame frame;  // while it is in a burst, with headroom before it
  Decision decision;
  bool held = false;
  std::vector<Rehearsal> rehearsals;
  std::vector<SentCopy> copies;
  std::vector<SentCopy> answers;
  std::vector<SentCopy> pieces;  // the fragments that it was cut into, but for the last
};

}  // namespace weir
