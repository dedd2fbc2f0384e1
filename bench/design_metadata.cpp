#include "bench/design_metadata.h"

#include <fmt/core.h>
#include <rte_mbuf.h>

#include <bit>
#include <cstring>
#include <utility>

#include "weir/base/error.h"

namespace weir::bench {

struct alignas(kMetadataBytes) MetadataModel::Metadata {
  Tuple tuple;
  uint32_t rule;
  uint16_t eth_type;
  uint8_t protocol;
};

MetadataModel::MetadataModel(const std::vector<Flow>& flows)
    : table_(std::bit_ceil(8 * flows.size())), packets_(flows.size() + 1) {
  uint32_t rule = 0;
  for (const Flow& flow : flows) find(tuple_of(flow)) = {tuple_of(flow), ++rule};
}

MetadataModel::Entry& MetadataModel::find(const Tuple& tuple) noexcept {
  const auto addresses = load_unaligned<uint64_t>(tuple.data());
  const auto ports = load_unaligned<uint32_t>(&tuple[8]);
  for (size_t at = (addresses ^ ports) * 0x9e3779b97f4a7c15 >> 40;; ++at) {
    Entry& entry = table_[at & (table_.size() - 1)];
    if (entry.rule == 0 || (load_unaligned<uint64_t>(entry.tuple.data()) == addresses &&
                            load_unaligned<uint32_t>(&entry.tuple[8]) == ports)) {
      return entry;
    }
  }
}

// One pass over the burst for each step, as in the worker.
template <class MetadataOf>
void MetadataModel::process(rte_mbuf* const* buffers, unsigned count, MetadataOf metadata_of) noexcept {
  for (unsigned i = 0; i < count; ++i) {
    const auto* frame = rte_pktmbuf_mtod(buffers[i], const uint8_t*);
    Metadata& metadata = metadata_of(i);
    metadata.eth_type = static_cast<uint16_t>(frame[12] << 8 | frame[13]);
    metadata.protocol = frame[23];
    std::memcpy(&metadata.tuple, frame + kTupleOffset, sizeof(Tuple));
  }
  for (unsigned i = 0; i < count; ++i) {
    Metadata& metadata = metadata_of(i);
    const bool is_udp = metadata.eth_type == 0x0800 && metadata.protocol == 17;
    metadata.rule = is_udp ? find(metadata.tuple).rule : 0;
  }
  for (unsigned i = 0; i < count; ++i) ++packets_[metadata_of(i).rule];
}

void MetadataModel::run(DesignDevice& device, Place place, size_t packets) noexcept {
  rte_mbuf* buffers[kMaxBurst];
  Metadata apart[kMaxBurst];
  for (unsigned count = 1; packets != 0 && count != 0; packets -= count) {
    count = device.receive(buffers);
    if (place == Place::Apart) {
      process(buffers, count, [&](unsigned i) -> Metadata& { return apart[i]; });
    } else {
      process(buffers, count,
              [&](unsigned i) -> Metadata& { return *static_cast<Metadata*>(rte_mbuf_to_priv(buffers[i])); });
    }
    device.release(buffers, count);
  }
}

void MetadataModel::check(size_t packets) {
  for (size_t rule = 0; rule < packets_.size(); ++rule) {
    const uint64_t due = rule == 0 ? 0 : packets / (packets_.size() - 1);
    if (const uint64_t counted = std::exchange(packets_[rule], 0); counted != due)
      throw Error(fmt::format("the model's rule {} counted {} packets of {}", rule, counted, due));
  }
}

}  // namespace weir::bench
