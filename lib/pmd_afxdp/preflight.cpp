#include "weir/pmd_afxdp/preflight.h"

#include <fmt/core.h>
#include <rte_config.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "weir/base/error.h"
#include "weir/base/shell.h"
#include "weir/base/text.h"
#include "weir/netdev/patience.h"
#include "weir/netdev/run_files.h"
#include "weir/xdp/xdp_link.h"
#include "weir/xdp/xdp_program.h"
#include "weir/netdev/xdp_socket.h"

namespace weir {
namespace {

using namespace std::chrono_literals;

// After a probe that bound a queue, nothing shows when the kernel has let go of it.
constexpr auto kProbeRelease = 1s;

void require_privileges() {
  std::string missing = missing_capabilities();
  if (!can_lock_memory()) missing.append(missing.empty() ? "" : ", ").append("CAP_IPC_LOCK");
  if (missing.empty()) return;
  throw Error(
      fmt::format("binding an interface needs privileges that this process lacks: {}. Run weir as root "
                  "(with sudo), or grant them. `weir check` and `weir replay` need none",
                  missing));
}

void require_distinct_interfaces(const std::vector<CheckedPort>& ports) {
  for (const CheckedPort& port : ports) {
    for (const CheckedPort* other = ports.data(); port.is_xdp() && other != &port; ++other) {
      if (other->nic.link.index != port.nic.link.index) continue;
      throw InputError(fmt::format("{}: this is the interface of {}; give each interface one port",
                                   describe_port(port.spec), describe_port(other->spec)));
    }
  }
}

void require_few_devices(const std::vector<CheckedPort>& ports) {
  size_t devices = 0;
  for (const CheckedPort& port : ports) devices += port.is_xdp() ? port.plan.devices.size() : 1;
  if (devices <= RTE_MAX_ETHPORTS) return;
  throw Error(
      fmt::format("these ports and queues need {} DPDK devices, and this build of DPDK has room for {}; "
                  "use fewer queues (`ethtool -L`) or fewer ports",
                  devices, RTE_MAX_ETHPORTS));
}

void claim_interface(CheckedPort& port, const Warn& warn) {
  try {
    port.claim = std::make_unique<Claim>(port.nic.link.index);
  } catch (const Error& error) {
    const bool taken = Claim::holder(port.nic.link.index).has_value();
    throw Error(fmt::format("{}: {}{}", describe_port(port.spec), error.what(),
                            taken ? "; stop that one, or change its rules with `weirctl apply`" : ""));
  }
  if (!port.claim->failure().empty())
    warn(port.claim->failure() + "; after a crash, `weir cleanup` will not restore the interface's settings");
}

void require_same_hook(const PortSpec& port, bool generic) {
  if (suits_hook(port.mode, generic)) return;
  throw Error(
      fmt::format("{}: the XDP program that `on_exit` kept is in {} mode, and cannot change to `mode: {}` "
                  "without a gap; run "
                  "`weir cleanup {}` first",
                  describe_port(port), generic ? "generic" : "native",
                  kXdpModeNames[static_cast<unsigned>(port.mode)], shell_word(port.iface)));
}

void require_free_hook(const CheckedPort& port) {
  const Patience patience;
  while (const auto program = attached_program(port.nic.link.index)) {
    if (!program->is_weir) {
      throw Error(fmt::format(
          "{}: another XDP program, {} (id {}), is attached, and weir leaves it alone. Stop "
          "its owner, or remove it with `ip link set {} xdp off` (or `xdpgeneric off`)",
          describe_port(port.spec), quote_for_message(program->name), program->id, port.nic.link.name));
    }
    if (find_pin(port.nic.link.index)) return require_same_hook(port.spec, program->generic);
    if (!patience.wait()) throw Error(fmt::format("{}: {}", describe_port(port.spec), kUnreachableProgram));
  }
}

// net_af_xdp cannot try a busy queue twice: the second time it reports success, with a broken fill ring.
// Returns whether a probe bound a queue.
bool require_free_queues(const CheckedPort& port) {
  const Patience patience;
  bool bound = false;
  for (const uint16_t queue : port.plan.queues()) {
    QueueState state = probe_queue(port.nic.link.index, queue);
    while (state == QueueState::Busy && patience.wait()) state = probe_queue(port.nic.link.index, queue);
    if (state == QueueState::Busy) {
      throw Error(
          fmt::format("{}: another program's AF_XDP socket holds queue {}; stop that program (see `ss "
                      "--xdp -p`)",
                      describe_port(port.spec), queue));
    }
    if (state == QueueState::CopyOnly && port.plan.mode == XdpMode::ZeroCopy) {
      throw Error(
          fmt::format("{}: `mode: zero-copy` is demanded, and the {} driver does not grant it; use `mode: "
                      "auto` or `mode: native`",
                      describe_port(port.spec), port.nic.driver));
    }
    bound = bound || state == QueueState::ZeroCopy;
  }
  return bound;
}

}  // namespace

std::pair<unsigned, unsigned> kernel_version() {
  utsname system{};
  uname(&system);
  char* rest = nullptr;
  const unsigned major = std::strtoul(system.release, &rest, 10);
  return {major, *rest == '.' ? std::strtoul(rest + 1, nullptr, 10) : 0};
}

bool has_capability(unsigned capability) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3]{};
  if (syscall(SYS_capget, &header, held) != 0) throw_errno("cannot read this process's capabilities");
  return (held[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

std::string missing_capabilities() {
  std::string missing;
  const auto need = [&](unsigned capability, std::string_view name) {
    if (!has_capability(capability)) missing.append(missing.empty() ? "" : ", ").append(name);
  };
  need(CAP_NET_ADMIN, "CAP_NET_ADMIN");
  need(CAP_NET_RAW, "CAP_NET_RAW");
  need(CAP_SYS_ADMIN, "CAP_SYS_ADMIN");  // libxdp opens the attached program by its id
  return missing;
}

bool can_lock_memory() {
  rlimit lockable{};
  getrlimit(RLIMIT_MEMLOCK, &lockable);
  return lockable.rlim_cur == RLIM_INFINITY || has_capability(CAP_IPC_LOCK);
}

std::string no_such_interface(const std::string& name) {
  const std::vector<std::string> names = link_names();
  const std::vector<std::string_view> choices(names.begin(), names.end());
  return "there is no such interface in this network namespace (see `ip link`)" + suggest(name, choices);
}

NicFacts gather_facts(const PortSpec& port) {
  const std::optional<Link> link = read_link(port.iface);
  if (!link) throw InputError(fmt::format("{}: {}", describe_port(port), no_such_interface(port.iface)));
  NicFacts nic{*link, read_driver(link->name), read_channels(link->name), active_offloads(link->name),
               kernel_version()};
  if (const auto folder = sysfs_folder(*link)) {
    nic.numa_node =
        static_cast<int>(parse_number(read_first_line(*folder / "device/numa_node")).value_or(-1));
    // A driver without ethtool's channels may still have several queues.
    if (unsigned& count = nic.channels.receive_only; nic.channels.combined + count == 0) {
      while (std::filesystem::exists(*folder / fmt::format("queues/rx-{}", count))) ++count;
    }
  }
  return nic;
}

std::vector<CheckedPort> check_ports(std::span<const PortSpec> ports, const Warn& warn) {
  if (ports.empty())
    throw InputError("the rule file has no `ports`; add one, such as {name: wan, iface: eth0}");
  std::vector<CheckedPort> checked;
  checked.reserve(ports.size());
  std::vector<CheckedPort*> interfaces;
  for (const PortSpec& spec : ports) {
    CheckedPort& port = checked.emplace_back(CheckedPort{.spec = spec});
    if (!port.is_xdp()) continue;
    port.nic = gather_facts(spec);
    port.plan = plan_nic(spec, port.nic);
    interfaces.push_back(&port);
  }
  require_distinct_interfaces(checked);
  require_few_devices(checked);
  if (interfaces.empty()) return checked;

  require_privileges();
  silence_bpf_libraries();
  for (CheckedPort* port : interfaces) claim_interface(*port, warn);
  remove_dead_pins();
  for (const CheckedPort* port : interfaces) require_free_hook(*port);
  bool bound = false;
  for (const CheckedPort* port : interfaces) bound = require_free_queues(*port) || bound;
  if (bound) std::this_thread::sleep_for(kProbeRelease);
  for (const CheckedPort* port : interfaces) {
    for (const std::string& warning : port->plan.warnings) warn(warning);
  }
  return checked;
}

}  // namespace weir
