#include "weir/cls/registry.h"

#include "weir/cls/bpf/bpf.h"
#include "weir/cls/flower/flower.h"
#include "weir/cls/u32/u32.h"

namespace weir {
namespace {

std::vector<const StageType*>& stage_types() {
  static std::vector<const StageType*> types = {
      &flower_type(),
      &u32_type(),
      &bpf_type(),
  };
  return types;
}

}  // namespace

const StageType* find_stage_type(std::string_view name) {
  for (const StageType* type : stage_types()) {
    if (type->name() == name) return type;
  }
  return nullptr;
}

std::vector<std::string_view> stage_type_names() {
  std::vector<std::string_view> names;
  for (const StageType* type : stage_types()) names.push_back(type->name());
  return names;
}

}  // namespace weir
