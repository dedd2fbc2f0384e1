#pragma once

#include <unordered_map>

#include "weir/modules/police/policer.h"

namespace weir {

class Policy;

// The limits that several rules have together. Each lasts as long as one of those rules. Writer thread only.
class SharedPolicers final : public PolicyPart {
 public:
  explicit SharedPolicers(Policy& /*policy*/) {}

  // All actions that are made for one `key` take from one bucket.
  std::unique_ptr<Action> share(ByteView key, const PoliceSpec& spec);

 private:
  std::unordered_map<Bytes, std::weak_ptr<const Action>> policers_;
  size_t tidy_at_ = 0;
};

}  // namespace weir
