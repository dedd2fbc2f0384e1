// One entry of a block list as text.
#pragma once

#include <optional>

#include "weir/cls/sets/ranges.h"

namespace weir {

// An address, address/length, address/netmask or first-last. A single address may have a port, which is left
// out, and what lies within ::ffff:0:0/96 is IPv4. Bits behind a prefix's length are ignored.
std::optional<sets::AnyRange> parse_entry(std::string_view text);

// The same, but only for one address without a length.
std::optional<sets::AnyRange> parse_single_address(std::string_view text);

// Entries in two parts. The length may be a netmask.
std::optional<sets::AnyRange> join_prefix(std::string_view address, std::string_view length);
std::optional<sets::AnyRange> join_range(std::string_view first, std::string_view last);
// The same for addresses that are written as decimal numbers, as in tables of locations.
std::optional<sets::AnyRange> parse_decimal_range(std::string_view first, std::string_view last);

// Whether something like an address, valid or not, is anywhere in the text.
bool holds_address(std::string_view text);

// Whether bytes that no address has, such as a non-breaking space, are within an entry or touch it.
bool is_garbled_address(std::string_view text);
inline constexpr std::string_view kGarbledAddress =
    "the address has an invisible or non-ASCII character in it; retype it in plain ASCII";

// Whether the text is made like an entry, valid or not.
bool resembles_address(std::string_view text);

// Why parse_entry refuses it.
std::string explain_bad_entry(std::string_view text);

// The prefix of that length around `range`'s ends. The length is at most its bits.
sets::AnyRange widen_to(const sets::AnyRange& range, unsigned length);

// A length as 24, /24 or 255.255.255.0. It may be too large for any address.
std::optional<uint64_t> parse_length(std::string_view text);

bool is_netmask(std::string_view text);

std::string_view trim_blanks(std::string_view text);

}  // namespace weir
