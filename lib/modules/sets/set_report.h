// What `weirctl set list` and `find` print, as text or JSON.
#pragma once

#include "weir/control/reply.h"
#include "weir/modules/sets/set_store.h"
#include "weir/telemetry/report.h"

namespace weir::control {

void add_sets(Report& into, std::span<const LiveSet> all);  // as the list `sets`
std::string report_sets(std::span<const LiveSet> all, bool json);

// For `status` and `top`, of the sets that have a `url`. Only a feed in trouble has an alarm.
void add_feeds(Report& into, std::span<const LiveSet> all);  // as the list `feeds`
std::string feed_lines(std::span<const LiveSet> all);
std::vector<std::string> feed_alarms(std::span<const LiveSet> all);

// The text is a list that loads again.
void report_contents(const LiveSet& set, bool json, Reply& reply);

// Which sets hold any of `range`, and by which lines and run-time changes.
std::string report_holders(std::span<const LiveSet> all, const sets::AnyRange& range, bool json);

}  // namespace weir::control
