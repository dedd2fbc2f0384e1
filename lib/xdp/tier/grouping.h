// Sorts matches into the groups of a drop plan, within its limits.
#pragma once

#include <map>

#include "weir/cls/sets/catalog.h"
#include "weir/cls/sets/ranges.h"
#include "weir/xdp/early_drop.h"

namespace weir::tier {

enum class Fit : uint8_t { Exact, TooComplex, TooManyShapes, Full };

class Grouping {
 public:
  Grouping(std::vector<DropGroup>& groups, const DropLimits& limits, const sets::Catalog& sets)
      : groups_(groups), limits_(limits), sets_(sets) {}

  // Later entries share no group with earlier ones. `default` always gets the one group that it needs.
  void begin_stage(bool is_default) {
    first_of_stage_ = groups_.size();
    spare_groups_ = is_default ? 1 : 0;
  }

  // Takes the match for the calls below, whose ranks must not fall.
  void read(ByteView match);

  // Adds an entry that exactly the match's packets meet. If it cannot, it adds nothing and says why.
  Fit add_exact(DropRank rank);

  // Adds one that more packets may meet, or returns false.
  bool add_wider(DropRank rank);

  // By name, the first rank that depends on a set's contents.
  std::map<std::string, DropRank, std::less<>> set_ranks;

 private:
  struct FieldTerms {
    Field field;
    std::span<const Term> terms;
    bool has_set;
    bool can_be_key;
  };

  template <class Keep>
  void encode(Keep keep);
  Fit add(const FieldTerms* key, DropRank rank, bool may_open_group);
  size_t span_cost(const FieldTerms& key);
  sets::Addresses left_by_negation(const FieldTerms& key, DropRank rank);
  void add_spans(DropGroup& group, const FieldTerms& key, DropRank rank);

  std::vector<DropGroup>& groups_;
  const DropLimits limits_;
  const sets::Catalog& sets_;
  size_t first_of_stage_ = 0;
  size_t spare_groups_ = 0;
  size_t tests_ = 0;
  size_t spans_ = 0;
  std::map<const sets::AddressSet*, size_t> set_costs_;

  std::vector<Term> terms_;
  std::vector<FieldTerms> fields_;
  Bytes shared_;  // as encode left it
  size_t shared_tests_ = 0;
};

}  // namespace weir::tier
