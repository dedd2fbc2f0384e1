#include "weir/pmd_afxdp/worker_watch.h"

#include <fmt/core.h>

#include <string>
#include <utility>

namespace weir {

WorkerWatch::WorkerWatch(std::span<const unsigned> lcores, Warn warn) : warn_(std::move(warn)) {
  for (const unsigned lcore : lcores) workers_.push_back({.lcore = lcore});
}

void WorkerWatch::look(std::span<const uint64_t> progress) {
  std::vector<std::string> news;
  std::unique_lock lock(mutex_);
  for (size_t i = 0; i < workers_.size(); ++i) {
    Watched& worker = workers_[i];
    if (std::exchange(worker.progress, progress[i]) != progress[i]) {
      if (std::exchange(worker.still_for, 0) == kLooksUntilHung)
        news.push_back(fmt::format("the worker on lcore {} polls again", worker.lcore));
    } else if (worker.still_for < kLooksUntilHung && ++worker.still_for == kLooksUntilHung) {
      news.push_back(
          fmt::format("the worker on lcore {} is hung, and its queues lose their packets", worker.lcore));
    }
  }
  lock.unlock();
  for (const std::string& line : news) warn_(line);
}

std::vector<unsigned> WorkerWatch::hung_lcores() const {
  const std::lock_guard lock(mutex_);
  std::vector<unsigned> hung;
  for (const Watched& worker : workers_) {
    if (worker.still_for == kLooksUntilHung) hung.push_back(worker.lcore);
  }
  return hung;
}

}  // namespace weir
