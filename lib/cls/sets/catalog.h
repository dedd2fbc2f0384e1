#pragma once

#include <map>
#include <memory>
#include <string>

namespace weir::sets {

class AddressSet;

inline constexpr size_t kMaxSets = 1024;

// One version of every set, by name. A set that a change leaves alone keeps its pointer.
using Catalog = std::map<std::string, std::shared_ptr<const AddressSet>, std::less<>>;

// The message for a name that the catalog lacks.
std::string unknown_set(std::string_view name, const Catalog& catalog);

}  // namespace weir::sets
