#pragma once

#include <string>

#include "weir/packet/port_spec.h"
#include "weir/pipeline/policy.h"
#include "weir/replay/probe.h"

namespace weir {

enum class ExplainFormat : uint8_t { Text, Json };

// Follows one packet through the policy: each stage, the rule that matched with its place in `rule_file`, the
// actions and the verdict. Ends with a newline. Changes no counter. Only the writer's thread may call it.
// Throws InputError if the probe names an unknown port.
std::string explain(Policy& policy, std::string_view rule_file, const HostSpec& host, const Probe& probe,
                    ExplainFormat format);

}  // namespace weir
