#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "weir/base/counter.h"
#include "weir/cls/stage.h"
#include "weir/pipeline/flow_report.h"

namespace weir {

class RuleTable;
struct PolicyTotals;

// Where a rule is applied.
struct Placement {
  bool in_kernel = false;
  std::string why_not;
  bool diverts = false;    // its packets go on to later rules, which then get them in a worker too
  std::string why_unheld;  // set if the kernel cannot apply it even while no worker is there
  Traffic counted_there;   // part of the rule's counters
};

// Gives some packets their verdict before they reach a worker, from a copy of the rules. The policy tells it
// of each change, and adds its counters to the workers'. Writer thread only.
class Offload {
 public:
  virtual ~Offload() = default;

  // Before workers can see the change, which may yet fail.
  virtual void layout_will_change() noexcept = 0;
  virtual void rules_will_change(const RuleTable& table, const StageUpdate& update) noexcept = 0;
  virtual void sets_will_change(const sets::Catalog& before, const sets::Catalog& after) noexcept = 0;
  virtual void tap_will_open() noexcept {}
  // Whether TCP resets must reach the workers from now on; see Snapshot::reads_resets.
  virtual void leave_resets(bool to_workers) noexcept = 0;

  // Once they can. These ids, or this table's address, may come to stand for something else.
  virtual void rules_left(const RuleTable& table, std::span<const RuleId> ids) noexcept = 0;
  virtual void stage_left(const RuleTable& table) noexcept = 0;

  // The commit is complete, and about to return.
  virtual void committed() noexcept = 0;

  // Some tracked connections have just been forgotten. When tracking begins, ends or moves to another stage,
  // layout_will_change is called instead.
  virtual void connections_flushed() noexcept {}

  // As Policy::maintain.
  virtual std::chrono::milliseconds maintain() noexcept = 0;

  virtual Traffic rule_traffic(const RuleTable& table, RuleId id) const = 0;
  virtual Traffic stage_traffic(const RuleTable& table) const = 0;
  virtual void add_totals(PolicyTotals& totals) const = 0;

  // The stage behind the last one stands for `default`.
  virtual Placement placement(size_t stage, RuleId id) const = 0;
  // Visits every rule, and `default`, with the placement that it will have. It takes as long as making the
  // copy.
  using PlacementVisitor =
      std::function<void(size_t stage, std::string_view rule, const Placement& placement)>;
  virtual void forecast(const PlacementVisitor& visit) const = 0;
  // Whether the copy is as complete as it will get.
  virtual bool is_settled() const = 0;
  virtual std::optional<FlowReport> flow_report() const { return std::nullopt; }
};

}  // namespace weir
