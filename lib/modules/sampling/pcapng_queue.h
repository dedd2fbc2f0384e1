#pragma once

#include "weir/modules/sampling/tap.h"

namespace weir::control {

// Samples as pcapng, waiting for a client to fetch them. Each port is an interface, and each packet's comment
// says what became of it.
class PcapngQueue final : public SampleSink {
 public:
  static constexpr size_t kMostBytes = size_t{4} << 20;

  explicit PcapngQueue(std::vector<std::string> ports) : ports_(std::move(ports)) {}

  // What a file starts with.
  Bytes header() const;

  bool has_room() const override { return blocks_.size() < kMostBytes; }
  void take(const Sample& sample) override;

  // Whole blocks, which are the caller's to clear.
  Bytes& blocks() { return blocks_; }
  uint64_t samples() const { return samples_; }

 private:
  void describe(const Sample& sample);

  const std::vector<std::string> ports_;
  Bytes blocks_;
  std::string comment_;
  uint64_t samples_ = 0;
};

}  // namespace weir::control
