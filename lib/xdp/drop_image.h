// Lays a drop plan out as the XDP program reads it (xdp/drop_format.h). It needs no kernel.
#pragma once

#include <string>

#include "weir/xdp/early_drop.h"
#include "weir/xdp/bpf/drop_format.h"

namespace weir {

struct DropImage {
  std::unique_ptr<weir_plan> head;
  Bytes tables;
  size_t tables_at = 0;
  size_t size = 0;  // with the rates and counters, which start as zeros
};

// The plan must be within the default DropLimits.
DropImage make_drop_image(DropPlan plan, std::span<const std::string> ports, unsigned cpus);

}  // namespace weir
