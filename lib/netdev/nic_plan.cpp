#include "weir/netdev/nic_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/mempool/buffer_pool.h"

namespace weir {
namespace {

// A buffer holds the frame, its Ethernet header and two VLAN tags.
constexpr unsigned kBufferMtu = kXdpFrameBytes - 14 - 2 * 4;
// i40e gives XDP one 3072-byte buffer a frame, and counts the header, two tags and the checksum.
constexpr unsigned kI40eMtu = 3072 - 14 - 2 * 4 - 4;
// Before Linux 6.1, mlx5 keeps 320 bytes of a zero-copy buffer for a socket buffer's tail, and counts the
// header, one tag and the checksum. Without zero-copy its limit is that of weir's buffers.
constexpr unsigned kOldMlx5ZeroCopyMtu = kXdpFrameBytes - 320 - 14 - 4 - 4;
// net_af_xdp writes past its statistics arrays with more.
constexpr size_t kQueuesPerDevice = 16;

class NicPlanner {
 public:
  NicPlanner(const PortSpec& port, const NicFacts& nic)
      : port_(port), nic_(nic), count_(std::max(1U, nic.channels.combined + nic.channels.receive_only)) {}

  NicPlan plan() {
    if (!nic_.link.ethernet) {
      throw InputError(say("it is not an Ethernet interface; name a network card, a veth or the like"));
    }
    plan_.mode = port_.mode;
    plan_.rx_dropped_is_loss = is_i40e() || is_mlx5();
    check_bond();
    choose_queues();
    check_mtu();
    choose_offloads();
    if (!nic_.link.up)
      warn(fmt::format("the interface is down; bring it up with `ip link set {} up`", name()));
    if (is_i40e() && plan_.mode != XdpMode::Generic) {
      warn(
          "i40e resets the port when an XDP program comes or goes, so the link drops briefly at start and "
          "exit");
    }
    return std::move(plan_);
  }

  std::pair<unsigned, std::string_view> largest_mtu() const {
    if (is_i40e() && port_.mode != XdpMode::Generic) return {kI40eMtu, "XDP on i40e"};
    if (uses_twin_queues()) return {kOldMlx5ZeroCopyMtu, "zero-copy on mlx5"};
    return {kBufferMtu, "AF_XDP's buffers"};
  }

 private:
  // A bond's native XDP runs on its members, and the kernel drops what they redirect to the bond's sockets.
  void check_bond() {
    if (nic_.link.kind != "bond" || port_.mode == XdpMode::Generic) return;
    if (port_.mode != XdpMode::Auto)
      throw Error(
          say("a bond works only with `mode: generic`; for more speed, give each of its members a port"));
    plan_.mode = XdpMode::Generic;
    warn("a bond works only in the slower generic mode; for more speed, give each of its members a port");
  }

  bool is_i40e() const { return nic_.driver == "i40e"; }
  bool is_mlx5() const { return nic_.driver == "mlx5_core"; }
  bool uses_twin_queues() const { return has_twin_queues(nic_) && port_.mode == XdpMode::ZeroCopy; }

  const std::string& name() const { return nic_.link.name; }
  std::string say(std::string_view text) const { return fmt::format("{}: {}", describe_port(port_), text); }
  void warn(std::string_view text) { plan_.warnings.push_back(say(text)); }

  void choose_queues() {
    std::vector<uint16_t> all(count_);
    std::iota(all.begin(), all.end(), 0);
    if (uses_twin_queues()) {
      check_twin_queues();
    } else if (port_.queues.empty() && count_ > kMaxQueues) {
      throw Error(
          say(fmt::format("it has {} receive queues and weir binds at most {}; lower them with `ethtool -L "
                          "{} combined N`",
                          count_, kMaxQueues, name())));
    } else if (!port_.queues.empty() && port_.queues.back() >= count_) {
      throw InputError(
          say(fmt::format("there is no queue {}; it has {}. Mend `queues`, or leave it out to bind all",
                          port_.queues.back(), describe_queues(all))));
    } else if (!port_.queues.empty() && port_.queues.size() < count_) {
      std::vector<uint16_t> rest;
      std::set_difference(all.begin(), all.end(), port_.queues.begin(), port_.queues.end(),
                          std::back_inserter(rest));
      warn(fmt::format("`queues` leaves out {}: packets that arrive there go to the kernel unfiltered",
                       describe_queues(rest)));
    }
    if (has_twin_queues(nic_) && port_.mode == XdpMode::Auto) {
      plan_.mode = XdpMode::Native;
      warn(
          "before Linux 6.1, mlx5 has zero-copy only on extra queues that get no traffic by themselves; "
          "copying");
    }
    group(port_.queues.empty() ? all : port_.queues);
  }

