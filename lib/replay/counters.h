// A policy's counters for people and for programs. Only the writer's thread may call these.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "weir/pipeline/policy.h"
#include "weir/telemetry/report.h"

namespace weir {

struct CounterOptions {
  // What `host` passed before any stage. It is shown apart, and added to the totals and to the verdict
  // `pass`.
  std::optional<Traffic> host;
  // The text lists at most this many rules of a stage: the busiest, if it has more. JSON always lists all.
  size_t most_rules = 50;
  // Without what the modules take long to gather.
  bool brief = false;
};

// All but the counters of each rule, which may be millions.
Report counter_report(const Policy& policy, const CounterOptions& options = {});

// One line: the report's members, and `rules`.
std::string counters_json(const Report& report, const Policy& policy);
std::string counters_json(const Policy& policy, const CounterOptions& options = {});

// Tables, ending with a newline.
std::string counters_text(const Policy& policy, const CounterOptions& options = {});

}  // namespace weir
