#pragma once

#include <memory>
#include <vector>

#include "weir/client/wire.h"

namespace weir::control {

// A message from a client, as far as it has arrived. Its frames stay in place, so views into them last.
struct Request {
  struct Frame {
    std::unique_ptr<char[]> data;
    size_t size = 0;
    ByteView records() const { return {data.get(), size}; }
  };

  wire::Type type = wire::Type::Batch;
  bool dry_run = false;
  std::vector<Frame> frames;
  size_t records = 0;
  size_t cost = 0;  // the memory that it takes, with what decoding will take
};

}  // namespace weir::control
