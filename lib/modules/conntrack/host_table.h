#pragma once

#include <functional>

#include "weir/modules/conntrack/host_format.h"
#include "weir/modules/conntrack/reader.h"
#include "weir/modules/conntrack/table.h"

namespace weir::conntrack {

struct HostFigures {
  uint64_t size = 0;
  uint64_t connections = 0;
  uint64_t created = 0;
  uint64_t evicted = 0;
  uint64_t refused = 0;
};

// The kernel's table of this host's own connections (host_format.h), in this process's memory.
class HostTable {
 public:
  // How many values the map needs for at least that many connections.
  static size_t values_for(size_t connections);
  // The values are all zero, or an earlier weir's. The kernel's clock is `clock_lag` behind this process's.
  HostTable(std::span<weir_connections_value> values, std::chrono::nanoseconds clock_lag);

  // These two are for any thread. The state is 0 if the packet belongs to no connection here.
  uint32_t state_of(const Reading& reading) const noexcept;
  void note_worker_connection() noexcept;

  // The rest is for the writer. An expiry counts from `now`.
  void configure(const Settings& settings) noexcept;
  void for_each(Tick now, const std::function<void(const Connection&)>& visit) const;
  size_t flush(const std::function<bool(const Connection&)>& filter);
  HostFigures figures() const;

 private:
  weir_connections_head& head() const noexcept { return values_[0].head; }
  uint64_t kernel_time() const noexcept;
  void for_each_way(Tick now,
                    const std::function<void(weir_bucket&, unsigned, const Connection&)>& visit) const;

  const std::span<weir_connections_value> values_;
  const std::chrono::nanoseconds clock_lag_;
};

// Keeps such a table up to date with what the host sends and receives. For the writer.
class HostTracker {
 public:
  virtual ~HostTracker() = default;
  // The table lasts as long as this object, and keeps its first size. Throws Error if the kernel refuses.
  virtual HostTable& start(size_t connections) = 0;
  virtual void stop() noexcept = 0;
};

}  // namespace weir::conntrack
