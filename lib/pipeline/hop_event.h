#pragma once

#include <cstdint>
#include <string_view>

namespace weir {

// What weir does to a packet as a hop on its path, beside the verdict.
enum class HopEvent : uint8_t { TooBig, TimeExceeded, Unreachable, Limited, Fragmented, Clamped };
inline constexpr unsigned kHopEvents = 6;
inline constexpr unsigned kIcmpEvents = 4;  // the first three sent an error, and the fourth was over the rate
inline constexpr std::string_view kHopEventNames[kHopEvents] = {"too_big", "time_exceeded", "unreachable",
                                                                "limited", "fragmented",    "mss_clamped"};

}  // namespace weir
