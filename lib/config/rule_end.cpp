#include "weir/config/rule_end.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "weir/base/duration.h"
#include "weir/base/text.h"

namespace weir {

Deadline parse_until(const Node& until) {
  using namespace std::chrono;
  const std::string text(until.text());
  std::tm parts{};
  const bool is_whole = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S%z", &parts) == text.c_str() + text.size();
  const year_month_day date = year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  // A year of two digits would be long past, and the rule silently gone.
  if (!is_whole || !date.ok() || date.year() < year(1970)) {
    until.fail(fmt::format("found {}; expected a time with its zone, such as 2031-05-17T14:30:00Z",
                           quote_for_message(text)));
  }
  const sys_seconds end =
      sys_days(date) + hours(parts.tm_hour) + minutes(parts.tm_min) + seconds(parts.tm_sec - parts.tm_gmtoff);
  const microseconds left = end - time_point_cast<microseconds>(system_clock::now());
  if (left > kLongestDuration + days(1)) until.fail("`until` is over 3650 days away; leave it out for never");
  return steady_clock::now() + std::max(left, microseconds(0));
}

std::string print_until(Deadline end) {
  using namespace std::chrono;
  // The two clocks are not read at once, which must not add a second to a time that came from a file.
  constexpr milliseconds kSkew{50};
  const auto time = ceil<seconds>(system_clock::now() + (end - steady_clock::now()) - kSkew);
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(system_clock::to_time_t(time)));
}

}  // namespace weir
