#include "weir/netdev/doctor/port_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "weir/base/error.h"
#include "weir/base/shell.h"
#include "weir/base/text.h"
#include "weir/mempool/buffer_layout.h"

namespace weir::doctor {
namespace {

// Linux 6.1 does not say what a driver can do.
constexpr std::string_view kZeroCopyDrivers[] = {"i40e", "ice", "igc", "ixgbe", "mlx5_core"};
constexpr std::string_view kNativeDrivers[] = {"igb", "tun", "veth", "virtio_net"};

std::string comma_list(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list.append(list.empty() ? "" : ", ").append(name);
  return list;
}

class PortChecks {
 public:
  PortChecks(const PortFacts& port, std::vector<Finding>& findings)
      : port_(port),
        spec_(port.spec),
        nic_(port.nic),
        iface_(shell_word(nic_.link.name)),
        findings_(findings) {}

  void run(const HostFacts& host, const Cpus& workers, const Intent& intent) {
    if (spec_.iface.empty())
      return add(Level::Ok, "interface", spec_.device + " is a DPDK device, which the EAL checks at start");
    if (!check_interface(host)) return;
    check_driver();
    check_bond();
    check_channels(workers.size());
    check_mtu();
    check_layout();
    check_offloads();
    check_card();
    check_numa(host, workers, intent);
    check_program();
  }

 private:
  void add(Level level, const char* check, std::string text, std::string command = {}) {
    findings_.push_back({level, check, std::move(text), std::move(command), spec_.name});
  }

  bool check_interface(const HostFacts& host) {
    const std::string& name = nic_.link.name;
    if (!port_.absent.empty() || !nic_.link.ethernet) {
      add(Level::Fail, "interface",
          fmt::format("{}: {}", spec_.iface,
                      port_.absent.empty() ? "it is not an Ethernet interface; mend `iface`" : port_.absent));
      return false;
    }
    for (const PortFacts* other = host.ports.data(); other != &port_; ++other) {
      if (other->nic.link.name != name) continue;
      add(Level::Fail, "interface",
          fmt::format("{} is the interface of port {} too; give it one port", name, other->spec.name));
      return false;
    }
    if (!nic_.link.up) {
      add(Level::Warn, "interface", name + " is down", fmt::format("ip link set dev {} up", iface_));
    } else if (!nic_.link.carrier) {
      add(Level::Warn, "interface", name + " has no carrier; check the cable and the far end");
    } else {
      add(Level::Ok, "interface", name + " is up");
    }
    return true;
  }

  // The list comes first: mlx5 tells the kernel of no XDP while LRO is on, which weir turns off.
  std::optional<XdpSupport> support() const {
    const auto* const listed =
        std::find(std::begin(kZeroCopyDrivers), std::end(kZeroCopyDrivers), nic_.driver);
    if (listed != std::end(kZeroCopyDrivers)) return XdpSupport{true, true};
    if (nic_.link.kind == "bond" || nic_.fixed_offloads) return XdpSupport{};
    if (nic_.driver == "veth") return XdpSupport{true, false};  // it says so only while its peer has GRO
    if (!port_.xdp && std::ranges::count(kNativeDrivers, nic_.driver) != 0) return XdpSupport{true, false};
    return port_.xdp;
  }

  void check_driver() {
    std::optional<XdpSupport> has = support();
    const bool comes_late = nic_.driver == "mlx5_core" && std::ranges::any_of(nic_.offloads, alters_frames);
    if (port_.grants_zero_copy && !comes_late)
      has = {*port_.grants_zero_copy || (has && has->native), *port_.grants_zero_copy};
    const std::string driver = nic_.driver.empty() ? "the driver" : nic_.driver;
    if (spec_.mode == XdpMode::Generic)
      return add(Level::Ok, "driver", "`mode: generic` works with " + driver);
    if (!has && spec_.mode != XdpMode::Auto)
      return add(Level::Fail, "driver",
                 "this kernel does not say whether " + driver + " has XDP; write `mode: auto` for this port");
    if (!has)
      return add(Level::Warn, "driver",
                 "this kernel does not say whether " + driver + " has XDP; weir finds out at start");
    const std::string text = driver + (has->zero_copy ? " has native XDP and zero-copy"
                                       : has->native  ? " has native XDP, without zero-copy"
                                                      : " has only the slower generic XDP");
    if ((spec_.mode == XdpMode::ZeroCopy && !has->zero_copy) ||
        (spec_.mode == XdpMode::Native && !has->native))
      return add(Level::Fail, "driver", text + "; write `mode: auto` for this port");
    add(has->native ? Level::Ok : Level::Warn, "driver", text);
  }

