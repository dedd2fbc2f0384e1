// The BPF maps of early drop, which the programs of all ports share.
#pragma once

#include <array>
#include <string>

#include "weir/base/unique_fd.h"
#include "weir/xdp/early_drop.h"

struct ring_buffer;
struct weir_control;

namespace weir {

// A BPF array, and its values in this process's memory.
class MappedArray {
 public:
  MappedArray(const char* name, size_t value_size, size_t count, uint32_t flags = 0);
  ~MappedArray();
  MappedArray(const MappedArray&) = delete;
  MappedArray& operator=(const MappedArray&) = delete;

  int fd() const { return fd_.get(); }
  char* data() const { return data_; }

 private:
  UniqueFd fd_;
  size_t size_;
  char* data_ = nullptr;
};

class DropMaps final : public EarlyDropper {
 public:
  // Both are by port. It starts with nothing in force.
  DropMaps(std::vector<std::string> ports, std::vector<QueueSet> queues);

  DropLimits limits() const override;
  const std::vector<QueueSet>& queues() const override { return queues_; }
  std::unique_ptr<LoadedDrops> load(unsigned side, DropPlan plan) override;
  void unload(unsigned side) override;
  void enforce(unsigned side, DropRank limit, bool sampling) noexcept override;
  bool exempt(unsigned sides, ByteView match) noexcept override;
  void forget_exemptions(unsigned side) noexcept override;
  uint64_t take_samples(bool all, const std::function<void(const DropSample&)>& visit) override;

  // Each map's name in the program, and its descriptor.
  std::array<std::pair<const char*, int>, 3> named() const;

 private:
  struct FreeRing {
    void operator()(ring_buffer* ring) const;
  };
  weir_control& control() const;
  bool exempt_term(unsigned sides, const Term& term) noexcept;
  void store_switch() noexcept;
  static int on_sample(void* self, void* data, size_t size);

  const std::vector<std::string> ports_;
  const std::vector<QueueSet> queues_;
  MappedArray control_;
  UniqueFd plans_;
  UniqueFd samples_;
  std::unique_ptr<ring_buffer, FreeRing> ring_;

  unsigned side_ = 0;
  DropRank limit_ = 0;
  bool sampling_ = false;
  std::array<uint8_t, 2> exemption_kinds_{};
  std::array<size_t, 2> exemption_counts_{};

  const std::function<void(const DropSample&)>* visit_ = nullptr;
  size_t samples_left_ = 0;
};

}  // namespace weir
