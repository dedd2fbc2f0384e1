#pragma once

#include <functional>

#include "weir/modules/route/table/tables.h"
#include "weir/pipeline/policy_part.h"

namespace weir {
class Policy;
}

namespace weir::route {

// A policy's tables, which are filled when a module first needs them. Writer thread only.
class Routes final : public PolicyPart {
 public:
  explicit Routes(Policy& policy) : policy_(policy) {}

  // Before the first commit. `fill` becomes the tables' editor. Without it they stay unknown.
  void fill_with(std::function<void(Tables&)> fill) { fill_ = std::move(fill); }

  // They last as long as the policy. The first call waits until they are filled, and may throw Error.
  Tables& use();
  const Tables* in_use() const { return filled_ ? tables_.get() : nullptr; }

  std::chrono::milliseconds maintain() noexcept override;

 private:
  Policy& policy_;
  std::function<void(Tables&)> fill_;
  std::unique_ptr<Tables> tables_;
  bool filled_ = false;
  std::optional<uint64_t> grace_period_;
};

}  // namespace weir::route
