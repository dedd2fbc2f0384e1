// What a rule file says of ports and host traffic: the loader makes these and the drivers take them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weir/base/bytes.h"

namespace weir {

enum class XdpMode : uint8_t { Auto, ZeroCopy, Native, Generic };
inline constexpr std::string_view kXdpModeNames[] = {"auto", "zero-copy", "native", "generic"};

inline constexpr unsigned kMaxQueues = 256;  // of one port

struct PortSpec {
  std::string name;
  std::string iface;             // a kernel interface, bound through AF_XDP; or else
  std::string device;            // a DPDK device that the EAL arguments made
  std::vector<uint16_t> queues;  // rising; empty for all
  XdpMode mode = XdpMode::Auto;
  std::optional<bool> promiscuous;  // unset: on if the file has more than one port
  bool operator==(const PortSpec&) const = default;
};

// The most that `host` may hold once every list in it is multiplied out.
inline constexpr size_t kMaxHostEntries = 256;

// Traffic that goes to the kernel before any stage sees it.
struct HostSpec {
  std::vector<Bytes> matches;  // flower matches (match.h); `arp` and `nd` are spelt out as such
  bool operator==(const HostSpec&) const = default;
};

}  // namespace weir
