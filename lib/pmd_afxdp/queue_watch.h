#pragma once

#include <mutex>
#include <vector>

#include "weir/packet/port_report.h"

namespace weir {

// Notices queues whose driver has stopped sending. Like WorkerWatch it counts looks and not time.
class QueueWatch {
 public:
  static constexpr unsigned kLooksUntilStuck = 3;
  enum class News : uint8_t { None, Stuck, Sends };

  explicit QueueWatch(size_t queues) : queues_(queues) {}

  // `could_send` says that its link is up and its worker polls. For one thread.
  News look(size_t queue, const QueueReport& now, bool could_send);

  // For any thread.
  bool is_stuck(size_t queue) const;
  uint64_t stalls(size_t queue) const;

 private:
  struct Watched {
    uint64_t sent = 0;
    unsigned still_for = 0;  // looks, up to kLooksUntilStuck
    uint64_t stalls = 0;
  };

  mutable std::mutex mutex_;
  std::vector<Watched> queues_;
};

}  // namespace weir
