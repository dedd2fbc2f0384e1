// One conditional GET of a list, by libcurl.
#pragma once

#include <optional>
#include <stop_token>

#include "weir/modules/sets/lists/set_spec.h"

namespace weir {

// By these a server tells whether a copy is still current. Either may be empty.
struct Validators {
  std::string etag;
  std::string last_modified;
};

struct Download {
  std::optional<std::string> body;  // unpacked; none if the copy is current
  Validators validators;
};

// Throws InputError unless it is an http or https URL.
void require_feed_url(const std::string& url);

// For messages and listings: without the user, the password and the query, where feeds keep their keys.
std::string shown_url(const std::string& url);

// Waits for the network, so it is not for the writer's thread. It gives up within a second of a stop. Throws
// Error with the cause.
Download download(const FeedSpec& feed, const Validators& held, const std::stop_token& stop);

}  // namespace weir
