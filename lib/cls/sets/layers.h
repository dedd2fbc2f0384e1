#pragma once

#include "weir/cls/sets/ranges.h"

namespace weir::sets {

// A prefix that puts its addresses in a set or keeps them out.
struct Layer {
  AnyRange prefix;
  bool in = true;
  uint64_t rank = 0;
};

struct Flattened {
  Addresses in;
  Addresses out;
};

// Each address goes by the layer of the highest rank that covers it, and among equals by the smallest.
Flattened flatten(std::vector<Layer> layers);

}  // namespace weir::sets
