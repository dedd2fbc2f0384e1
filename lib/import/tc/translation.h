// From a hook's filters to stages. Neighbouring priorities of one kind share a stage wherever that keeps
// their meaning, since one lookup is faster than two.
#pragma once

#include "weir/import/tc/hook.h"

namespace weir::tc {

struct PlannedRule {
  Position at;                   // of its filter; line 0 for a rule that only keeps tc's meaning
  std::string keys;              // as StageType::print gives them
  std::optional<Effect> effect;  // none for a link that gives no verdict
  std::string name;              // if it has no filter
  std::string comment;
};

struct PlannedStage {
  Kind kind;
  std::vector<PlannedRule> rules;
};

// The stages of one chain. Throws InputError at a filter that cannot be expressed.
std::vector<PlannedStage> plan_chain(const Hook& hook, uint32_t chain, ScriptListener& listener);

// Each appends the stages for a run of priorities of its kind.
using Run = std::span<const Priority* const>;
void plan_flower(const Hook& hook, Run run, std::vector<PlannedStage>& stages, ScriptListener& listener);
void plan_bpf(const Hook& hook, Run run, std::vector<PlannedStage>& stages);
void plan_u32(const Hook& hook, Run run, std::vector<PlannedStage>& stages, ScriptListener& listener);

// Throws InputError unless `indev` is absent, or true of all that reaches the hook.
void require_no_in_device(const Hook& hook, const Filter& filter);

// Warns of filters in u32 tables that no link reaches.
void report_unlinked_tables(const Hook& hook, ScriptListener& listener);

}  // namespace weir::tc
