// Flower matches as people write them.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "weir/base/node.h"
#include "weir/packet/match.h"

namespace weir {

std::optional<Field> find_field(std::string_view name);

// Which sets a match may name.
struct SetNames {
  bool allowed = false;
  std::optional<std::span<const std::string_view>> known;  // if unset, the stage checks the names later
};

// Reads a mapping such as {ip_proto: tcp, dst_port: [80, 443]} and appends its terms to `match`. `ports` are
// the names that in_port may take. Throws InputError at the place of the mistake.
void parse_match(const Node& fields, std::span<const std::string> ports, Bytes& match,
                 const SetNames& sets = {});

// The match in YAML flow style, braces included. parse_match gives the same bytes back.
std::string print_match(ByteView match);

}  // namespace weir
