// The rules and packets of weir-bench clash: rule n matches exactly flow n, by its 5-tuple.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "weir/base/bytes.h"

namespace weir::bench {

inline constexpr std::string_view kClashTypes[] = {"flower", "u32", "bpf"};
inline constexpr size_t kMostFlows = 65536;

// Of UDP over IPv4, in host byte order.
struct Flow {
  uint32_t src;
  uint32_t dst;
  uint16_t src_port;
  uint16_t dst_port;
};

// All different, in every field as far as can be.
std::vector<Flow> scattered_flows(size_t count);

// A rule file whose one stage drops these flows, with the rules r0, r1 and so on. `port` is an entry of
// `ports`.
std::string clash_rule_file(std::string_view type, const std::vector<Flow>& flows, std::string_view port);

// From 02:00:00:00:00:01 to 02:00:00:00:00:02.
Bytes clash_frame(const Flow& flow, size_t size);

// The bytes of the frame in which flows differ, and where they lie.
using Tuple = std::array<uint8_t, 12>;
inline constexpr size_t kTupleOffset = 26;
Tuple tuple_of(const Flow& flow);

}  // namespace weir::bench
