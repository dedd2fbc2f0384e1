#include "weir/pmd_afxdp/worker_queues.h"

#include <algorithm>
#include <thread>

namespace weir {
namespace {

constexpr size_t kEmptyPollsPerRest = 512;
constexpr std::chrono::microseconds kShortestNap{16};
constexpr std::chrono::microseconds kLongestNap{1000};

}  // namespace

uint64_t WorkerQueues::packets_moved() const noexcept {
  uint64_t packets = 0;
  for (const Queue* queue : queues_) packets += queue->packets_moved();
  return packets;
}

// It learns of traffic from the queues' counters, so that a burst with packets has nothing to reset. Between
// bursts a worker holds no snapshot, so a nap delays no commit.
void WorkerQueues::rest() noexcept {
  rests_.add(1);
  for (Queue* queue : queues_) queue->look_at_tap();
  const uint64_t moved = packets_moved();
  if (moved != moved_at_last_rest_ || idle_.load(std::memory_order_relaxed) == Idle::Spin) {
    moved_at_last_rest_ = moved;
    polls_until_rest_ = std::max(kEmptyPollsPerRest, queues_.size());
    nap_ = {};
    return;
  }
  nap_ = std::clamp(2 * nap_, kShortestNap, kLongestNap);
  for (Queue* queue : queues_) queue->flush();
  std::this_thread::sleep_for(nap_);
  polls_until_rest_ = queues_.size();
}

}  // namespace weir
