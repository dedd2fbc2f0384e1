// Sorts matches into the groups of a plan, within its limits.
#pragma once

#include <map>

#include "weir/xdp/tier/plan_sets.h"

namespace weir::tier {

enum class Fit : uint8_t { Exact, TooComplex, TooManyShapes, Full };

class Grouping {
 public:
  Grouping(std::vector<PlanGroup>& groups, const PlanLimits& limits, const sets::Catalog& sets)
      : groups_(groups), limits_(limits), sets_(sets) {}

  // Later entries share no group with earlier ones. `default` always gets the one group that it needs.
  void begin_stage(bool is_default) {
    first_of_stage_ = groups_.size();
    spare_groups_ = is_default ? 1 : 0;
  }

  // Takes the match for the calls below, whose ranks must not fall.
  void read(ByteView match);

  // Adds an entry that exactly the match's packets meet. If it cannot, it adds nothing and says why.
  Fit add_exact(PlanRank rank, Holding holding);

  // Adds one that more packets may meet, or returns false.
  bool add_wider(PlanRank rank, Holding holding);

  // After the last entry: puts the sets' addresses into the groups.
  PlanSets finish();

 private:
  struct FieldTerms {
    Field field;
    std::span<const Term> terms;
    bool has_set;
    bool can_be_key;
  };

  template <class Keep>
  void encode(Keep keep);
  Fit add(const FieldTerms* key, PlanRank rank, bool may_open_group);
  size_t span_cost(const FieldTerms& key);
  sets::Addresses left_by_negation(const FieldTerms& key, PlanRank rank);
  void add_spans(size_t group, const FieldTerms& key, PlanRank rank);
  void note_use(const Term& set, PlanRank rank);

  std::vector<PlanGroup>& groups_;
  const PlanLimits limits_;
  const sets::Catalog& sets_;
  size_t first_of_stage_ = 0;
  size_t spare_groups_ = 0;
  size_t tests_ = 0;
  size_t spans_ = 0;
  std::map<const sets::AddressSet*, size_t> set_costs_;
  PlanSets plan_sets_;

  Holding holding_ = Holding::Always;
  std::vector<Term> terms_;
  std::vector<FieldTerms> fields_;
  Bytes shared_;  // as encode left it
  size_t shared_tests_ = 0;
};

}  // namespace weir::tier