  void check_bond() {
    if (nic_.link.kind == "bond") {
      const bool works = spec_.mode == XdpMode::Auto || spec_.mode == XdpMode::Generic;
      return add(works ? Level::Warn : Level::Fail, "bond",
                 "without members, or in mode broadcast, balance-tlb or balance-alb, a bond works only in "
                 "generic mode");
    }
    if (!port_.master || port_.master->kind != "bond") return add(Level::Ok, "bond", "not part of a bond");
    if (port_.master_is_port)
      return add(Level::Ok, "bond",
                 fmt::format("{} is bound as a member of {}", nic_.link.name, port_.master->name));
    const std::string text =
        fmt::format("a member of {}; for LACP, `host` needs {{eth_type: 0x8809}}", port_.master->name);
    if (port_.fellow_members.empty()) return add(Level::Ok, "bond", text);
    add(Level::Warn, "bond",
        fmt::format("{}. What arrives on {} is not filtered; write `iface: {}`", text,
                    comma_list(port_.fellow_members), port_.master->name));
  }

  // Empty if the driver cannot have that many.
  std::string set_channels(size_t count) const {
    const Channels& now = nic_.channels;
    // A veth has native XDP only with as many queues as its peer sends on.
    if (nic_.driver == "veth" && count < now.receive_only) return {};
    if (now.combined != 0 && now.receive_only == 0 && count <= now.most_combined)
      return fmt::format("ethtool -L {} combined {}", iface_, count);
    if (now.combined == 0 && count <= now.most_receive_only)
      return fmt::format("ethtool -L {} rx {}", iface_, count);
    return {};
  }

  // The daemon's own verdict on the queues, with all else put right.
  std::string queue_refusal() const {
    const NicFacts plain{.link = {.name = nic_.link.name, .ethernet = true},
                         .driver = nic_.driver,
                         .channels = nic_.channels,
                         .kernel = nic_.kernel};
    try {
      plan_nic(spec_, plain);
      return {};
    } catch (const Error& error) {
      return std::string(error.what()).substr(describe_port(spec_).size() + 2);
    }
  }

  void check_channels(size_t workers) {
    const size_t count = nic_.queue_count();
    if (std::string refusal = queue_refusal(); !refusal.empty()) {
      return add(Level::Fail, "channels", std::move(refusal),
                 set_channels(spec_.queues.empty() ? workers : spec_.queues.back() + size_t{1}));
    }
    if (!spec_.queues.empty()) check_spread(count);
    const size_t bound = bound_queues(port_);
    const std::string text = fmt::format("{} {} for {} {}", bound, bound == 1 ? "queue" : "queues", workers,
                                         workers == 1 ? "worker" : "workers");
    const size_t wanted = std::min<size_t>(
        workers, std::max({nic_.channels.most_combined, nic_.channels.most_receive_only, 1U}));
    const std::string command = spec_.queues.empty() && wanted != bound ? set_channels(wanted) : "";
    if (bound < workers) {
      add(Level::Warn, "channels",
          text + ", so some get no packets from it and must hand over what they send" +
              (command.empty() ? "; use fewer lcores" : ""),
          command);
    } else if (bound > workers && !command.empty()) {
      add(Level::Warn, "channels", text + "; each further queue costs 32 MiB and a turn in the polling",
          command);
    } else {
      add(Level::Ok, "channels", text);
    }
  }

  // A queue that is left out is harmless if RSS sends nothing there.
  void check_spread(size_t count) {
    const auto is_bound = [&](uint16_t queue) {
      return std::binary_search(spec_.queues.begin(), spec_.queues.end(), queue);
    };
    std::vector<uint16_t> open;
    std::string weights;
    for (uint16_t queue = 0; queue < static_cast<uint16_t>(count); ++queue) {
      const bool fed = port_.rss_queues.empty() ||
                       std::binary_search(port_.rss_queues.begin(), port_.rss_queues.end(), queue);
      if (fed && !is_bound(queue)) open.push_back(queue);
      if (queue <= spec_.queues.back()) weights += is_bound(queue) ? " 1" : " 0";
    }
    if (open.empty()) return add(Level::Ok, "spread", "RSS feeds only the queues that are listed");
    const bool from_zero = spec_.queues.back() + size_t{1} == spec_.queues.size();
    std::string command = from_zero ? set_channels(spec_.queues.size()) : "";
    if (!port_.rss_queues.empty()) {
      command = from_zero ? fmt::format("ethtool -X {} equal {}", iface_, spec_.queues.size())
                          : fmt::format("ethtool -X {} weight{}", iface_, weights);
    }
    add(Level::Warn, "spread",
        fmt::format("`queues` leaves out {}, where packets arrive and go unfiltered", describe_queues(open)),
        command);
  }

