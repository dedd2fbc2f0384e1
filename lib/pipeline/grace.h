#pragma once

#include <cstdint>

#include "weir/base/zeroed_block.h"

namespace weir {

// Tells the writer when every worker has finished the burst that it was in. A worker counts only while it is
// between enter and leave, so one that is idle, or stuck in a driver, holds nothing back.
class GracePeriods {
 public:
  using Token = uint64_t;

  explicit GracePeriods(unsigned workers);

  // That worker's thread.
  void enter(unsigned worker) noexcept;
  void leave(unsigned worker) noexcept;

  // The writer's thread, after it has published.
  Token start() noexcept;
  bool has_passed(Token token) noexcept;

 private:
  ZeroedBlock memory_;
};

}  // namespace weir
