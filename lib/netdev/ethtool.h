// The few ethtool requests that weir needs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weir {

struct NicOffload {
  std::string name;  // the kernel's, such as "rx-vlan-hw-parse"
  bool changeable = false;
};

struct Channels {
  unsigned combined = 0;
  unsigned receive_only = 0;
  unsigned most_combined = 0;
  unsigned most_receive_only = 0;
};

std::string read_driver(const std::string& iface);  // empty if it does not say
Channels read_channels(const std::string& iface);   // zeros if it does not say
std::vector<NicOffload> active_offloads(const std::string& iface);
// The queues that RSS feeds, rising; empty if it does not say.
std::vector<uint16_t> read_rss_queues(const std::string& iface);

unsigned read_rx_ring(const std::string& iface);  // its entries; 0 if it does not say
// Nothing if the driver has no such private flag.
std::optional<bool> read_private_flag(const std::string& iface, std::string_view name);

[[nodiscard]] bool set_rx_ring(const std::string& iface,
                               unsigned entries);  // false, with errno set, on failure
// False, with errno set, on failure. A driver may also accept the wish and not grant it.
[[nodiscard]] bool set_offloads(const std::string& iface, std::span<const std::string> names, bool on);

}  // namespace weir
