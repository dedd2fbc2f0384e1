#pragma once

#include <atomic>
#include <chrono>
#include <vector>

#include "weir/packet/run_spec.h"
#include "weir/pmd_afxdp/queue.h"

namespace weir {

// The PacketIo that polls one worker's queues in turn. It needs at least one, added before the worker starts.
class alignas(64) WorkerQueues {
 public:
  WorkerQueues(const std::atomic<bool>& stopping, const std::atomic<Idle>& idle)
      : stopping_(stopping), idle_(idle) {}
  void add(Queue& queue) { queues_.push_back(&queue); }

  bool receive(Burst& burst) noexcept {
    if (stopping_.load(std::memory_order_relaxed)) return false;
    if (++turn_ >= queues_.size()) turn_ = 0;
    queues_[turn_]->receive(burst);
    if (burst.size == 0 && --polls_until_rest_ == 0) rest();
    return true;
  }
  void dispatch(Burst& burst) noexcept { queues_[turn_]->dispatch(burst); }

  // Grows for as long as the worker polls, with traffic or without. For any thread.
  uint64_t progress() const noexcept { return rests_.get() + packets_moved(); }

 private:
  uint64_t packets_moved() const noexcept;
  void rest() noexcept;

  const std::atomic<bool>& stopping_;
  const std::atomic<Idle>& idle_;
  std::vector<Queue*> queues_;
  size_t turn_ = 0;
  size_t polls_until_rest_ = 1;
  uint64_t moved_at_last_rest_ = 0;
  std::chrono::microseconds nap_{0};
  Counter rests_;
};

}  // namespace weir
