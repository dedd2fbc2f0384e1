// The lines that come by the million: one named IPv4 five-tuple with a plain verdict, or a deletion. They are
// read in one pass, several times as fast as through a tree.
#pragma once

#include <optional>

#include "weir/client/batch.h"

namespace weirctl {

enum class Op : uint8_t { Add, Replace, Put, Del };

struct PlainChange {
  Op op = Op::Add;
  std::string_view stage;
  weir::client::Rule rule;  // of a deletion, only the name
  uint32_t column = 0;      // of the rule, or of a deletion's name
};

// Nothing for any other line, valid or not, so that the general reader has all the errors. The rule's match
// lies in `match`.
std::optional<PlainChange> read_plain_change(std::string_view line, weir::Bytes& match);

}  // namespace weirctl
