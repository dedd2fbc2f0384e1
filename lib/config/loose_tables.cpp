#include "weir/config/loose_tables.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "weir/base/text.h"
#include "weir/cls/registry.h"
#include "weir/cls/u32/match.h"

namespace weir {
namespace {

// For each table with rules, those that they link to. The stage's own has the empty name.
using TableLinks = std::map<std::string_view, std::set<std::string_view>>;

std::set<std::string_view> reached_tables(const TableLinks& links) {
  std::set<std::string_view> reached;
  for (std::vector<std::string_view> next{""}; !next.empty();) {
    const std::string_view table = next.back();
    next.pop_back();
    if (reached.insert(table).second && links.contains(table))
      next.insert(next.end(), links.at(table).begin(), links.at(table).end());
  }
  return reached;
}

}  // namespace

std::vector<std::string> loose_table_warnings(const Config& config) {
  std::vector<std::string> warnings;
  u32::Match match;
  for (size_t stage = 0; stage < config.rules.size(); ++stage) {
    if (config.layout.stages[stage].type != find_stage_type("u32")) continue;
    const std::vector<RuleSpec>& rules = config.rules[stage];
    TableLinks links;
    for (const RuleSpec& rule : rules) {
      u32::decode(rule.match, match);
      links[match.table].insert(match.linked_table);
    }
    const std::set<std::string_view> reached = reached_tables(links);
    std::set<std::string_view> mentioned;
    for (size_t rule = 0; rule < rules.size(); ++rule) {
      u32::decode(rules[rule].match, match);
      const auto warn = [&](std::string_view table, std::string_view fault) {
        if (!mentioned.insert(table).second) return;
        warnings.push_back(config.warning(config.position(stage, rule),
                                          fmt::format("the table {} {}", quote_for_message(table), fault)));
      };
      if (!reached.contains(match.table))
        warn(match.table, "is reached by no `link`, so its rules never match");
      if (match.link && !links.contains(match.linked_table))
        warn(match.linked_table, "has no rules; put some in it with `table`");
    }
  }
  return warnings;
}

}  // namespace weir
