#pragma once

#include "weir/config/config.h"
#include "weir/modules/sets/lists/set_spec.h"

namespace weir {

// The rule file's `sets`, in its order. They are among a Config's extras.
struct DeclaredSets {
  std::vector<DeclaredSet> all;
};

inline const std::vector<DeclaredSet>& declared_sets(const Config& config) {
  return config.extras.get<DeclaredSets>().all;
}

}  // namespace weir
