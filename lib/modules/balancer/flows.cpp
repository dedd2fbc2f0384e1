#include "weir/modules/balancer/flows.h"

#include <ctime>

#include "weir/base/error.h"

namespace weir::balance {

Flows::Flows(unsigned workers, uint32_t flows_each) : flows_each_(flows_each) {
  constexpr uint32_t kEthernetMtu = 1500;
  tables_.reserve(workers);
  for (unsigned worker = 0; worker < workers; ++worker) tables_.emplace_back(flows_each);
  for (auto& bytes : mtus_) bytes = kEthernetMtu;
}

std::pair<const Target*, FlowEntry::State> Flows::find_anywhere(const FlowKey& flow,
                                                                FlowTime now) const noexcept {
  const uint64_t hashed = hash_(flow);
  for (const AffinityTable& each : tables_) {
    const FlowEntry entry = each.peek(hashed, now);
    const Target* const found = entry.bits != 0 ? target(entry.backend()) : nullptr;
    if (found != nullptr) return {found, entry.state()};
  }
  return {nullptr, FlowEntry::kEmpty};
}

FlowTime Flows::now() const noexcept {
  if (const int64_t replayed = replayed_seconds_.load(std::memory_order_relaxed); replayed >= 0)
    return static_cast<FlowTime>(replayed);
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return static_cast<FlowTime>(time.tv_sec);
}

void Flows::set_replayed_time(uint64_t nanoseconds) noexcept {
  replayed_seconds_.store(static_cast<int64_t>(nanoseconds / 1'000'000'000), std::memory_order_relaxed);
}

BackendId Flows::take_id() {
  constexpr size_t kIds = size_t{1} << kBackendIdBits;
  if (free_ids_.empty() && is_gone_.size() == kIds) sweep();
  if (!free_ids_.empty()) {
    const BackendId id = free_ids_.back();
    free_ids_.pop_back();
    return id;
  }
  if (is_gone_.size() == kIds) throw Error("too many backends have just been replaced; try again");
  is_gone_.push_back(0);
  return static_cast<BackendId>(is_gone_.size() - 1);
}

std::vector<uint64_t> Flows::sweep() {
  std::vector<uint64_t> counts(is_gone_.size());
  free_ids_.reserve(is_gone_.size());
  for (const AffinityTable& each : tables_) each.sweep(now(), is_gone_, counts);
  for (BackendId id = 0; id < is_gone_.size(); ++id) {
    if (std::exchange(is_gone_[id], 0) != 0) free_ids_.push_back(id);
  }
  return counts;
}

}  // namespace weir::balance
