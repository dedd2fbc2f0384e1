#include "weir/modules/sets/lists/number_column.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_lines.h"

namespace weir {

ColumnName judge_column_name(std::string_view name) {
  using Choices = std::initializer_list<std::string_view>;
  const auto has = [&](Choices words) {
    return std::ranges::any_of(words,
                               [&](std::string_view word) { return contains_ignoring_case(name, word); });
  };
  const auto is = [&](Choices words) {
    return std::ranges::any_of(words,
                               [&](std::string_view word) { return equals_ignoring_case(name, word); });
  };
  if (has({"port"})) return ColumnName::Port;
  if (has({"count", "score", "hits", "attacks", "prefixes"})) return ColumnName::Count;
  if (has({"mask", "prefix", "pfx", "cidr", "netblock"}) || is({"bits", "netbits", "plen"}))
    return ColumnName::Length;
  if (is({"len", "length", "netlen", "subnet"})) return ColumnName::MaybeLength;
  if (has({"start", "first", "from", "begin"}) || is({"low", "min"})) return ColumnName::First;
  if (has({"end", "last", "stop", "_to", "to_"}) || is({"to", "high", "max"})) return ColumnName::Last;
  return ColumnName::Unknown;
}

bool fits_length(const sets::AnyRange& address, uint64_t length) {
  return length <= address.bits() && widen_to(address, static_cast<unsigned>(length)).first == address.first;
}

void NumberColumn::read(std::string_view cell, sets::AnyRange& address) {
  const std::optional<uint64_t> number = parse_length(cell);
  if (address.first != address.last || (!number && (cell.empty() || name_ != ColumnName::MaybeLength)))
    return;
  ++numbers_;
  if (!number) return;
  in_range_ += *number <= address.bits() ? 1 : 0;
  block_sizes_ += *number != 0 && *number % 256 == 0 && address.first % 256 == 0 ? 1 : 0;
  if (!fits_length(address, *number)) return;
  ++fitting_;
  host_bits_ += address.bits() - *number;
  if (name_ == ColumnName::MaybeLength) address = widen_to(address, static_cast<unsigned>(*number));
}

bool NumberColumn::is_clear() const {
  constexpr size_t kConvincingHostBits = 8;
  if (name_ == ColumnName::Port || name_ == ColumnName::Count) return true;
  if (name_ == ColumnName::MaybeLength)
    return fitting_ == numbers_ || (host_bits_ == 0 && in_range_ < numbers_);
  if (follows_address_) return host_bits_ == 0 || 2 * fitting_ < numbers_;
  return host_bits_ < kConvincingHostBits || fitting_ < numbers_;
}

void NumberColumn::require_clear(std::string_view address, std::string_view number,
                                 const ListBuilder& list) const {
  if (name_ != ColumnName::Port && follows_address_ && block_sizes_ != 0 && 2 * block_sizes_ >= numbers_) {
    list.refuse(
        0, fmt::format("the column {} may count the addresses of a block, which only `format: rir` reads; "
                       "for single addresses, write `column: {}` (--column)",
                       quote_for_message(number), printable(address)));
  }
  if (is_clear()) return;
  list.refuse(0,
              fmt::format("the column {0} may or may not hold prefix lengths; write `column: [{1}, {2}]` for "
                          "prefixes, or `column: {1}` for single addresses (--column)",
                          quote_for_message(number), printable(address), printable(number)));
}

}  // namespace weir
