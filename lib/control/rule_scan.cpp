#include "weir/control/rule_scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "weir/config/rule_text.h"
#include "weir/pipeline/rule_table.h"

namespace weir::control {

bool RuleScan::is_busier(const Pick& left, const Pick& right) {
  return std::tie(right.score.packets, left.stage, left.id) <
         std::tie(left.score.packets, right.stage, right.id);
}

bool RuleScan::work() {
  constexpr size_t kSlice = 16384;
  constexpr std::chrono::minutes kRememberFor{2};
  if (started_ == finished_ && wanted_ <= started_) {
    if (!before_.empty() && std::chrono::steady_clock::now() > finished_at_ + kRememberFor) before_.clear();
    return false;
  }
  if (started_ == finished_) {
    heap_.reserve(most_ + 1);
    stage_ = id_ = 0;
    if (before_.empty()) finished_at_ = {};
    ++started_;
  }
  const size_t stages = policy_.layout().stages.size();
  if (by_ == By::Rate) before_.resize(stages);
  for (size_t left = kSlice; stage_ < stages;) {
    if (left == 0) return true;
    left -= scan_stage(left);
  }
  std::sort_heap(heap_.begin(), heap_.end(), is_busier);
  picks_.swap(heap_);
  heap_.clear();
  const Deadline now = std::chrono::steady_clock::now();
  seconds_ = finished_at_ == Deadline() ? 0 : std::chrono::duration<double>(now - finished_at_).count();
  finished_at_ = now;
  finished_ = started_;
  return true;
}

// Only counters are read, which lie side by side. Returns how many ids it looked at.
size_t RuleScan::scan_stage(size_t most_ids) {
  const RuleTable& table = policy_.table(stage_);
  const Offload* const offload = policy_.offload();
  bool is_known = true;
  if (by_ == By::Rate) {
    Memory& memory = before_[stage_];
    is_known = memory.table == &table;
    memory.by_id.resize(table.id_limit());
  }
  size_t seen = 0;
  for (; id_ < table.id_limit(); ++id_, ++seen) {
    if (seen == most_ids) return seen;
    Traffic traffic;
    if (table.record(id_) != nullptr) {
      traffic = table.traffic(id_);
      if (offload != nullptr) traffic += offload->rule_traffic(table, id_);
    }
    if (by_ == By::Rate) {
      const Traffic then = std::exchange(before_[stage_].by_id[id_], traffic);
      // Counters that have fallen are those of a new rule with an old id.
      if (then.packets <= traffic.packets && then.bytes <= traffic.bytes)
        traffic = {traffic.packets - then.packets, traffic.bytes - then.bytes};
    }
    if (table.record(id_) != nullptr) offer({is_known ? traffic : Traffic(), stage_, id_});
  }
  if (by_ == By::Rate) before_[stage_].table = &table;
  ++stage_;
  id_ = 0;
  return seen;
}

void RuleScan::offer(const Pick& pick) {
  if (heap_.size() == most_ && !is_busier(pick, heap_.front())) return;
  heap_.push_back(pick);
  std::push_heap(heap_.begin(), heap_.end(), is_busier);
  if (heap_.size() <= most_) return;
  std::pop_heap(heap_.begin(), heap_.end(), is_busier);
  heap_.pop_back();
}

void RuleScan::add_to(Report& overview, size_t count) const {
  const std::vector<StageSpec>& stages = policy_.layout().stages;
  Report& rules = overview.list("rules");
  size_t listed = 0;
  for (const Pick& pick : picks_) {
    if (listed == count) break;
    const std::optional<RuleInfo> rule =
        pick.stage < stages.size() ? policy_.rule_by_id(pick.stage, pick.id) : std::nullopt;
    if (!rule) continue;
    const StageSpec& stage = stages[pick.stage];
    ++listed;
    Report& out = rules.object().label("stage", stage.name).label("rule", rule->spec.name);
    out.add("stage", stage.name);
    out.add("name", rule->spec.name);
    out.add_traffic(rule->traffic,
                    Metric::counter("rule_{}_total", "What the rule matched; only of the busiest rules."));
    if (rule->policed)
      out.add("policed", *rule->policed,
              Metric::counter("rule_policed_{}_total", "What exceeded the rule's police."));
    if (by_ != By::Rate) continue;

    const double per_second = seconds_ > 0 ? 1 / seconds_ : 0;
    out.add("verdict", (stage.monitor ? "would " : "") + print_verdict(*rule->spec.treatment));
    out.add("pps", Decimal{static_cast<double>(pick.score.packets) * per_second});
    out.add("bps", Decimal{static_cast<double>(pick.score.bytes) * 8 * per_second});
  }
  size_t all = 0;
  for (size_t stage = 0; stage < stages.size(); ++stage) all += policy_.rule_count(stage);
  overview.add("rules_left_out", all - listed,
               Metric::gauge("rules_not_exported", "Rules that have no series of their own."));
}

}  // namespace weir::control
