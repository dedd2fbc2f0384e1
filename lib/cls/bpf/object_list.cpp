#include "weir/cls/bpf/object_list.h"

#include <algorithm>

#include "weir/cls/bpf/object_program.h"
#include "weir/cls/sdk_bridge.h"

namespace weir::bpf {

ObjectList ObjectList::after(const StageUpdate& update, std::vector<Rule> added) const {
  ObjectList next;
  next.rules_ = std::move(added);
  for (const Rule& rule : rules_) {
    const std::optional<StageRule> now = update.rules.by_id(rule.id);
    if (now && now->order == rule.order) next.rules_.push_back(rule);
  }
  if (next.empty()) return next;
  std::sort(next.rules_.begin(), next.rules_.end(),
            [](const Rule& a, const Rule& b) { return a.order < b.order; });
  // A rule may be removed and added again at the same place.
  next.rules_.erase(std::unique(next.rules_.begin(), next.rules_.end(),
                                [](const Rule& a, const Rule& b) { return a.id == b.id; }),
                    next.rules_.end());

  const auto has_moved = [&](const StageRule& rule) {
    return rule.id < orders_->capacity() && (*orders_)[rule.id] != 0;
  };
  const bool shares = orders_ && std::none_of(update.added.begin(), update.added.end(), has_moved);
  next.orders_ = shares ? orders_ : std::make_shared<OrderTable>();
  OrderTable& orders = *next.orders_;
  orders.cover(update.rules.id_limit() - 1);
  for (const StageRule& rule : update.added) orders[rule.id] = rule.order + 1;
  for (RuleId id = 0; !shares && id < update.rules.id_limit(); ++id) {
    if (const std::optional<StageRule> rule = update.rules.by_id(id)) orders[id] = rule->order + 1;
  }
  return next;
}

void ObjectList::forget(RuleId id) const noexcept {
  if (orders_ && id < orders_->capacity()) (*orders_)[id] = 0;
}

void ObjectList::overrule(const Burst& burst, PacketMask packets, Matches& found) const noexcept {
  for (const Rule& rule : rules_) {
    for (const unsigned i : Bits(packets)) {
      if (found.rule[i] != kNoRule && (*orders_)[found.rule[i]] <= rule.order)
        packets &= ~(PacketMask{1} << i);
    }
    if (packets == 0) return;
    ObjectProgram::Runner runner(*rule.program, found.trial);
    for (const unsigned i : Bits(packets)) {
      const uint32_t result = runner.run(describe_packet(burst, i));
      if (result != WEIR_NO_MATCH) record_result(found, i, rule.id, result);
    }
  }
}

}  // namespace weir::bpf
