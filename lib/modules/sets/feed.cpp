#include "weir/modules/sets/feed.h"

#include "weir/modules/sets/set_text.h"

namespace weir::control {

Feed::Feed(const DeclaredSet& set)
    : fingerprint(fingerprint_of(set)), shown_url(weir::shown_url(set.feed.url)) {}

uint64_t Feed::fingerprint_of(const DeclaredSet& set) {
  DeclaredSet reading{.name = set.name, .feed = {.url = set.feed.url}, .options = set.options};
  reading.options.force = false;
  return state::checksum(print_set(reading));
}

std::optional<std::chrono::milliseconds> Feed::age() const {
  if (!confirmed_at) return std::nullopt;
  return std::max(state::wall_time() - *confirmed_at, std::chrono::milliseconds());
}

// Two refreshes have been missed, or it has never had a list.
bool Feed::is_stale(const FeedSpec& spec) const {
  const std::optional<std::chrono::milliseconds> since = age();
  return since ? *since > 2 * spec.refresh + spec.time_limit() : failures != 0;
}

// The service starts before the network, so the first tries after a failure come soon.
Deadline Feed::due(const FeedSpec& spec) const {
  constexpr std::chrono::milliseconds kFirstRetry = std::chrono::seconds(5);
  if (!tried_at || asked_for) return {};
  if (failures_in_row == 0) return *tried_at + spec.refresh;
  return *tried_at + std::min(spec.refresh, kFirstRetry * (1 << std::min(failures_in_row - 1, 20U)));
}

}  // namespace weir::control
