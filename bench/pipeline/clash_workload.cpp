#include "bench/pipeline/clash_workload.h"

#include <fmt/core.h>

#include <random>

#include "weir/packet/address_text.h"

namespace weir::bench {
namespace {

void write_number(void* into, uint32_t value, unsigned size) {
  for (unsigned i = size; i-- > 0; value >>= 8) static_cast<uint8_t*>(into)[i] = static_cast<uint8_t>(value);
}

std::string_view match_pattern(std::string_view type) {
  if (type == "flower") return "match: {{ip_proto: udp, src_ip: {}, dst_ip: {}, src_port: {}, dst_port: {}}}";
  if (type == "bpf") return "filter: udp and src host {} and dst host {} and src port {} and dst port {}";
  return "eth_type: ipv4, match: [{{at: 9, size: 1, value: 17}}, {{at: 12, value: {}}}, {{at: 16, value: "
         "{}}}, "
         "{{at: 20, size: 2, value: {}}}, {{at: 22, size: 2, value: {}}}]";
}

}  // namespace

std::vector<Flow> scattered_flows(size_t count) {
  std::mt19937 random(1);
  std::vector<Flow> flows(count);
  for (size_t n = 0; n < count; ++n) {
    // An odd factor visits every value of the low 24 bits once.
    flows[n] = {static_cast<uint32_t>(0x0a000000 | ((n + 1) * 0x9e3779 & 0xffffff)),
                static_cast<uint32_t>(0xc6120000 | (random() & 0x1ffff)),
                static_cast<uint16_t>(1024 + random() % 64000), static_cast<uint16_t>(1 + random() % 65000)};
  }
  return flows;
}

std::string clash_rule_file(std::string_view type, const std::vector<Flow>& flows, std::string_view port) {
  // XDP would take the flower rules, and the stage would not be measured.
  std::string text = fmt::format(
      "version: 1\nports: [{}]\nearly_drop: false\nflow_cache: off\nflow_offload: false\nstages:\n- name: "
      "clash\n  type: {}\n  "
      "rules:\n",
      port, type);
  for (size_t n = 0; n < flows.size(); ++n) {
    const Flow& flow = flows[n];
    text += fmt::format("  - {{name: r{}, {}, verdict: drop}}\n", n,
                        fmt::format(fmt::runtime(match_pattern(type)), print_ipv4(flow.src),
                                    print_ipv4(flow.dst), flow.src_port, flow.dst_port));
  }
  return text;
}

Tuple tuple_of(const Flow& flow) {
  Tuple tuple;
  write_number(tuple.data(), flow.src, 4);
  write_number(&tuple[4], flow.dst, 4);
  write_number(&tuple[8], flow.src_port, 2);
  write_number(&tuple[10], flow.dst_port, 2);
  return tuple;
}

// No classifier looks at checksums, so they stay zero.
Bytes clash_frame(const Flow& flow, size_t size) {
  Bytes frame(size, '\0');
  frame[0] = frame[5] = frame[6] = 2;
  frame[11] = 1;
  write_number(&frame[12], 0x0800, 2);
  write_number(&frame[14], 0x45000000 + size - 14, 4);
  write_number(&frame[22], 64 << 8 | 17, 2);
  std::memcpy(&frame[kTupleOffset], tuple_of(flow).data(), sizeof(Tuple));
  write_number(&frame[38], size - 34, 2);
  return frame;
}

}  // namespace weir::bench
