#include <array>

#include "weir/act/action.h"
#include "weir/act/police.h"
#include "weir/act/sample.h"
#include "weir/act/swap_mac.h"
#include "weir/act/vlan.h"

namespace weir {
namespace {

auto action_types() {
  return std::array{
      &police_type(), &pop_vlan_type(), &push_vlan_type(), &sample_type(), &swap_mac_type(),
  };
}

}  // namespace

const ActionType* find_action_type(std::string_view name) {
  for (const ActionType* type : action_types()) {
    if (type->name() == name) return type;
  }
  return nullptr;
}

std::vector<std::string_view> action_type_names() {
  std::vector<std::string_view> names;
  for (const ActionType* type : action_types()) names.push_back(type->name());
  return names;
}

}  // namespace weir
