#include "weir/import/tc/translation.h"

#include <algorithm>

namespace weir::tc {

void require_no_in_device(const Hook& hook, const Filter& filter) {
  if (!filter.in_device.empty() && hook.devices != std::vector{filter.in_device})
    throw InputError("weir can express `indev` only for flower, on a block that the device is bound to",
                     filter.at);
}

std::vector<PlannedStage> plan_chain(const Hook& hook, uint32_t chain, ScriptListener& listener) {
  std::vector<const Priority*> priorities;
  for (const auto& [number, priority] : hook.chains.at(chain)) priorities.push_back(&priority);
  std::vector<PlannedStage> stages;
  for (auto first = priorities.begin(); first != priorities.end();) {
    const Kind kind = (*first)->kind;
    const auto end =
        std::find_if(first, priorities.end(), [&](const Priority* next) { return next->kind != kind; });
    if (kind == Kind::Flower) plan_flower(hook, Run(first, end), stages, listener);
    if (kind == Kind::Bpf) plan_bpf(hook, Run(first, end), stages);
    if (kind == Kind::U32) plan_u32(hook, Run(first, end), stages, listener);
    first = end;
  }
  std::erase_if(stages, [](const PlannedStage& stage) { return stage.rules.empty(); });
  return stages;
}

}  // namespace weir::tc
