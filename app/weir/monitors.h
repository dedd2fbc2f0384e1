#pragma once

#include <memory>
#include <optional>

#include "weir/telemetry/http/exporter.h"
#include "weir/telemetry/overview.h"

namespace weir::app {

// The Prometheus exporter and weir's commands in DPDK's telemetry.
class Monitors {
 public:
  // Binds the exporter's port, unless `metrics` is unset.
  Monitors(const std::optional<std::string>& metrics, size_t most_rules);

  const std::shared_ptr<telemetry::OverviewMailbox>& mailbox() const { return mailbox_; }

  // On the server's thread, whose CPUs the exporter inherits.
  void start();

 private:
  std::shared_ptr<telemetry::OverviewMailbox> mailbox_;
  std::optional<telemetry::Exporter> exporter_;
};

}  // namespace weir::app
