#include "weir/pmd_afxdp/preflight.h"

#include <fmt/core.h>
#include <rte_config.h>

#include <chrono>
#include <map>
#include <set>
#include <thread>

#include "weir/base/error.h"
#include "weir/base/shell.h"
#include "weir/base/text.h"
#include "weir/netdev/patience.h"
#include "weir/netdev/privileges.h"
#include "weir/netdev/run_files.h"
#include "weir/netdev/xdp_socket.h"
#include "weir/xdp/xdp_link.h"
#include "weir/xdp/xdp_program.h"

namespace weir {
namespace {

using namespace std::chrono_literals;

// After a probe that bound a queue, nothing shows when the kernel has let go of it.
constexpr auto kProbeRelease = 1s;

void require_kernel() {
  if (const KernelVersion kernel = kernel_version(); kernel < kOldestKernel) {
    throw Error(fmt::format("binding an interface needs Linux {}.{} or later, and this is {}.{}",
                            kOldestKernel.first, kOldestKernel.second, kernel.first, kernel.second));
  }
}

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
  std::map<unsigned, const PortSpec*> owners;
  for (const CheckedPort& port : ports) {
    std::set<unsigned> indices = {port.link.index};
    for (const CheckedLink& link : port.links) indices.insert(link.nic.link.index);
    for (const unsigned index : indices) {
      const auto [other, is_new] = owners.emplace(index, &port.spec);
      if (is_new || !port.is_xdp()) continue;
      throw InputError(fmt::format("{}: this is the interface of {}; give each interface one port",
                                   describe_port(port.spec), describe_port(*other->second)));
    }
  }
}

void require_few_devices(const std::vector<CheckedPort>& ports) {
  size_t devices = 0;
  for (const CheckedPort& port : ports) {
    if (!port.is_xdp()) ++devices;
    for (const CheckedLink& link : port.links) devices += link.plan.devices.size();
  }
  if (const std::string refusal = refusal_of_devices(devices); !refusal.empty()) throw Error(refusal);
}

void claim_interface(CheckedLink& port, const Warn& warn) {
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

void require_free_hook(const CheckedLink& port) {
  const Patience patience;
  while (const auto program = attached_program(port.nic.link.index)) {
    if (!program->is_weir) {
      throw Error(fmt::format(
          "{}: another XDP program, {} (id {}), is attached, and weir leaves it alone. Stop "
          "its owner, or remove it with `ip link set {} xdp off` (or `xdpgeneric off`)",
          describe_port(port.spec), quote_for_message(program->name), program->id, port.nic.link.name));
    }
    if (has_kept_program(port.nic.link.index)) return require_same_hook(port.spec, program->generic);
    if (!patience.wait()) throw Error(fmt::format("{}: {}", describe_port(port.spec), kUnreachableProgram));
  }
}

// net_af_xdp cannot try a busy queue twice: the second time it reports success, with a broken fill ring.
// Returns whether a probe bound a queue.
bool require_free_queues(const CheckedLink& port) {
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
    if (state == QueueState::CopyOnly && port.plan.mode == XdpMode::ZeroCopy &&
        !port.plan.zero_copy_comes_late) {
      throw Error(
          fmt::format("{}: `mode: zero-copy` is demanded, and the {} driver does not grant it; use `mode: "
                      "auto` or `mode: native`",
                      describe_port(port.spec), port.nic.driver));
    }
    bound = bound || state == QueueState::ZeroCopy;
  }
  return bound;
}

CheckedLink plan_link(const PortSpec& spec, const Link& link) {
  CheckedLink checked{.spec = spec, .nic = gather_facts(link)};
  checked.plan = plan_nic(spec, checked.nic);
  return checked;
}

CheckedPort plan_port(const PortSpec& spec) {
  CheckedPort port{.spec = spec};
  if (!port.is_xdp()) return port;
  port.link = find_link(spec);
  for (const Link& link : links_to_bind(spec, port.link))
    port.links.push_back(plan_link(link.index == port.link.index ? spec : for_member(spec, link), link));
  return port;
}

}  // namespace

void require_means_to_bind() {
  silence_bpf_libraries();
  require_kernel();
  require_privileges();
}

std::string refusal_of_devices(size_t devices) {
  if (devices <= RTE_MAX_ETHPORTS) return {};
  return fmt::format(
      "these ports and queues need {} DPDK devices, and this build of DPDK has room for {}; use fewer queues "
      "(`ethtool -L`) or fewer ports",
      devices, RTE_MAX_ETHPORTS);
}

// No member can have a program while the bond has one.
std::vector<Link> links_to_bind(const PortSpec& port, const Link& link) {
  if (!can_bind_members(port, link) || attached_program(link.index)) return {link};
  const std::vector<Link> members = members_of(link.index);
  return members.empty() ? std::vector{link} : members;
}

std::vector<CheckedPort> check_ports(std::span<const PortSpec> ports, const Warn& warn) {
  if (ports.empty())
    throw InputError("the rule file has no `ports`; add one, such as {name: wan, iface: eth0}");
  std::vector<CheckedPort> checked;
  for (const PortSpec& spec : ports) checked.push_back(plan_port(spec));
  require_distinct_interfaces(checked);
  require_few_devices(checked);
  std::vector<CheckedLink*> links;
  for (CheckedPort& port : checked) {
    for (CheckedLink& link : port.links) links.push_back(&link);
  }
  if (links.empty()) return checked;

  require_means_to_bind();
  for (CheckedLink* link : links) claim_interface(*link, warn);
  remove_dead_pins();
  for (const CheckedLink* link : links) require_free_hook(*link);
  bool bound = false;
  for (CheckedLink* link : links) {
    const bool granted = require_free_queues(*link);
    bound = bound || granted;
    link->may_be_zero_copy = (granted || link->plan.zero_copy_comes_late) &&
                             (link->plan.mode == XdpMode::Auto || link->plan.mode == XdpMode::ZeroCopy);
  }
  if (bound) std::this_thread::sleep_for(kProbeRelease);
  for (const CheckedLink* link : links) {
    for (const std::string& warning : link->plan.warnings) warn(warning);
  }
  return checked;
}

CheckedLink check_late_link(const PortSpec& port, const Link& link, const Warn& warn) {
  PortSpec spec = port;
  spec.mode = XdpMode::Generic;
  spec.queues.clear();
  return check_held_link(spec, link, warn);
}

CheckedLink check_held_link(const PortSpec& port, const Link& link, const Warn& warn) {
  CheckedLink checked{.spec = for_member(port, link), .nic = gather_facts(link)};
  checked.plan = plan_stand_in(checked.spec, checked.nic);
  claim_interface(checked, warn);
  return checked;
}

}  // namespace weir
