// A reader for each format, with its signature. Each takes every line that holds an address or counts it as
// rejected, unless the options leave it out. Where there are two readings, it throws an InputError that names
// the option to choose with.
#pragma once

#include <set>

#include "weir/modules/sets/lists/list_lines.h"
#include "weir/modules/sets/lists/set_spec.h"

namespace weir {

struct ListInput {
  std::string_view text;
  std::string_view set_name;
  const ListOptions& options;
};

void read_plain_list(const ListInput& input, ListBuilder& list);

// Whether the first row needs more than the plain reader, which takes an entry from the start of a line.
bool is_table(std::string_view text, ListBuilder& list);
void read_csv_list(const ListInput& input, ListBuilder& list);

bool starts_json(std::string_view text);
void read_json_list(const ListInput& input, ListBuilder& list);

bool is_ipset_line(std::string_view line);
void read_ipset_list(const ListInput& input, ListBuilder& list);

bool is_nft_line(std::string_view line);
bool starts_nft_json(std::string_view text);
void read_nft_list(const ListInput& input, ListBuilder& list);

bool is_rir_line(std::string_view line);
void read_rir_list(const ListInput& input, ListBuilder& list);

void require_valid_pattern(const std::string& pattern);
void read_by_pattern(const ListInput& input, ListBuilder& list);

// What several readers share.

inline constexpr std::string_view kCompoundEntry = "the entry has a port or another part beside its address";

bool admits(const RowFilter& filter, std::string_view value);

// Which sets to take from a dump. `kind` is what its tool calls one.
using SetNames = std::set<std::string_view>;
SetNames choose_sets(const SetNames& present, std::string_view kind, const ListInput& input,
                     ListBuilder& list);

}  // namespace weir
