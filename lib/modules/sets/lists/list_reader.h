// Reads block lists in the shapes in which feeds publish them and people save them. docs/sets.md has the
// shapes.
#pragma once

#include "weir/packet/port_spec.h"
#include "weir/modules/sets/lists/address_list.h"
#include "weir/modules/sets/lists/set_spec.h"

namespace weir {

// Both throw InputError, as "SOURCE[:LINE]: cause", if the list cannot be read or leaves a choice open. One
// that only looks like a mistake is returned with its `suspicion`, whatever options.force says.
AddressList read_list(std::string_view bytes, std::string source, std::string_view set_name,
                      const ListOptions& options);
// The file may be gzipped. It must be a regular file, so that a reload cannot hang on it.
AddressList read_list_file(const std::filesystem::path& file, std::string_view set_name,
                           const ListOptions& options);

// Why `next` should not follow a list of `entries_before` unless forced. Empty if nothing speaks against it.
std::string objection_to(const AddressList& next, size_t entries_before);

// A line for each of the first few addresses of `host` that `addresses` holds. `list` may tell where from.
std::vector<std::string> host_overlaps(const HostSpec& host, std::string_view set_name,
                                       const sets::AddressSet& addresses, const AddressList* list);

}  // namespace weir
