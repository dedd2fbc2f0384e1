#include "weir/import/ovs/tables.h"

#include <fmt/core.h>

#include "weir/pipeline/spec.h"

namespace weir::ovs {
namespace {

constexpr size_t kMostCases = 4096;

struct Table {
  std::vector<DraftRule> rules;
  bool probes_tag = false;
  bool probes_label = false;
  unsigned jumps = 0;  // the most that a packet has made when it gets here
};

bool is_within(const Values& narrow, const Values& wide) {
  return std::ranges::all_of(wide, [&](const auto& wanted) {
    const auto held = narrow.find(wanted.first);
    return held != narrow.end() && (wanted.second.mask & ~held->second.mask) == 0 &&
           !held->second.contradicts(wanted.second);
  });
}

std::vector<DraftRule> rules_of_flow(const Flow& flow, const Bridge& bridge, const MarkLayout& marks) {
  std::vector<std::pair<Values, Deeds>> found;
  Cases cases(flow.match);
  size_t count = 0;
  do {
    if (++count > kMostCases)
      throw InputError(
          fmt::format("this flow needs more than {} rules; match on more of what it changes", kMostCases),
          flow.at);
    if (auto deeds = translate_actions(flow, cases, bridge, marks))
      found.emplace_back(cases.match(), std::move(*deeds));
  } while (cases.next());
  // A case that ends as a wider one does, just before it, needs no rule.
  for (size_t i = found.size(); i-- > 1;) {
    if (found[i - 1].second == found[i].second && is_within(found[i - 1].first, found[i].first))
      found.erase(found.begin() + static_cast<ptrdiff_t>(i) - 1);
  }

  std::vector<DraftRule> rules;
  for (const auto& [match, deeds] : found) {
    for (std::string& text : translate_match(match, bridge, marks, flow.at)) {
      const std::string suffix = rules.empty() ? "" : fmt::format(".{}", rules.size() + 1);
      rules.push_back({fmt::format("line{}{}", flow.at.line, suffix), std::move(text), deeds, flow.at,
                       UINT16_MAX - flow.priority, flow.seconds_left});
    }
  }
  return rules;
}

class TablePlanner {
 public:
  TablePlanner(const Bridge& bridge, const MarkLayout& marks, Listener& listener)
      : bridge_(bridge), marks_(marks), listener_(listener) {}

  std::vector<DraftStage> plan() {
    tables_[0];
    for (const Flow& flow : bridge_.flows) listener_.attempt([&] { add(flow); });
    for (auto& [number, table] : tables_) {
      std::stable_sort(
          table.rules.begin(), table.rules.end(),
          [](const DraftRule& left, const DraftRule& right) { return left.priority < right.priority; });
      for (DraftRule& rule : table.rules) listener_.attempt([&, from = number] { link(from, rule); });
    }

    std::vector<DraftStage> stages;
    if (bridge_.fragments == Bridge::Fragments::Drop)
      stages.push_back({"fragments", {}, {{"drop", "eth_type: [ipv4, ipv6], ip_flags: frag"}}});
    for (auto& [number, table] : tables_) {
      if (table.probes_label)
        stages.push_back(probe(entrance(number), Slot::BottomLabel, "at: 2, size: 1, value: 1, mask: 1"));
      if (table.probes_tag)
        stages.push_back(probe(fmt::format("table{}/tag", number), Slot::Tagged, "vlan_id: 0-4095"));
      const bool takes_all = std::any_of(table.rules.begin(), table.rules.end(), [](const DraftRule& rule) {
        return rule.match.empty() && !rule.seconds_left;
      });
      if (!takes_all && number != tables_.rbegin()->first)
        table.rules.push_back({.name = "miss", .priority = UINT16_MAX + 1});
      stages.push_back({fmt::format("table{}", number), {}, std::move(table.rules)});
    }
    return stages;
  }

 private:
  void add(const Flow& flow) {
    const std::vector<DraftRule> rules = rules_of_flow(flow, bridge_, marks_);
    if (rules.empty()) return listener_.warning(flow.at, "no packet can match this flow, so it is left out");
    Table& table = tables_[flow.table];
    table.rules.insert(table.rules.end(), rules.begin(), rules.end());
    table.probes_tag = table.probes_tag || needs_lack_of_tag(flow.match);
    table.probes_label = table.probes_label || flow.match.contains(Slot::BottomLabel);
  }

  std::string entrance(unsigned table) const {
    const Table& entered = tables_.at(table);
    return fmt::format("table{}{}", table,
                       entered.probes_label ? "/label"
                       : entered.probes_tag ? "/tag"
                                            : "");
  }

  // A stage that notes in the mark whether the packet meets `match`.
  DraftStage probe(const std::string& name, Slot slot, const char* match) const {
    const auto noting = [&](unsigned bit) {
      return Deeds{{mark_action(marks_.to_write(slot, {bit, 1}))}, "next"};
    };
    return {name, {}, {{"yes", match, noting(1)}, {"no", "", noting(0)}}, slot == Slot::BottomLabel};
  }

  // An empty table drops the packet, which is the verdict that the rule has so far.
  void link(unsigned from, DraftRule& rule) {
    const auto target = rule.deeds.table ? tables_.find(*rule.deeds.table) : tables_.end();
    if (target == tables_.end()) return;
    const bool is_next = target == tables_.upper_bound(from);
    rule.deeds.verdict = is_next ? "next" : fmt::format("{{goto: {}}}", entrance(target->first));
    const unsigned jumps = tables_[from].jumps + (is_next ? 0 : 1);
    if (jumps > kMaxJumps)
      throw InputError(
          fmt::format("a packet could make more than {} jumps over other tables to get here", kMaxJumps),
          rule.at);
    if (target->first > from) target->second.jumps = std::max(target->second.jumps, jumps);
  }

  const Bridge& bridge_;
  const MarkLayout& marks_;
  Listener& listener_;
  std::map<unsigned, Table> tables_;
};

}  // namespace

std::vector<DraftStage> table_stages(const Bridge& bridge, const MarkLayout& marks, Listener& listener) {
  return TablePlanner(bridge, marks, listener).plan();
}

}  // namespace weir::ovs
