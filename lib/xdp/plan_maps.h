// The BPF maps of the XDP tier, which the programs of all ports share.
#pragma once

#include <array>
#include <chrono>
#include <string>

#include "weir/base/unique_fd.h"
#include "weir/xdp/mapped_array.h"
#include "weir/xdp/plan.h"

struct ring_buffer;
struct weir_control;

namespace weir {

class PlanMaps final : public KernelPlans {
 public:
  // Both are by port. It starts with nothing in force.
  PlanMaps(std::vector<std::string> ports, std::vector<QueueSet> queues);

  PlanLimits limits() const override;
  const std::vector<QueueSet>& queues() const override { return queues_; }
  std::unique_ptr<LoadedPlan> load(unsigned side, XdpPlan plan) override;
  void unload(unsigned side) override;
  void enforce(std::optional<Enforcement> plan) noexcept override;
  void leave_resets(bool to_workers) noexcept override;
  bool exempt(unsigned sides, ByteView match) noexcept override;
  void forget_exemptions(unsigned side) noexcept override;
  uint64_t take_samples(bool all, const std::function<void(const PlanSample&)>& visit) override;
  uint64_t take_stream(bool all, const std::function<void(const KernelSample&)>& visit) noexcept override;
  void pace_stream(weir_stream_pace pace) noexcept override;

  // Once this time has passed without another call, the program takes the daemon for hung. For any thread.
  void renew_lease(std::chrono::nanoseconds time) noexcept;

  // Each map's name in the program, and its descriptor.
  std::array<std::pair<const char*, int>, 4> named() const;

 private:
  struct FreeRing {
    void operator()(ring_buffer* ring) const;
  };
  weir_control& control() const;
  void store_switch() noexcept;
  static int on_sample(void* self, void* data, size_t size);
  static int on_stream_sample(void* self, void* data, size_t size);

  const std::vector<std::string> ports_;
  const std::vector<QueueSet> queues_;
  MappedArray control_;
  UniqueFd plans_;
  UniqueFd samples_;
  std::unique_ptr<ring_buffer, FreeRing> ring_;
  UniqueFd stream_;
  std::unique_ptr<ring_buffer, FreeRing> stream_ring_;

  const std::chrono::nanoseconds clock_lag_;

  std::optional<Enforcement> in_force_;
  std::array<uint8_t, 2> exemption_kinds_{};
  std::array<size_t, 2> exemption_counts_{};

  const std::function<void(const PlanSample&)>* visit_ = nullptr;
  const std::function<void(const KernelSample&)>* visit_stream_ = nullptr;
  size_t samples_left_ = 0;
};

}  // namespace weir
