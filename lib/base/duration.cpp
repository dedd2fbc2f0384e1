#include "weir/base/duration.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir {
namespace {

struct TimeUnit {
  std::string_view name;
  uint64_t milliseconds;
};
constexpr TimeUnit kTimeUnits[] = {
    {"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}};

}  // namespace

std::chrono::milliseconds parse_duration(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr auto kLongest = static_cast<uint64_t>(kLongestDuration.count());
  const bool bare = text.find_first_not_of(kDigits) == std::string_view::npos;
  uint64_t total = 0;
  const TimeUnit* unit = kTimeUnits;
  std::string_view rest = text;
  do {
    const std::string_view digits = rest.substr(0, rest.find_first_not_of(kDigits));
    rest.remove_prefix(digits.size());
    const std::string_view name = rest.substr(0, rest.find_first_of(kDigits));
    rest.remove_prefix(name.size());
    while (unit != std::end(kTimeUnits) && unit->name != (bare ? "s" : name)) ++unit;
    if (digits.empty() || unit == std::end(kTimeUnits)) {
      throw InputError(fmt::format("{} is not a duration; expected one such as 500ms, 60s, 30m, 1h30m or 7d",
                                   quote_for_message(text)));
    }
    const uint64_t count = std::min(parse_number(digits).value_or(kLongest + 1), kLongest + 1);
    total += count > kLongest / unit->milliseconds ? kLongest + 1 : count * unit->milliseconds;
    ++unit;
  } while (!rest.empty());
  if (total == 0 || total > kLongest) {
    throw InputError(fmt::format("the duration {} is out of range; expected 1ms to {}",
                                 quote_for_message(text), print_duration(kLongestDuration)));
  }
  return std::chrono::milliseconds(total);
}

std::string print_duration(std::chrono::milliseconds duration) {
  const auto total = static_cast<uint64_t>(std::max<int64_t>(duration.count(), 0));
  if (total < 1000) return fmt::format("{}ms", total);
  const TimeUnit* unit = kTimeUnits;
  while (total < unit->milliseconds) ++unit;
  std::string text = fmt::format("{}{}", total / unit->milliseconds, unit->name);
  const uint64_t lesser = total % unit->milliseconds / unit[1].milliseconds;
  if (lesser != 0 && unit[1].milliseconds > 1) text += fmt::format("{}{}", lesser, unit[1].name);
  return text;
}

std::chrono::milliseconds time_left(std::chrono::steady_clock::time_point deadline) {
  return std::max(std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now()),
                  std::chrono::milliseconds(0));
}

}  // namespace weir