  void check_mtu() {
    const auto [limit, cause] = mtu_limit(spec_, nic_);
    const std::string text = fmt::format("{}, and the limit of {} is {}", nic_.link.mtu, cause, limit);
    if (nic_.link.mtu <= limit) return add(Level::Ok, "mtu", text);
    add(Level::Fail, "mtu", text, set_mtu(limit));
  }

  // A bond keeps its members' MTU equal to its own.
  std::string set_mtu(unsigned mtu) const {
    const bool bonded = port_.master && port_.master->kind == "bond";
    return fmt::format("ip link set dev {} mtu {}", bonded ? shell_word(port_.master->name) : iface_, mtu);
  }

  void check_layout() {
    constexpr unsigned kLargestQuickMtu = BufferLayout::for_mtu(3000).largest_mtu();
    if (!may_be_zero_copy() || nic_.link.mtu > mtu_limit(spec_, nic_).first) return;
    const bool is_large = nic_.link.mtu > kLargestQuickMtu;
    if (nic_.scattered_dma) {
      add(Level::Warn, "layout",
          fmt::format(
              "the card's DMA is translated, so each buffer needs a page, which costs a worker up to {} of "
              "its rate; if you trust this host's devices, let them bypass the IOMMU, and reboot",
              is_large ? "half" : "a quarter"),
          "mkdir -p /etc/default/grub.d && echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX iommu=pt\"' > "
          "/etc/default/grub.d/weir-iommu.cfg && update-grub");
    } else if (is_large) {
      add(Level::Warn, "layout",
          "this MTU needs the largest buffers, which costs a worker up to a fifth of its rate",
          set_mtu(kLargestQuickMtu));
    }
  }

  bool may_be_zero_copy() const {
    return spec_.mode != XdpMode::Native && spec_.mode != XdpMode::Generic &&
           support().value_or(XdpSupport()).zero_copy;
  }

  void check_offloads() {
    const size_t before = findings_.size();
    std::vector<std::string> changeable;
    std::string command = "ethtool -K " + iface_;
    for (const NicOffload& offload : nic_.offloads) {
      if (!alters_frames(offload) && !strips_vlan_tags(offload)) continue;
      if (offload.changeable) {
        changeable.push_back(offload.name);
        command += fmt::format(" {} off", offload.name);
      } else if (offload.name == "rx-vlan-hw-parse") {
        add(Level::Fail, "offloads",
            "the driver cannot stop stripping VLAN tags; use another interface, or a `device`");
      } else if (offload.name == "rx-fcs") {
        add(Level::Warn, "offloads", "rx-fcs cannot be turned off, so frames are four bytes too long");
      } else if (alters_frames(offload)) {
        add(Level::Warn, "offloads",
            offload.name + " cannot be turned off, so weir must cut frames apart again");
      }
    }
    if (!changeable.empty()) {
      add(Level::Warn, "offloads",
          fmt::format("weir must turn off {} at each start, which resets some cards", comma_list(changeable)),
          command);
    }
    if (findings_.size() == before) add(Level::Ok, "offloads", "none changes frames or strips tags");
  }

  void check_card() {
    if (nic_.firmware_lldp) {
      add(Level::Warn, "lldp", "the card's firmware keeps LLDP frames from the rules and the host",
          command_to_stop_firmware_lldp(nic_.link.name));
    }
    if (!may_be_zero_copy() || nic_.rx_ring <= kLargestZeroCopyRing) return;
    add(Level::Warn, "ring",
        fmt::format(
            "for zero-copy, weir must lower the receive ring from {} at each start, which resets the card",
            nic_.rx_ring),
        fmt::format("ethtool -G {} rx {}", iface_, kLargestZeroCopyRing));
  }

