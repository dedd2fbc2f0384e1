// Lays a plan out as the XDP program reads it (bpf/plan_format.h). It needs no kernel.
#pragma once

#include <string>

#include "weir/xdp/bpf/plan_format.h"
#include "weir/xdp/plan.h"

namespace weir {

// The tests from here on are for the changes that come once the plan is made.
inline constexpr size_t kFirstPendingTest = PlanLimits().tests + WEIR_MET + 1;

// The steps behind a table's own, which patches may use.
struct SpareSteps {
  size_t next = 0;
  size_t end = 0;
};
struct GroupSpare {
  SpareSteps narrow;
  SpareSteps wide;
};

struct PlanImage {
  std::unique_ptr<weir_plan> head;
  Bytes tables;
  size_t tables_at = 0;
  size_t size = 0;                // with the counters, which start as zeros
  std::vector<GroupSpare> spare;  // by group
};

// The plan must be within the default PlanLimits.
PlanImage make_plan_image(XdpPlan plan, std::span<const std::string> ports, unsigned cpus);

}  // namespace weir
