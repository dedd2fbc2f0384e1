#pragma once

#include <atomic>
#include <vector>

#include "weir/packet/packet_io.h"
#include "weir/pmd_afxdp/queue.h"

namespace weir {

// Polls one worker's queues in turn. It needs at least one, added before the worker starts.
class alignas(64) WorkerQueues final : public PacketIo {
 public:
  explicit WorkerQueues(const std::atomic<bool>& stopping) : stopping_(stopping) {}
  void add(Queue& queue) { queues_.push_back(&queue); }

  bool receive(Burst& burst) noexcept override {
    if (stopping_.load(std::memory_order_relaxed)) return false;
    if (++turn_ >= queues_.size()) turn_ = 0;
    queues_[turn_]->receive(burst);
    return true;
  }
  void dispatch(Burst& burst) noexcept override { queues_[turn_]->dispatch(burst); }

 private:
  const std::atomic<bool>& stopping_;
  std::vector<Queue*> queues_;
  size_t turn_ = 0;
};

}  // namespace weir
