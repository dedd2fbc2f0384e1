// The `conntrack` section of a rule file.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string_view>

namespace weir::conntrack {

enum class Timeout : uint8_t {
  TcpOpening,
  TcpEstablished,
  TcpClosing,
  TcpClosed,
  Unanswered,
  Udp,
  Icmp,
  Other
};
inline constexpr std::string_view kTimeoutNames[] = {
    "tcp_opening", "tcp_established", "tcp_closing", "tcp_closed", "unanswered", "udp", "icmp", "other"};
inline constexpr unsigned kTimeouts = std::size(kTimeoutNames);

inline constexpr uint32_t kMostConnections = 1U << 24;
inline constexpr std::chrono::seconds kLongestTimeout = std::chrono::days(30);

constexpr uint32_t usual_budget(uint32_t size) { return (size + 3) / 4; }

struct Settings {
  uint32_t size = 1U << 20;
  uint32_t budget = usual_budget(size);  // how many may be unconfirmed at once
  uint32_t host_size = 1U << 18;         // of the kernel's table, for this host's own connections
  std::array<uint32_t, kTimeouts> seconds = {60, 86400, 120, 30, 30, 180, 30, 600};
  // For translated connections, as RFC 4787, 5382, 5508 and 7857 ask. A rule file sets both alike.
  std::array<uint32_t, kTimeouts> nat_seconds = {240, 86400, 240, 240, 120, 300, 60, 600};
  uint32_t query_seconds = 30;   // at most, for translated DNS and NTP, which would soon hold every port
  bool explicit_commit = false;  // only `ct_commit` and NAT record a connection
  bool tcp_pickup = true;        // a connection may start with a plain ACK

  bool operator==(const Settings&) const = default;
};

}  // namespace weir::conntrack
