#include "weir/xdp/tier/plan_sets.h"

#include "weir/cls/sets/address_set.h"

namespace weir::tier {
namespace {

// Calls visit(span) for each part of the range that has one rank.
template <class Value, class Visit>
void for_each_rank(const std::vector<RankStep<Value>>& steps, const sets::AnyRange& range, Visit visit) {
  auto step =
      std::ranges::upper_bound(steps, static_cast<Value>(range.first), {}, &RankStep<Value>::start) - 1;
  for (; step != steps.end() && step->start <= range.last; ++step) {
    const FieldValue last = step + 1 != steps.end() ? step[1].start - 1 : range.last;
    visit(RankedSpan<FieldValue>{std::max<FieldValue>(step->start, range.first), std::min(last, range.last),
                                 step->rank});
  }
}

std::vector<RankStep<FieldValue>> ranks_within(const PlanSets::Group& group, const sets::AnyRange& range,
                                               const sets::Catalog& now) {
  std::vector<RankedSpan<FieldValue>> spans;
  const auto keep = [&](const RankedSpan<FieldValue>& span) { spans.push_back(span); };
  range.ipv6 ? for_each_rank(group.wide, range, keep) : for_each_rank(group.narrow, range, keep);
  const sets::Addresses region = sets::Addresses::of({&range, 1});
  for (const auto& member : group.sets) {
    const auto set = now.find(member.first);
    if (set == now.end()) continue;
    set->second->within(region).view().for_each([&](const sets::AnyRange& held) {
      keep({held.first, held.last, member.second});
    });
  }
  return flatten(std::move(spans));
}

}  // namespace

std::vector<RankPatch> PlanSets::patches(const Changes& changes, const sets::Catalog& now) const {
  std::vector<RankPatch> all;
  for (const auto& group : groups) {
    sets::Addresses changed;
    for (const auto& [name, addresses] : changes) {
      if (group.second.sets.contains(name)) changed = sets::unite(changed, addresses);
    }
    changed.view().for_each([&](const sets::AnyRange& range) {
      for_each_rank(ranks_within(group.second, range, now), range, [&](const RankedSpan<FieldValue>& span) {
        all.push_back({group.first, range.ipv6, span});
      });
    });
  }
  return all;
}

}  // namespace weir::tier
