// Connection tracking in counters and explanations.

#include <fmt/core.h>
#include "weir/modules/conntrack/tracking.h"
#include "weir/telemetry/report.h"

namespace weir::conntrack {
namespace {

std::string_view ct_state_name(uint32_t state) {
  if ((state & ct::kInvalid) != 0) return "invalid";
  if ((state & ct::kNew) != 0) return "new";
  return (state & ct::kRelated) != 0 ? "related" : "established";
}

}  // namespace

std::string Tracking::counters_text(size_t /*most_rows*/) {
  if (connections() == nullptr) return {};
  const Figures now = connections()->figures();
  std::string text = fmt::format(
      "\nconnections: {} of {}, and {} of them new, with a budget of {}\n"
      "  {} created, {} expired, {} evicted while new, {} flushed\n",
      now.connections, now.size, now.unconfirmed, now.budget, now.created, now.expired, now.evicted,
      now.flushed);
  if (!tracks_host()) return text;
  const HostFigures host = host_table()->figures();
  return text +
         fmt::format("connections of this host: {} of {}\n  {} created, {} evicted, {} found no room\n",
                     host.connections, host.size, host.created, host.evicted, host.refused);
}

void Tracking::add_counters(Report& stats, bool /*brief*/) {
  if (connections() == nullptr) return;
  const Figures now = connections()->figures();
  Report& out = stats.object("conntrack");
  out.add("connections", now.connections,
          Metric::gauge("conntrack_connections", "Connections that are tracked."));
  out.add("size", now.size, Metric::gauge("conntrack_capacity", "Connections that the table can hold."));
  out.add("new", now.unconfirmed, Metric::gauge("conntrack_new", "Connections that are not yet confirmed."));
  out.add("budget", now.budget, Metric::gauge("conntrack_new_budget", "How many of those there may be."));
  out.add("created", now.created, Metric::counter("conntrack_created_total", "Connections that were made."));
  out.add("expired", now.expired, Metric::counter("conntrack_expired_total", "Connections that timed out."));
  out.add("evicted", now.evicted,
          Metric::counter("conntrack_evicted_total", "Connections that had to make room."));
  out.add("flushed", now.flushed,
          Metric::counter("conntrack_flushed_total", "Connections that were flushed."));
  out.add("memory_bytes", now.memory_bytes, Metric::gauge("conntrack_memory_bytes", "The table's memory."));
  if (!tracks_host()) return;
  const HostFigures own = host_table()->figures();
  Report& host = out.object("host");
  host.add("connections", own.connections,
           Metric::gauge("conntrack_host_connections", "This host's own connections."));
  host.add("size", own.size,
           Metric::gauge("conntrack_host_capacity", "How many of those there is room for."));
  host.add("created", own.created, Metric::counter("conntrack_host_created_total", "Those that were made."));
  host.add("evicted", own.evicted,
           Metric::counter("conntrack_host_evicted_total", "Those that had to make room."));
  host.add("refused", own.refused,
           Metric::counter("conntrack_host_refused_total", "Those that found no room."));
}

void Tracking::explain(const Notes& notes) {
  if (connections() == nullptr) return;
  Report& list = notes.json.list("connections");
  for (const TrackedPacket& tracked : connections()->trial_tracker().tracked_packets()) {
    const bool is_reply = (tracked.state & ct::kReply) != 0;
    const bool is_translated = tracked.leaving != tracked.reading.tuple;
    notes.before_stages +=
        fmt::format("connection: {}{}{}\n", ct_state_name(tracked.state), is_reply ? ", reply" : "",
                    is_translated ? ", translated to " + print_tuple(tracked.leaving) : "");

    Report& item = list.object();
    item.add("ct_state", ct_state_name(tracked.state));
    item.add("reply", is_reply);
    is_translated ? item.add("translated", tuple_report(tracked.leaving))
                  : item.add("translated", std::nullopt);
  }
}

}  // namespace weir::conntrack