  void check_numa(const HostFacts& host, const Cpus& workers, const Intent& intent) {
    const int node = nic_.numa_node;
    if (node < 0) return add(Level::Ok, "numa", "it belongs to no node");
    Cpus remote;
    for (const auto& [cpu, its_node] : host.cpu_nodes) {
      if (workers.contains(cpu) && its_node != node) remote.insert(cpu);
    }
    // Queues are dealt out evenly, so workers elsewhere matter unless they have cards of their own.
    const auto has_card = [&](unsigned cpu) {
      return std::any_of(host.ports.begin(), host.ports.end(),
                         [&](const PortFacts& port) { return port.nic.numa_node == host.cpu_nodes.at(cpu); });
    };
    if (remote.size() < workers.size() && std::all_of(remote.begin(), remote.end(), has_card))
      return add(Level::Ok, "numa", fmt::format("it is on node {}, which has workers", node));
    add(Level::Warn, "numa",
        fmt::format("it is on node {}, and lcores {} of another would poll it", node, print_cpus(remote)),
        start_command(propose_lcores(host, workers.size(), node), intent));
  }

  void check_program() {
    const std::optional<AttachedProgram>& program = port_.program;
    if (port_.weir_pid) {
      return add(
          Level::Warn, "xdp-program",
          fmt::format("a weir is running on it (pid {}), so a second would be refused", *port_.weir_pid));
    }
    if (!program) return add(Level::Ok, "xdp-program", "none is attached");
    if (port_.pinned && suits_hook(spec_.mode, program->generic))
      return add(Level::Ok, "xdp-program", "the next start takes over the one that `on_exit` kept");
    if (port_.pinned)
      return add(Level::Fail, "xdp-program", "the one that `on_exit` kept is in another mode",
                 "weir cleanup " + iface_);
    if (program->name.empty())
      return add(Level::Warn, "xdp-program",
                 fmt::format("program {} is attached, and only root can see whose it is", program->id));
    add(Level::Fail, "xdp-program",
        fmt::format("{} (id {}) is attached{}; stop its owner, or remove it",
                    quote_for_message(program->name), program->id,
                    program->is_weir ? " by a weir whose files are out of sight" : ""),
        port_.program_link
            ? fmt::format("bpftool link detach id {}", *port_.program_link)
            : fmt::format("ip link set dev {} {} off", iface_, program->generic ? "xdpgeneric" : "xdp"));
  }

  const PortFacts& port_;
  const PortSpec& spec_;
  const NicFacts& nic_;
  const std::string iface_;  // for commands
  std::vector<Finding>& findings_;
};

}  // namespace

size_t bound_queues(const PortFacts& port) {
  return port.spec.queues.empty() ? port.nic.queue_count() : port.spec.queues.size();
}

size_t dpdk_devices(const PortFacts& port) {
  try {
    return port.spec.iface.empty() ? 1 : plan_nic(port.spec, port.nic).devices.size();
  } catch (const Error&) {
    return 0;
  }
}

void check_port(const HostFacts& host, const PortFacts& port, const Cpus& workers, const Intent& intent,
                std::vector<Finding>& findings) {
  PortChecks(port, findings).run(host, workers, intent);
}

std::string start_command(const Cpus& lcores, const Intent& intent) {
  return fmt::format("weir -l {} -- --config {}", print_cpus(lcores), shell_word(intent.file));
}

// DPDK makes the lowest lcore the main one, so that is the host's first CPU.
Cpus propose_lcores(const HostFacts& host, size_t workers, int node) {
  if (host.cpu_nodes.empty()) return {0};
  const unsigned first = host.cpu_nodes.begin()->first;
  std::vector<unsigned> others;
  for (const auto& [cpu, its_node] : host.cpu_nodes) {
    if (cpu != first) others.push_back(cpu);
  }
  const auto prefer = [&](const auto& wanted) {
    if (std::any_of(others.begin(), others.end(), wanted))
      std::erase_if(others, [&](unsigned cpu) { return !wanted(cpu); });
  };
  prefer([&](unsigned cpu) { return host.cpu_nodes.at(cpu) == node; });
  prefer([&](unsigned cpu) { return host.isolated.contains(cpu); });
  others.resize(std::min(others.size(), workers));
  others.push_back(first);
  return {others.begin(), others.end()};
}

}  // namespace weir::doctor
