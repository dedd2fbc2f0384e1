#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace weir {

inline constexpr std::chrono::milliseconds kLongestDuration = std::chrono::days(3650);

// Whole numbers with the units d, h, m, s and ms, such as 30m or 1h30m. A bare number is seconds. Throws
// InputError unless it is from 1ms to kLongestDuration.
std::chrono::milliseconds parse_duration(std::string_view text);

// In its two largest units, such as 2h5m, and in milliseconds only if it is under a second.
std::string print_duration(std::chrono::milliseconds duration);

// From now, rounded up, and zero once it has passed.
std::chrono::milliseconds time_left(std::chrono::steady_clock::time_point deadline);

}  // namespace weir
