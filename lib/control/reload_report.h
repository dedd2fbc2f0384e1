// A reload's differences for people and for programs. Each must be called before the plan is committed.
#pragma once

#include <string>
#include <vector>

#include "weir/control/reload_plan.h"

namespace weir::control {

// Which of "stages", "default", "malformed", "host" and "control" differ.
std::vector<std::string_view> changed_settings(const Config& now, const Config& next, bool sets_change);

// Such as "2 added, 1 removed, 40 unchanged; changed: host".
std::string summarize_reload(const ReloadPlan& plan, std::span<const std::string_view> settings);

// A line for each rule that differs, up to `most`.
std::string differences_text(const ReloadPlan& plan, size_t most);

// The members of a JSON object, without its braces.
std::string differences_json(const ReloadPlan& plan, std::span<const std::string_view> settings);

}  // namespace weir::control
