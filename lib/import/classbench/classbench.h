// ClassBench rule sets: `@source/length destination/length low : high low : high protocol/mask`, one a line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "weir/base/bytes.h"

namespace weir {

// Addresses are in host byte order. Bits outside a prefix or the protocol's mask are clear.
struct ClassBenchRule {
  uint32_t src = 0;
  uint8_t src_length = 0;
  uint32_t dst = 0;
  uint8_t dst_length = 0;
  uint16_t src_port_low = 0;
  uint16_t src_port_high = 0xffff;
  uint16_t dst_port_low = 0;
  uint16_t dst_port_high = 0xffff;
  uint8_t protocol = 0;
  uint8_t protocol_mask = 0;
  uint32_t line = 0;  // in the file
};

// In the file's order, in which the first match wins. The file may be gzipped. Throws InputError as
// "FILE:LINE:COLUMN: ...".
std::vector<ClassBenchRule> read_classbench(const std::filesystem::path& file);

// Appends the rule as a flower match, which holds for IPv4 alone. A port range short of 0 : 65535 needs a
// TCP, UDP or SCTP header.
void append_match(Bytes& match, const ClassBenchRule& rule);

// False if the rule narrows the ports of a protocol that has none, as most rules of the fw2 and fw4 sets do.
// No packet meets such a match, and no policy takes it.
bool can_match(const ClassBenchRule& rule);

}  // namespace weir
