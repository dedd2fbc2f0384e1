#include "weir/cls/sets/catalog.h"

#include <vector>

#include "weir/base/text.h"

namespace weir::sets {

std::string unknown_set(std::string_view name, const Catalog& catalog) {
  std::vector<std::string_view> names;
  for (const auto& [known, set] : catalog) names.push_back(known);
  return "there is no set " + quote_for_message(name) +
         (names.empty() ? "; declare it under `sets` in the rule file" : suggest(name, names));
}

}  // namespace weir::sets
