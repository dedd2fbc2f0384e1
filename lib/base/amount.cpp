#include "weir/base/amount.h"
#include <algorithm>
#include "weir/base/text.h"

namespace weir {

// Moves the decimal point, so that nothing is rounded.
std::optional<uint64_t> parse_amount(std::string_view text) {
  const size_t multiplier = text.empty() ? text.npos : std::string_view("kKmMgG").find(text.back());
  if (multiplier == text.npos) return parse_number(text);
  text.remove_suffix(1);
  const size_t zeros = (multiplier / 2 + 1) * 3;
  const size_t point = std::min(text.find('.'), text.size());
  const std::string_view fraction = text.substr(std::min(point + 1, text.size()));
  if (point == 0 || fraction.size() > zeros) return std::nullopt;
  std::string digits(text.substr(0, point));
  digits.append(fraction).append(zeros - fraction.size(), '0');
  return digits.find_first_not_of("0123456789") == digits.npos ? parse_number(digits) : std::nullopt;
}

}  // namespace weir
