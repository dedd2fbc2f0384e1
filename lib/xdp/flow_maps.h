// The BPF maps of the flow table, which the programs of all ports share.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "weir/xdp/bpf/flow_format.h"
#include "weir/xdp/mapped_array.h"
#include "weir/xdp/plan.h"

struct ring_buffer;

namespace weir {

using FlowKey = weir_flow_key;
using FlowDecision = weir_flow_decision;
using FlowSlot = uint32_t;

// For the policy's writer, but for set_port and wait_for_packets. A slot is installed, withdrawn, and after
// wait_for_packets released.
class FlowMaps {
 public:
  // By port, the queues whose packets would otherwise reach a worker. It starts empty, and samples nothing.
  explicit FlowMaps(std::vector<QueueSet> queues);

  // `native` says that the driver runs the port's program. Entries follow a change of `exit` at once.
  void set_port(PortIndex port, bool native, weir_flow_exit exit) noexcept;
  bool is_native(PortIndex port) const { return native_[port]; }
  bool can_send(PortIndex from, PortIndex to) const;

  void sample(uint32_t one_in) noexcept;  // of the misses; 0 for none
  // Some of those that wait, with all their parts. They last until the next call.
  std::span<const FlowKey> take_samples();

  // Takes every entry out of force, with one store.
  void void_all() noexcept;
  // Says which of the WEIR_FLOWS_BY_ parts the next entries use. Only after void_all.
  void key_on(uint64_t parts) noexcept { parts_ = parts; }
  uint64_t key_parts() const { return parts_; }
  // Entries stay in force for this long, unless it is called again.
  void renew(std::chrono::nanoseconds lease) noexcept;

  uint64_t hash(FlowKey key) const;  // with a secret; equal for the samples of one flow
  bool holds(uint64_t flow_hash) const;
  std::optional<FlowSlot> free_slot(uint64_t flow_hash) const;
  void install(FlowSlot slot, FlowKey key, const FlowDecision& decision) noexcept;
  bool is_in_force(FlowSlot slot) const;
  Traffic traffic(FlowSlot slot) const noexcept;  // zero while it is free
  void withdraw(FlowSlot slot) noexcept;
  // Returns once no packet uses a slot that was withdrawn before, so its counters are final. Slow.
  void wait_for_packets() const;
  void release(FlowSlot slot) noexcept;

  // Each map's name in the program, and its descriptor.
  std::array<std::pair<const char*, int>, 2> named() const;

 private:
  weir_flow_table& table() const { return *reinterpret_cast<weir_flow_table*>(table_.data()); }
  uint64_t state() const { return generation_ | parts_; }
  static int on_sample(void* self, void* data, size_t size);

  const std::vector<QueueSet> queues_;
  MappedArray table_;
  UniqueFd misses_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  UniqueFd barrier_inner_;
  UniqueFd barrier_;
  std::array<std::atomic<bool>, kMaxPorts> native_{};

  uint32_t generation_ = 1;
  uint64_t parts_ = 0;
  bool in_force_ = false;
  std::bitset<WEIR_FLOW_SLOTS> taken_;
  std::vector<FlowKey> samples_;
};

}  // namespace weir
