// Where a plan has the addresses of sets, so that their changes can be patched into it.
#pragma once

#include <map>

#include "weir/cls/sets/catalog.h"
#include "weir/cls/sets/ranges.h"
#include "weir/xdp/rank_steps.h"

namespace weir::tier {

// Plain values, for any thread.
struct PlanSets {
  struct Use {
    PlanRank first = kNoRank;  // the lowest rank that depends on the set
    bool on_source = false;
    bool on_destination = false;
    bool negated = false;  // somewhere, and there it takes no patches
  };
  // One whose key takes in sets.
  struct Group {
    std::map<std::string, PlanRank, std::less<>> sets;  // with the lowest rank of each
    // The ranks that it has without them.
    std::vector<RankStep<uint32_t>> narrow;
    std::vector<RankStep<FieldValue>> wide;
  };

  // By set, the addresses that have come or gone.
  using Changes = std::map<std::string, sets::Addresses, std::less<>>;

  // The ranks of those addresses with the sets as they are `now`, group by group.
  std::vector<RankPatch> patches(const Changes& changes, const sets::Catalog& now) const;

  std::map<std::string, Use, std::less<>> uses;
  std::map<size_t, Group> groups;  // by their place in the plan
};

}  // namespace weir::tier
