// What becomes of one packet, step by step.
#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "weir/packet/match.h"
#include "weir/packet/port_spec.h"
#include "weir/pipeline/policy.h"
#include "weir/replay/probe.h"
#include "weir/telemetry/report.h"

namespace weir {

struct Step {
  size_t stage = 0;
  bool skipped = false;            // the stage is limited to other ports or queues
  bool monitor = false;            // its rule is counted, and not obeyed
  std::optional<RuleSpec> rule;    // lasts until the policy changes
  std::optional<Verdict> decided;  // what the stage chose itself, in place of the rule's verdict
};

struct PacketTrace {
  PortIndex in_port = 0;
  uint16_t queue = 0;
  std::vector<Term> fields;  // as it arrived; without in_port, and none if it is malformed
  std::optional<size_t> host_entry;
  Malformed malformed = Malformed::No;
  std::vector<Step> steps;
  bool by_default = false;
  DropCause dropped = DropCause::None;  // by an action of the last step's rule

  Verdict verdict = Verdict::Pass;
  PortIndex out_port = 0;  // for Tx and Forward
  std::bitset<kMaxPorts> copied_to;

  // What the modules have to say; see PolicyPart::Notes.
  std::string before_stages;
  std::string after_stages;
  Report notes;
};

// Changes no counter, and takes the packet to be within every rate limit. Only the writer's thread may call
// it. Throws InputError if the probe's port is unknown.
PacketTrace follow(Policy& policy, const HostSpec& host, const Probe& probe);

}  // namespace weir
