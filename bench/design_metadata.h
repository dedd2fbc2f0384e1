#pragma once

#include "bench/design_device.h"

namespace weir::bench {

// A small pipeline that parses, looks up and counts, and whose metadata may lie in either place. The real
// worker cannot be made to: it reads the key as columns, and copying those into mbufs would be work that no
// such design does.
class MetadataModel {
 public:
  enum class Place : uint8_t { Apart, InMbuf };

  explicit MetadataModel(const std::vector<Flow>& flows);

  void run(DesignDevice& device, Place place, size_t packets) noexcept;

  // Throws Error unless, since the last call, the flows had equal shares of so many packets.
  void check(size_t packets);

 private:
  struct Metadata;
  struct Entry {
    Tuple tuple{};
    uint32_t rule = 0;  // counted from 1; 0 in a free entry
  };

  template <class MetadataOf>
  void process(rte_mbuf* const* buffers, unsigned count, MetadataOf metadata_of) noexcept;
  Entry& find(const Tuple& tuple) noexcept;

  std::vector<Entry> table_;
  std::vector<uint64_t> packets_;  // by rule
};

}  // namespace weir::bench
