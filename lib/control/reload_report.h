// A reload's differences for people and for programs. Each must be called before the plan is committed.
#pragma once

#include <string>
#include <vector>

#include "weir/control/daemon_part.h"
#include "weir/control/reload_plan.h"

namespace weir::control {

// The keys of the rule file that differ, but for the rules.
std::vector<std::string_view> changed_settings(const Config& now, const Config& next,
                                               std::span<const std::unique_ptr<ReloadStep>> steps);

// Such as "2 added, 1 removed, 40 unchanged; changed: host".
std::string summarize_reload(const ReloadPlan& plan, std::span<const std::string_view> settings);

// A line for each rule that differs, up to `most`.
std::string differences_text(const ReloadPlan& plan, size_t most);

// As members of a JSON object.
void write_differences(JsonWriter& json, const ReloadPlan& plan, std::span<const std::string_view> settings);

}  // namespace weir::control
