// Between a stage and users' own code, which speaks the terms of sdk/packet.h.
#pragma once

#include "weir/cls/stage.h"
#include "weir/sdk/packet.h"

namespace weir {

static_assert(sizeof(weir_packet) == 32 && WEIR_ABSENT == HeaderOffsets::kAbsent);

inline constexpr WordSet kSdkWords = 1U << kWordTag | 1U << kWordPorts;

inline weir_packet describe_packet(const Burst& burst, unsigned i) noexcept {
  const uint32_t bits = burst.key.word[kWordTag][i];
  const uint32_t ports = (bits & tag::kPorts) != 0 ? burst.key.word[kWordPorts][i] : 0;
  const bool is_ip = (bits & tag::kIp) != 0;
  return {.data = burst.data[i],
          .length = burst.length[i],
          .wire_length = burst.wire_length(i),
          .network = burst.offsets[i].network,
          .transport = burst.offsets[i].transport,
          .payload = burst.offsets[i].payload,
          .src_port = static_cast<uint16_t>(ports >> 16),
          .dst_port = static_cast<uint16_t>(ports),
          .queue = burst.queue,
          .in_port = burst.in_port,
          .ip_version = static_cast<uint8_t>((bits & tag::kIpv6) != 0 ? 6
                                             : is_ip                  ? 4
                                                                      : 0),
          .ip_proto = static_cast<uint8_t>(is_ip ? bits & tag::kProtocol : 0),
          .is_fragment = (bits & tag::kFragment) != 0};
}

// `result` is anything but WEIR_NO_MATCH.
inline void record_result(Matches& found, unsigned i, RuleId rule, uint32_t result) noexcept {
  const PacketMask packet = PacketMask{1} << i;
  found.rule[i] = rule;
  found.decided = result == WEIR_MATCH ? found.decided & ~packet : found.decided | packet;
  found.verdict[i] = result == WEIR_DROP   ? Verdict::Drop
                     : result == WEIR_PASS ? Verdict::Pass
                     : result == WEIR_TX   ? Verdict::Tx
                                           : Verdict::Aborted;
}

}  // namespace weir
