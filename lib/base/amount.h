#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace weir {

// A whole number, which may also be written as 10k, 2.5M or 1G, in powers of 1,000.
std::optional<uint64_t> parse_amount(std::string_view text);

}  // namespace weir
