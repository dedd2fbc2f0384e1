#pragma once

#include "weir/base/token_bucket.h"
#include "weir/pipeline/action.h"

namespace weir {

struct PoliceSpec {
  enum class Unit : uint8_t { Packets, Bits };
  enum class Per : uint8_t { Rule, Source, Prefix, Destination };

  uint64_t rate = 0;     // a second
  uint64_t burst = 0;    // in packets, or in bytes
  uint32_t sources = 0;  // how many have a bucket at once
  Unit unit = Unit::Packets;
  Per per = Per::Rule;
  uint8_t ipv4_prefix = 32;
  uint8_t ipv6_prefix = 128;
};

// Drops what exceeds the rate. Its clock is Burst::nanoseconds, or else the machine's.
std::unique_ptr<Action> make_policer(const PoliceSpec& spec);

}  // namespace weir
