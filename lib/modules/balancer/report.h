// The state and counters of services, as plain values for any thread.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/base/counter.h"
#include "weir/telemetry/report.h"

namespace weir::balance {

struct BackendReport {
  std::string address;
  std::string_view state;  // up, draining, down, unreachable or checking
  bool healthy = false;    // up or draining
  bool drain = false;
  bool local = false;
  bool edited = false;  // added or changed at run time
  uint32_t weight = 0;
  uint32_t slots = 0;
  std::string mac;      // empty for the sender's
  std::string failure;  // of the last health check
  uint64_t flows = 0;   // in the flow tables now
  Traffic sent;         // as received, before wrapping
};

struct ServiceReport {
  std::string name;
  std::string_view encap;
  std::string fingerprint;
  uint32_t table_size = 0;
  bool ready = false;       // fit to draw traffic
  bool announced = false;   // it has addresses to announce, and they are signalled
  uint64_t untracked = 0;   // packets that found no room in the flow table
  uint64_t no_backend = 0;  // packets
  uint64_t icmp_sent = 0;
  std::vector<BackendReport> backends;
};

// As the list `services`. There may be 100,000 backends, so a scrape takes only those of their figures that
// are metrics.
void add_services(Report& into, std::span<const ServiceReport> services, bool only_metrics = false);
// Lists the first `most_backends` of each.
std::string services_text(std::span<const ServiceReport> services, size_t most_backends);

}  // namespace weir::balance
