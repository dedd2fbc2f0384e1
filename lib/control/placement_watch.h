#pragma once

#include <unordered_map>

#include "weir/control/reply.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// Tells whoever makes a change if that moves other rules out of XDP. Server thread only.
class PlacementWatch {
 public:
  explicit PlacementWatch(const Policy& policy);  // before the change
  void report(Reply& reply) const noexcept;       // after it

  // False for a ban and the like, which come too often to be watched and fit among any number of others.
  static bool is_worth_it(const Change& change);

 private:
  struct Before {
    bool in_kernel = false;
    bool diverts = false;
  };

  bool can_forecast() const;
  std::string describe(size_t stage, std::string_view rule) const;

  const Policy& policy_;
  std::unordered_map<std::string, Before> before_;  // by describe()
};

}  // namespace weir::control
