// The `balance` action as rules name it. Its services are in balance/.
#pragma once

#include "weir/pipeline/action.h"

namespace weir {

// Writer thread only.
class ServiceDirectory {
 public:
  virtual ~ServiceDirectory() = default;
  // Throws InputError if there is no such service.
  virtual std::unique_ptr<Action> make_action(std::string_view service) = 0;
};

// Its argument is the service's name.
const ActionType& balance_type();

std::string unknown_service_message(std::string_view name, std::span<const std::string_view> known);

}  // namespace weir
