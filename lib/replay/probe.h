// The packet to explain, from whatever the user has. Each maker throws InputError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "weir/base/bytes.h"

namespace weir {

struct Probe {
  Bytes frame;  // Ethernet
  uint32_t wire_length =
      0;                // counts only if it exceeds the frame's size, as in a capture cut to a snap length
  std::string in_port;  // empty for the first port
  uint16_t queue = 0;
};

// Builds a frame that has the given flower fields. The words are command-line arguments: FIELD=VALUE each, or
// one YAML mapping such as "{ip_proto: tcp, dst_port: 80}". in_port and queue set those members.
Probe probe_from_fields(std::span<const std::string> words);

// Hex digits, with any blanks, colons and 0x between the bytes.
Probe probe_from_hex(std::string_view hex);

// `number` counts from 1, as in Wireshark and in a replay's trace.
Probe probe_from_capture(const std::filesystem::path& capture, uint64_t number);

uint16_t parse_queue(std::string_view text);

}  // namespace weir
