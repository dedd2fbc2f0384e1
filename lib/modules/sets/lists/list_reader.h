// Reads block lists. docs/reference/sets.md describes the formats, and formats.h has a reader for each.
#pragma once

#include "weir/modules/sets/lists/address_list.h"
#include "weir/modules/sets/lists/set_spec.h"
#include "weir/packet/port_spec.h"

namespace weir {

inline constexpr size_t kMaxRowFilters = 32;

// Both throw InputError.
ListFormat parse_list_format(std::string_view name);
void require_valid(const ListOptions& options);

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
