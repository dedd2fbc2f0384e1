// The verdict `route`: its action, and its share of a policy.
#pragma once

#include <deque>

#include "weir/modules/route/router.h"

namespace weir {
class Policy;
}

namespace weir::route {

const ActionType& route_type();

// Writer thread only.
class Routers final : public PolicyPart {
 public:
  explicit Routers(Policy& policy) : policy_(policy) {}

  // The workers get a hook for as long as one of these is left.
  std::unique_ptr<Action> make_action();

  void plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) override;
  void add_counters(Report& stats, bool brief) override;
  std::string counters_text(size_t most_rows) override;
  void explain(const Notes& notes) override;

 private:
  struct Figure {
    std::string_view key;
    std::string_view text;
    uint64_t packets;
  };
  std::vector<Figure> figures() const;

  Policy& policy_;
  Tables* tables_ = nullptr;
  std::shared_ptr<std::deque<Router>> routers_;  // one for each worker, and the last for trials
  std::weak_ptr<const void> in_use_;             // each action holds it
};

}  // namespace weir::route
