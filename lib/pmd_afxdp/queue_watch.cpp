#include "weir/pmd_afxdp/queue_watch.h"

#include <utility>

namespace weir {

QueueWatch::News QueueWatch::look(size_t queue, const QueueReport& now, bool could_send) {
  const std::lock_guard lock(mutex_);
  Watched& watched = queues_[queue];
  const bool has_sent = std::exchange(watched.sent, now.tx.packets) != now.tx.packets;
  if (has_sent || now.tx_waiting == 0 || !could_send) {
    const bool was_stuck = std::exchange(watched.still_for, 0) == kLooksUntilStuck;
    return was_stuck && could_send ? News::Sends : News::None;
  }
  if (watched.still_for == kLooksUntilStuck || ++watched.still_for < kLooksUntilStuck) return News::None;
  ++watched.stalls;
  return News::Stuck;
}

bool QueueWatch::is_stuck(size_t queue) const {
  const std::lock_guard lock(mutex_);
  return queues_[queue].still_for == kLooksUntilStuck;
}

uint64_t QueueWatch::stalls(size_t queue) const {
  const std::lock_guard lock(mutex_);
  return queues_[queue].stalls;
}

}  // namespace weir
