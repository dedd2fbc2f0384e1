// The encoding of sFlow version 5. It uses only the two compact kinds of sample, since some collectors give
// up on a datagram at a kind that they do not know.
#pragma once

#include <span>

#include "weir/base/bytes.h"
#include "weir/base/counter.h"
#include "weir/modules/sflow/settings.h"

namespace weir::sflow {

inline constexpr uint32_t kMostIfIndex = (1 << 24) - 1;

// Values of FlowSample::output that are no interface.
inline constexpr uint32_t kToThisDevice = 0x3fffffff;
inline constexpr uint32_t kDiscarded = 0x40000000;  // plus a reason
enum DiscardReason : uint32_t {
  kUnknownReason = 256,
  kTtlExceeded,
  kAcl,
  kNoBufferSpace,
  kRateLimited = 261,
  kTooBig
};

struct FlowSample {
  uint32_t sequence = 0;
  uint32_t if_index = 0;
  uint32_t sampling_rate = 0;
  uint32_t pool = 0;
  uint32_t drops = 0;
  uint32_t output = 0;
  uint32_t wire_length = 0;  // without the frame's checksum, which the encoding adds, as it does for Traffic
  std::span<const uint8_t> header;
};

struct CounterSample {
  uint32_t sequence = 0;
  uint32_t if_index = 0;
  uint64_t bits_per_second = 0;  // 0 if it is not known
  bool enabled = false;
  bool link_up = false;
  bool promiscuous = false;
  Traffic in;
  uint64_t in_discards = 0;
  Traffic out;
  uint64_t out_discards = 0;
};

// Each appends to `samples`.
void encode(const FlowSample& sample, Bytes& samples);
void encode(const CounterSample& sample, Bytes& samples);

struct DatagramHeader {
  Address agent;
  uint32_t sequence = 0;
  uint32_t uptime_ms = 0;
  uint32_t samples = 0;
};

Bytes encode_datagram(const DatagramHeader& header, ByteView samples);

}  // namespace weir::sflow
