#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace weir::route {

// Keeps what the tables' editor has unlinked until no reader can hold it. Readers are the workers, whom a
// grace period covers, and the policy's writer, which is the one that says when it has passed.
class Reclaimer {
 public:
  // For the editor. `release` runs in a later call of collect, if at all.
  void retire(std::function<void()> release) {
    // Unlike a load, this cannot overtake the unlinking.
    retired_.push_back({epoch_.fetch_add(0), std::move(release)});
  }
  void retire_object(std::shared_ptr<const void> object) {
    retire([kept = std::move(object)] {});
  }
  void collect() {
    for (const uint64_t safe = safe_.load(); !retired_.empty() && retired_.front().epoch < safe;) {
      retired_.front().release();
      retired_.pop_front();
    }
  }

  // For the policy's writer: before it starts a grace period, and once that has passed.
  void close_epoch() noexcept { ++epoch_; }
  void free_closed_epochs() noexcept { safe_ = epoch_.load(); }

 private:
  struct Retired {
    uint64_t epoch;
    std::function<void()> release;
  };

  std::atomic<uint64_t> epoch_ = 0;
  std::atomic<uint64_t> safe_ = 0;
  std::deque<Retired> retired_;
};

}  // namespace weir::route
