#include "weir/netdev/nic_plan.h"

#include <fmt/core.h>
#include <linux/if_bonding.h>

#include <algorithm>
#include <numeric>

#include "weir/base/error.h"
#include "weir/base/shell.h"
#include "weir/mempool/buffer_layout.h"

namespace weir {
namespace {

constexpr unsigned kBufferMtu = BufferLayout().largest_mtu();
// i40e gives XDP one 3072-byte buffer a frame, and counts the header, two tags and the checksum.
constexpr unsigned kI40eMtu = 3072 - BufferLayout::kFraming;
// From Linux 6.12, zero-copy rounds a buffer down to 128 bytes, and counts as i40e does.
constexpr unsigned kZeroCopyMtu = BufferLayout::kLargestFrame / 128 * 128 - BufferLayout::kFraming;
// mlx5's striding ring has a quick way to map chunks of this size, and a slow one for other odd sizes.
constexpr unsigned kMlx5Chunk = 3072;
// net_af_xdp writes past its statistics arrays with more.
constexpr size_t kQueuesPerDevice = 16;

// In these modes any active member may carry any frame as it is.
bool spreads_by_flow(const Link& bond) {
  return bond.bond_mode != BOND_MODE_BROADCAST && bond.bond_mode != BOND_MODE_TLB &&
         bond.bond_mode != BOND_MODE_ALB;
}

class NicPlanner {
 public:
  NicPlanner(const PortSpec& port, const NicFacts& nic) : port_(port), nic_(nic), count_(nic.queue_count()) {}

  NicPlan plan() {
    if (!nic_.link.ethernet) {
      throw InputError(say("it is not an Ethernet interface; name a network card, a veth or the like"));
    }
    plan_.mode = port_.mode;
    plan_.rx_dropped_is_loss = is_i40e() || is_mlx5();
    plan_.leaves_checksums = nic_.driver == "veth";
    plan_.least_chunk = is_mlx5() ? kMlx5Chunk : 0;
    check_bond();
    check_virtio();
    limit_redirects();
    choose_queues();
    check_mtu();
    choose_offloads();
    plan_.zero_copy_comes_late = is_mlx5() && std::ranges::any_of(nic_.offloads, alters_frames);
    if (!nic_.link.up)
      warn(fmt::format("the interface is down; bring it up with `ip link set {} up`", name()));
    if (is_i40e() && plan_.mode != XdpMode::Generic) {
      warn(
          "i40e resets the port when an XDP program comes or goes, so the link drops briefly at start and "
          "exit");
    }
    if (nic_.firmware_lldp) {
      warn(fmt::format("its firmware keeps LLDP frames from the rules; to see them, run `{}`",
                       command_to_stop_firmware_lldp(name())));
    }
    return std::move(plan_);
  }

  std::pair<unsigned, std::string_view> largest_mtu() const {
    if (is_i40e() && port_.mode != XdpMode::Generic) return {kI40eMtu, "XDP on i40e"};
    if (port_.mode == XdpMode::ZeroCopy && nic_.kernel >= KernelVersion(6, 12))
      return {kZeroCopyMtu, "zero-copy"};
    return {kBufferMtu, "AF_XDP's buffers"};
  }

 private:
  void demand_generic(std::string_view cause) {
    if (port_.mode == XdpMode::Generic) return;
    if (port_.mode != XdpMode::Auto) throw Error(say(fmt::format("{}, so it needs `mode: auto`", cause)));
    plan_.mode = XdpMode::Generic;
    warn(fmt::format("{}, so it works only in the slower generic mode", cause));
  }

  // This is for a bond whose members cannot be bound. Its own native XDP would run on them, and the kernel
  // drops what they redirect to the bond's sockets.
  void check_bond() {
    if (nic_.link.kind != "bond") return;
    demand_generic(spreads_by_flow(nic_.link)
                       ? "the bond has no members yet, or has kept a generic XDP program"
                       : "the bond is in mode broadcast, balance-tlb or balance-alb");
  }

  // A virtual interface gets its frames from the kernel's stack or a hypervisor, as those find it quickest.
  void check_virtio() {
    plan_.merges_if_generic = !nic_.link.kind.empty() || nic_.driver == "virtio_net" || nic_.driver == "vif";
    if (nic_.fixed_offloads) demand_generic("the hypervisor cannot be told to stop its offloads");
  }

  // Both drivers pick the ring for a redirected frame by the CPU's number, and drop it if there is none. On
  // i40e a socket or XDP_TX may be using that ring on another CPU, and nothing locks it.
  void limit_redirects() {
    if (is_mlx5()) plan_.redirect_cpus = count_;
    if (is_i40e()) plan_.redirect_cpus = 0;
  }

  bool is_i40e() const { return nic_.driver == "i40e"; }
  bool is_mlx5() const { return nic_.driver == "mlx5_core"; }

  const std::string& name() const { return nic_.link.name; }
  std::string say(std::string_view text) const { return fmt::format("{}: {}", describe_port(port_), text); }
  void warn(std::string_view text) { plan_.warnings.push_back(say(text)); }

  void choose_queues() {
    std::vector<uint16_t> all(count_);
    std::iota(all.begin(), all.end(), 0);
    if (port_.queues.empty() && count_ > kMaxQueues) {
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
    group(port_.queues.empty() ? all : port_.queues);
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
      } else if (offload.name == "rx-fcs") {
        warn("rx-fcs is on and cannot be turned off, so frames are four bytes too long");
      } else if (alters_frames(offload)) {
        plan_.merges_if_generic = true;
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

NicPlan plan_stand_in(const PortSpec& port, NicFacts nic) {
  nic.link.mtu = 0;
  return plan_nic(port, nic);
}

std::pair<unsigned, std::string_view> mtu_limit(const PortSpec& port, const NicFacts& nic) {
  return NicPlanner(port, nic).largest_mtu();
}

bool can_bind_members(const PortSpec& port, const Link& link) {
  return link.kind == "bond" && port.mode != XdpMode::Generic && spreads_by_flow(link);
}

PortSpec for_member(PortSpec port, const Link& member) {
  port.iface = member.name;
  return port;
}

std::string command_to_stop_firmware_lldp(const std::string& iface) {
  return fmt::format("ethtool --set-priv-flags {} disable-fw-lldp on", shell_word(iface));
}

bool alters_frames(const NicOffload& offload) {
  return offload.name == "rx-lro" || offload.name == "rx-gro-hw" || offload.name == "rx-fcs";
}

bool strips_vlan_tags(const NicOffload& offload) {
  return offload.name == "rx-vlan-hw-parse" || offload.name == "rx-vlan-stag-hw-parse";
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
