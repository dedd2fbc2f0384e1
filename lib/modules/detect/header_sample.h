// What the detector keeps of a sampled packet. Plain values, for any thread.
#pragma once

#include <array>
#include <chrono>

#include "weir/modules/detect/settings.h"

namespace weir {
struct StreamSample;
}

namespace weir::detect {

// On the sample stream's clock.
using Time = std::chrono::milliseconds;

inline double in_seconds(Time time) { return std::chrono::duration<double>(time).count(); }

// A signature is for one kind of packet.
enum class Kind : uint8_t {
  Syn,
  Segment,  // TCP with ACK, and neither SYN nor RST: the body of a connection
  OtherTcp,
  Udp,
  Icmp,
  LaterFragment,  // of those protocols
  OtherProtocol,
  Malformed  // it counts, but no rule sees it
};
inline constexpr unsigned kKinds = static_cast<unsigned>(Kind::Malformed);

inline constexpr uint16_t kSynFlags = 0x02, kSynMask = 0x17;
inline constexpr uint16_t kSegmentFlags = 0x10, kSegmentMask = 0x16;

inline constexpr uint16_t kFirstHighPort = 1024;
// Nobody asks these for large answers at high rates: chargen, portmap, NTP, NetBIOS, CLDAP, SSDP,
// WS-Discovery and memcached.
inline constexpr uint16_t kAmplifierPorts[] = {19, 111, 123, 137, 389, 1900, 3702, 11211};

// What a signature may test. The source is not among them, since it may be forged.
enum Feature : uint8_t {
  kProtocol,
  kTos,
  kTtl,
  kFirstFragment,
  kDontFragment,
  kSrcPort,
  kDstPort,
  kTcpFlags,
  kIcmpType,
  kLength,
  kFeatures
};

// Bit f is set if signatures of that kind may test feature f.
unsigned features_of(Kind kind);

struct Header {
  std::array<uint16_t, kFeatures> values{};  // 0 for what the packet lacks
  Kind kind = Kind::Malformed;
  bool has_payload = false;  // for TCP
};

struct HeaderSample {
  Address destination = 0;
  Header header;
  bool dropped = false;
  bool suspect = false;  // its target was over the threshold, so it says nothing of ordinary traffic
  uint32_t wire_length = 0;
  float weight = 1;
  uint64_t flow = 0;   // a hash of the addresses, the protocol and the ports
  uint64_t order = 0;  // of arrival
  uint32_t sequence = 0;
  uint32_t acknowledged = 0;
  std::array<uint8_t, 12> payload{};  // the start of UDP's, where most protocols count their packets

  Volume volume() const { return {weight, static_cast<double>(weight) * wire_length, 1}; }
};

// Nothing unless it is IP.
std::optional<Address> destination_of(const StreamSample& sample);

// For a sample that has a destination.
HeaderSample read_sample(const StreamSample& sample);

}  // namespace weir::detect
