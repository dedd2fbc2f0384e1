#pragma once

#include <set>

#include "weir/modules/detect/attack_record.h"
#include "weir/pipeline/policy.h"

namespace weir::detect {

// Keeps the attacks' rules in their stages. Writer thread only.
class Mitigation {
 public:
  struct Wanted {
    std::string_view stage;
    const AttackRule* rule;
  };

  explicit Mitigation(Policy& policy) : policy_(policy) {}

  // In one commit, adds those that are missing and deletes its others. A user's rule that has taken one's
  // name is left alone. Throws Error or std::bad_alloc, with nothing changed.
  void enforce(std::span<const Wanted> wanted);

 private:
  using Place = std::pair<std::string, std::string>;  // a stage and a rule

  std::optional<Origin> origin_of(const Place& place) const;

  Policy& policy_;
  std::set<Place> placed_;
};

}  // namespace weir::detect
