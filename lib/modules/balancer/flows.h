#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "weir/modules/balancer/affinity_table.h"
#include "weir/modules/balancer/flow_key.h"

namespace weir::balance {

struct Target;

// What all services share: each worker's flow table, and the backends that entries name.
class Flows {
 public:
  Flows(unsigned workers, uint32_t flows_each);

  // Any thread.
  const PrivateHash& hash() const noexcept { return hash_; }
  const AffinityTable& table(unsigned worker) const noexcept { return tables_[worker]; }
  // Null if the backend is down or gone, so that its flows must move.
  const Target* target(BackendId id) const noexcept {
    return __atomic_load_n(targets() + id, __ATOMIC_ACQUIRE);
  }
  // The same for a flow, whichever worker has it, and its state.
  std::pair<const Target*, FlowEntry::State> find_anywhere(const FlowKey& flow, FlowTime now) const noexcept;
  uint32_t mtu(PortIndex port) const noexcept { return mtus_[port].load(std::memory_order_relaxed); }
  // The machine's clock, unless bursts have come with their own.
  FlowTime now() const noexcept;
  void set_replayed_time(uint64_t nanoseconds) noexcept;

  // The writer's thread.
  unsigned workers() const { return static_cast<unsigned>(tables_.size()); }
  uint32_t flows_each() const { return flows_each_; }
  void set_target(BackendId id, const Target* to) noexcept {
    __atomic_store_n(targets() + id, to, __ATOMIC_RELEASE);
  }
  void set_mtu(PortIndex port, uint32_t bytes) noexcept {
    mtus_[port].store(bytes, std::memory_order_relaxed);
  }
  BackendId take_id();
  // No worker may hold it any more. It is used again once a sweep has cleared its flows.
  void give_back(BackendId id) noexcept { is_gone_[id] = 1; }
  // Returns how many flows each backend has.
  std::vector<uint64_t> sweep();

 private:
  const Target** targets() const noexcept { return reinterpret_cast<const Target**>(targets_.data()); }

  PrivateHash hash_;
  std::vector<AffinityTable> tables_;
  ZeroedBlock targets_{sizeof(void*) << kBackendIdBits};
  std::atomic<int64_t> replayed_seconds_ = -1;
  std::array<std::atomic<uint32_t>, kMaxPorts> mtus_;

  uint32_t flows_each_;
  std::vector<uint8_t> is_gone_;  // for each id that has been used
  std::vector<BackendId> free_ids_;
};

}  // namespace weir::balance