  void check_twin_queues() {
    if (port_.queues.empty() || port_.queues.front() < count_ || port_.queues.back() >= 2 * count_) {
      throw Error(
          say(fmt::format("before Linux 6.1, mlx5 has zero-copy only on queues {}-{}. List some of them "
                          "under `queues` and steer "
                          "traffic there with `ethtool -N`, or use `mode: native` or a later kernel",
                          count_, 2 * count_ - 1)));
    }
    warn(
        "only what `ethtool -N` steers to the listed queues is classified; the rest goes to the kernel "
        "unfiltered");
  }

  // DPDK has few devices to give, so they are shared. But net_af_xdp lets one take only as many queues as the
  // interface has combined channels, and veth has none.
  void group(const std::vector<uint16_t>& queues) {
    const size_t most = std::clamp<size_t>(nic_.channels.combined, 1, kQueuesPerDevice);
    for (const uint16_t queue : queues) {
      auto& devices = plan_.devices;
      if (devices.empty() || devices.back().size() == most || devices.back().back() + 1 != queue) {
        devices.emplace_back();
      }
      devices.back().push_back(queue);
    }
  }

  void check_mtu() const {
    const auto limit = largest_mtu();
    if (nic_.link.mtu <= limit.first) return;
    throw Error(
        say(fmt::format("its MTU is {} and the limit of {} is {}; lower it with `ip link set {} mtu {}`",
                        nic_.link.mtu, limit.second, limit.first, name(), limit.first)));
  }

  // mlx5 refuses XDP while it merges packets, and on any card merged frames would not fit a buffer.
  void choose_offloads() {
    for (const NicOffload& offload : nic_.offloads) {
      if (!alters_frames(offload) && !strips_vlan_tags(offload)) continue;
      if (offload.changeable) {
        plan_.offloads_to_stop.push_back(offload.name);
      } else if (offload.name == "rx-vlan-hw-parse") {
        throw Error(
            say("the driver strips VLAN tags and cannot be told not to, so rules would not see them; use "
                "another interface, or DPDK's own driver through `device:`"));
      } else if (alters_frames(offload)) {
        warn(fmt::format("{} is on and cannot be turned off, so frames may not arrive as they were sent",
                         offload.name));
      }
    }
  }

  const PortSpec& port_;
  const NicFacts& nic_;
  const unsigned count_;
  NicPlan plan_;
};

}  // namespace

std::vector<uint16_t> NicPlan::queues() const {
  std::vector<uint16_t> all;
  for (const auto& device : devices) all.insert(all.end(), device.begin(), device.end());
  return all;
}

NicPlan plan_nic(const PortSpec& port, const NicFacts& nic) { return NicPlanner(port, nic).plan(); }

std::pair<unsigned, std::string_view> mtu_limit(const PortSpec& port, const NicFacts& nic) {
  return NicPlanner(port, nic).largest_mtu();
}

bool has_twin_queues(const NicFacts& nic) {
  return nic.driver == "mlx5_core" && nic.kernel < std::pair(6U, 1U);
}

bool alters_frames(const NicOffload& offload) {
  return offload.name == "rx-lro" || offload.name == "rx-gro-hw" || offload.name == "rx-fcs";
}

bool strips_vlan_tags(const NicOffload& offload) {
  return offload.name == "rx-vlan-hw-parse" || offload.name == "rx-vlan-stag-hw-parse";
}

std::string describe_port(const PortSpec& port) {
  return fmt::format("port {} ({})", quote_for_message(port.name),
                     port.iface.empty() ? port.device : port.iface);
}

std::string describe_queues(const std::vector<uint16_t>& queues) {
  std::string text = queues.size() == 1 ? "queue " : "queues ";
  for (size_t first = 0, last = 0; first < queues.size(); first = ++last) {
    while (last + 1 < queues.size() && queues[last + 1] == queues[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ", ", queues[first]);
    if (last != first) text += fmt::format("-{}", queues[last]);
  }
  return text;
}

}  // namespace weir
