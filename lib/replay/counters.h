// A policy's counters for people and for programs. Only the writer's thread may call these.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "weir/pipeline/policy.h"

namespace weir {

struct CounterOptions {
  // What `host` passed before any stage. It is shown apart, and added to the totals and to the verdict
  // `pass`.
  std::optional<Traffic> host;
  // The text lists at most this many rules of a stage: the busiest, if it has more. JSON always lists all.
  size_t most_rules = 50;
  // JSON without what takes long to gather: it has no "rules" and no "services".
  bool brief = false;
};

// The members of a JSON object, without its braces so that the caller can add more:
//   "packets":N,"bytes":N,"verdicts":{"drop":{"packets","bytes"},...},"default":{...},"malformed":{CAUSE:{...}},
//   "stages":[{"name","type","rules","packets","bytes"}],"rules":[{"stage","name","packets","bytes"}]
std::string counters_json(const Policy& policy, const CounterOptions& options = {});

// Tables, ending with a newline.
std::string counters_text(const Policy& policy, const CounterOptions& options = {});

}  // namespace weir
