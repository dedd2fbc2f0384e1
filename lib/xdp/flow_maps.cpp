#include "weir/xdp/flow_maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "weir/base/error.h"
#include "weir/base/keyed_hash.h"
#include "weir/xdp/bpf_options.h"

namespace weir {
namespace {

static_assert(WEIR_FLOW_SLOTS == WEIR_FLOW_BUCKETS * WEIR_FLOW_WAYS);
static_assert(sizeof(FlowKey) == WEIR_FLOW_KEY_WORDS * sizeof(uint32_t));
static_assert(sizeof(weir_flow) % 64 == 0 && offsetof(weir_flow_table, flows) % 64 == 0);

constexpr size_t kMissesAtOnce = WEIR_FLOW_RING_BYTES / sizeof(FlowKey);

}  // namespace

FlowMaps::FlowMaps(std::vector<QueueSet> queues)
    : queues_(std::move(queues)),
      table_("weir_flows", sizeof(weir_flow_table), 1),
      misses_(bpf_map_create(BPF_MAP_TYPE_RINGBUF, "weir_misses", 0, 0, WEIR_FLOW_RING_BYTES, nullptr)),
      ring_(misses_ ? ring_buffer__new(misses_.get(), on_sample, this, nullptr) : nullptr, ring_buffer__free),
      barrier_inner_(bpf_map_create(BPF_MAP_TYPE_ARRAY, "weir_barrier", sizeof(uint32_t), 1, 1, nullptr)) {
  BpfOptions<bpf_map_create_opts> options;
  options.inner_map_fd = static_cast<uint32_t>(barrier_inner_.get());
  barrier_ = UniqueFd(bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "weir_barrier", sizeof(uint32_t),
                                     sizeof(uint32_t), 1, &options));
  if (!ring_ || !barrier_) throw_errno("cannot make a BPF map for the flow table");
  fill_with_secret(std::as_writable_bytes(std::span(table().secret)));
  samples_.reserve(kMissesAtOnce);
}

std::array<std::pair<const char*, int>, 2> FlowMaps::named() const {
  return {{{"weir_flows", table_.fd()}, {"weir_misses", misses_.get()}}};
}

void FlowMaps::set_port(PortIndex port, bool native, weir_flow_exit exit) noexcept {
  native_[port] = native;
  __atomic_store_n(&table().exits[port].ifindex, exit.ifindex, __ATOMIC_RELAXED);
  __atomic_store_n(&table().exits[port].cpus, exit.cpus, __ATOMIC_RELAXED);
  __atomic_store_n(&table().exits[port].mtu, exit.mtu, __ATOMIC_RELEASE);
}

bool FlowMaps::can_send(PortIndex from, PortIndex to) const {
  const weir_flow_exit& exit = table().exits[to];
  return __atomic_load_n(&exit.mtu, __ATOMIC_RELAXED) != 0 &&
         (from == to || __atomic_load_n(&exit.cpus, __ATOMIC_RELAXED) != 0);
}

void FlowMaps::sample(uint32_t one_in) noexcept {
  const uint32_t step = one_in != 0 ? WEIR_COUNTDOWN_RANGE / (2 * one_in - 1) : 0;
  if (table().sample_step != step) __atomic_store_n(&table().sample_step, step, __ATOMIC_RELAXED);
}

int FlowMaps::on_sample(void* self, void* data, size_t /*size*/) {
  std::vector<FlowKey>& samples = static_cast<FlowMaps*>(self)->samples_;
  samples.push_back(*static_cast<const FlowKey*>(data));
  return samples.size() == kMissesAtOnce ? -EAGAIN : 0;
}

std::span<const FlowKey> FlowMaps::take_samples() {
  samples_.clear();
  ring_buffer__consume(ring_.get());
  std::erase_if(samples_, [this](const FlowKey& key) { return !queues_[key.port][key.queue]; });
  return samples_;
}

void FlowMaps::void_all() noexcept {
  if (!std::exchange(in_force_, false)) return;
  __atomic_store_n(&table().state, 0, __ATOMIC_SEQ_CST);
  if (++generation_ == 0) generation_ = 1;
}

void FlowMaps::renew(std::chrono::nanoseconds lease) noexcept {
  const std::chrono::nanoseconds end = std::chrono::steady_clock::now().time_since_epoch() + lease;
  __atomic_store_n(&table().lease_end, end.count(), __ATOMIC_RELAXED);
}

uint64_t FlowMaps::hash(FlowKey key) const {
  weir_flow_narrow(&key, parts_);
  return weir_flow_hash(&key, table().secret);
}

bool FlowMaps::holds(uint64_t flow_hash) const {
  const uint32_t* const marks = &table().marks[weir_flow_first_slot(flow_hash)];
  return std::count(marks, marks + WEIR_FLOW_WAYS, weir_flow_mark(flow_hash, state())) != 0;
}

std::optional<FlowSlot> FlowMaps::free_slot(uint64_t flow_hash) const {
  const FlowSlot first = weir_flow_first_slot(flow_hash);
  for (FlowSlot slot = first; slot < first + WEIR_FLOW_WAYS; ++slot) {
    if (!taken_[slot]) return slot;
  }
  return std::nullopt;
}

void FlowMaps::install(FlowSlot slot, FlowKey key, const FlowDecision& decision) noexcept {
  weir_flow_narrow(&key, parts_);
  table().flows[slot] = {.key = key, .state = state(), .decision = decision, .slot = slot};
  taken_[slot] = true;
  __atomic_store_n(&table().marks[slot], weir_flow_mark(hash(key), state()), __ATOMIC_RELEASE);
  if (!std::exchange(in_force_, true)) __atomic_store_n(&table().state, state(), __ATOMIC_RELEASE);
}

bool FlowMaps::is_in_force(FlowSlot slot) const { return table().flows[slot].state == state(); }

Traffic FlowMaps::traffic(FlowSlot slot) const noexcept {
  const weir_traffic& counted = table().flows[slot].traffic;
  return {__atomic_load_n(&counted.packets, __ATOMIC_RELAXED),
          __atomic_load_n(&counted.bytes, __ATOMIC_RELAXED)};
}

void FlowMaps::withdraw(FlowSlot slot) noexcept {
  __atomic_store_n(&table().marks[slot], 0, __ATOMIC_SEQ_CST);
}

// The kernel returns from a change to any map of maps only when every program that was running has ended.
void FlowMaps::wait_for_packets() const {
  const uint32_t first = 0;
  const int inner = barrier_inner_.get();
  if (bpf_map_update_elem(barrier_.get(), &first, &inner, BPF_ANY) != 0)
    throw_errno("cannot wait for the XDP program");
}

void FlowMaps::release(FlowSlot slot) noexcept {
  table().flows[slot] = {};
  taken_[slot] = false;
}

}  // namespace weir
