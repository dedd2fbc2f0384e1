#pragma once

#include "weir/modules/balancer/spec.h"
#include "weir/telemetry/report.h"

namespace weir::balance {

// Where a packet goes, and why.
struct Choice {
  enum class By : uint8_t { Hash, Affinity, Addresses };
  static constexpr std::string_view kByNames[] = {"hash", "flow_table", "addresses"};

  std::string_view service;        // lasts until the next commit
  std::optional<Address> backend;  // nothing if none is left
  By by = By::Hash;
  bool quoted = false;   // it goes by the flow that the packet, an ICMP error, quotes
  bool local = false;    // the backend is this host
  bool too_big = false;  // to wrap

  std::string text() const;
  Report report() const;
};

}  // namespace weir::balance
