#pragma once

#include <memory>
#include <optional>

#include "weir/telemetry/exporter.h"
#include "weir/telemetry/overview.h"

namespace weir::app {

// The Prometheus exporter and weir's commands in DPDK's telemetry. Make it before the server, so that it is
// never left waiting for one that has stopped.
class Monitors {
 public:
  // Binds the exporter's port, unless `metrics` is unset.
  Monitors(const std::string& control_socket, const std::optional<std::string>& metrics, size_t most_rules);

  // On the server's thread, whose CPUs the exporter inherits.
  void start();

 private:
  std::shared_ptr<monitor::OverviewSource> source_;
  std::optional<monitor::Exporter> exporter_;
};

}  // namespace weir::app
