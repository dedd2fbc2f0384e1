// Finds rules that can never win, because one rule ahead of them takes all their packets.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "weir/config/config.h"

namespace weir {

struct Shadow {
  size_t rule = 0;  // both are indexes into the rules
  size_t by = 0;
};

// For the rules of a flower stage, in the file's order. Never wrong. The work for each rule is bounded, so a
// shadow can be missed among thousands of rules that differ only in scattered masks or in several lists at
// once.
std::vector<Shadow> find_shadows(std::span<const RuleSpec> rules, std::span<const std::string> ports);

// Each as "FILE:LINE:COLUMN: warning: ...".
std::vector<std::string> shadow_warnings(const Config& config);

}  // namespace weir
