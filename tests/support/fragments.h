// Cuts untagged frames into fragments and joins them again, in the plainest way.
#pragma once

#include <map>
#include <optional>

#include "tests/support/frames.h"
#include "weir/packet/checksum.h"

namespace weir::test {

inline uint32_t half_at(ByteView bytes, size_t at) { return load_be16(bytes.substr(at, 2).data()); }
inline bool holds_ipv6(ByteView frame) { return half_at(frame, 12) == 0x86dd; }

inline Bytes with_ipv4_sealed(Bytes frame) {
  seal_ipv4_header(reinterpret_cast<uint8_t*>(&frame[14]));
  return frame;
}

// What follows the IP header of a frame without options or extension headers.
inline Bytes ip_payload(const Bytes& frame) { return frame.substr(holds_ipv6(frame) ? 54 : 34); }

// The fragment of such a frame that has `size` bytes of its payload from `begin` on.
inline Bytes fragment_of(const Bytes& frame, uint32_t id, size_t begin, size_t size) {
  const Bytes payload = ip_payload(frame);
  const bool more = begin + size < payload.size();
  const Bytes part = payload.substr(begin, size);
  if (holds_ipv6(frame)) {
    return frame.substr(0, 18) + big_endian(part.size() + 8, 2) + '\x2c' + frame.substr(21, 33) + frame[20] +
           '\0' + big_endian(begin | (more ? 1 : 0), 2) + big_endian(id, 4) + part;
  }
  return with_ipv4_sealed(frame.substr(0, 16) + big_endian(part.size() + 20, 2) + big_endian(id, 2) +
                          big_endian(begin / 8 | (more ? 0x2000 : 0), 2) + frame.substr(22, 12) + part);
}

inline std::vector<Bytes> fragments_of(const Bytes& frame, uint32_t id, size_t size) {
  std::vector<Bytes> all;
  for (size_t begin = 0, end = ip_payload(frame).size(); begin < end; begin += size)
    all.push_back(fragment_of(frame, id, begin, size));
  return all;
}

// The payload of the one datagram that these are the fragments of, each once. Nothing if they are not.
inline std::optional<Bytes> joined(const std::vector<Bytes>& frames) {
  std::map<size_t, std::pair<Bytes, bool>> parts;
  for (const Bytes& frame : frames) {
    const bool ipv6 = holds_ipv6(frame);
    const size_t start = ipv6 ? 62 : 14 + (frame[14] & 0xf) * 4;
    const size_t end = ipv6 ? 54 + half_at(frame, 18) : 14 + half_at(frame, 16);
    const uint32_t field = half_at(frame, ipv6 ? 56 : 20);
    const auto name = [&](const Bytes& of) {
      return ipv6 ? of.substr(22, 32) + of.substr(58, 4) : of.substr(18, 2) + of.substr(26, 8);
    };
    if (name(frame) != name(frames[0]) || (!ipv6 && !Checksum().add(&frame[14], start - 14).is_valid()))
      return {};
    parts[ipv6 ? field & ~7U : (field & 0x1fff) * 8] = {frame.substr(start, end - start),
                                                        (field & (ipv6 ? 1 : 0x2000)) != 0};
  }
  Bytes payload;
  bool more = true;
  for (const auto& [begin, part] : parts) {
    if (!more || begin != payload.size()) return {};
    payload += part.first;
    more = part.second;
  }
  return more || parts.size() != frames.size() ? std::nullopt : std::optional(payload);
}

// No two of its 8-byte blocks are alike.
inline Bytes counting_bytes(size_t size, uint32_t from = 0) {
  Bytes bytes;
  while (bytes.size() < size) bytes += big_endian(from++, 4);
  return bytes.substr(0, size);
}

}  // namespace weir::test
