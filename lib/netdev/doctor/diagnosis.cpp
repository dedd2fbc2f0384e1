#include "weir/netdev/doctor/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "weir/base/json.h"
#include "weir/base/shell.h"
#include "weir/base/text.h"
#include "weir/netdev/doctor/port_checks.h"
#include "weir/netdev/run_files.h"
#include "weir/pmd_afxdp/pools.h"
#include "weir/pmd_afxdp/preflight.h"

namespace weir::doctor {
namespace {

constexpr size_t kMostProposedWorkers = 8;
constexpr const char* kInstallKernel = "apt install linux-image-amd64";
constexpr std::string_view kLevelNames[] = {"ok", "warn", "fail"};

class HostChecks {
 public:
  HostChecks(const HostFacts& host, const Intent& intent)
      : host_(host), intent_(intent), lcores_(intent.lcores) {
    size_t most_queues = 1;
    for (const PortFacts& port : host.ports) {
      most_queues = std::max(most_queues, bound_queues(port));
      if (node_ < 0) node_ = port.nic.numa_node;
    }
    if (lcores_.empty()) lcores_ = propose_lcores(host, std::min(most_queues, kMostProposedWorkers), node_);
    workers_ = lcores_;
    if (workers_.size() > 1) workers_.erase(workers_.begin());
  }

  std::vector<Finding> run() && {
    if (std::any_of(host_.ports.begin(), host_.ports.end(),
                    [](const PortFacts& port) { return !port.spec.iface.empty(); })) {
      check_kernel();
      check_privileges();
      check_pass();
      check_pins();
      check_trial();
      check_devices();
    }
    check_group();
    check_huge_pages();
    check_lcores();
    for (const PortFacts& port : host_.ports) check_port(host_, port, workers_, intent_, findings_);
    return std::move(findings_);
  }

 private:
  void add(Level level, const char* check, std::string text, std::string command = {}) {
    findings_.push_back({level, check, std::move(text), std::move(command)});
  }

  void check_kernel() {
    const std::string name = fmt::format("Linux {}.{}", host_.kernel.first, host_.kernel.second);
    if (host_.kernel < kOldestKernel)
      return add(Level::Fail, "kernel", name + " is older than 6.1; install a later one, and reboot",
                 kInstallKernel);
    if (!host_.af_xdp)
      return add(Level::Fail, "kernel",
                 name + " lacks CONFIG_XDP_SOCKETS; install one that has it, and reboot", kInstallKernel);
    add(Level::Ok, "kernel", name + " with AF_XDP");
  }

  void check_privileges() {
    const std::string lacks = "this process lacks " + host_.missing_capabilities;
    if (host_.missing_capabilities.empty()) {
      add(Level::Ok, "privileges", "CAP_NET_ADMIN, CAP_NET_RAW and CAP_SYS_ADMIN");
    } else if (host_.root) {
      add(Level::Fail, "privileges",
          lacks + "; grant them to the container (--cap-add) or the service (CapabilityBoundingSet=)");
    } else {
      add(Level::Fail, "privileges", lacks + "; start weir as root",
          "sudo " + start_command(lcores_, intent_));
    }
    if (host_.can_lock_memory) return add(Level::Ok, "locked-memory", "no limit applies");
    add(Level::Fail, "locked-memory",
        "it is limited, and without CAP_IPC_LOCK each queue counts the whole pool",
        fmt::format("{}prlimit --pid $$ --memlock=unlimited", host_.root ? "" : "sudo "));
  }

  void check_pass() {
    if (!host_.tun)
      add(Level::Fail, "pass", "/dev/net/tun is missing; a container must be given it", "modprobe tun");
    for (const std::string& name : host_.missing_modules)
      add(Level::Fail, "pass",
          fmt::format("this kernel lacks the module {}; install one that has it, and reboot", name),
          kInstallKernel);
    if (host_.tun && host_.missing_modules.empty())
      add(Level::Ok, "pass", "/dev/net/tun is there, and no tc module is known to be missing");
  }

  void check_pins() {
    if (intent_.run.on_exit == OnExit::Open) return;
    if (host_.place_for_pins) return add(Level::Ok, "pins", "a BPF file system is there for `on_exit`");
    add(Level::Ok, "pins",
        "there is no BPF file system, so `on_exit` attaches the program to the interface itself");
  }

  void check_trial() {
    if (!host_.trial) return;
    const Trial& trial = *host_.trial;
    if (trial.verified_instructions == 0) return add(Level::Fail, "verifier", trial.failure);
    add(Level::Ok, "verifier",
        fmt::format("the kernel takes the XDP program, after {} instructions", trial.verified_instructions));
    if (trial.started) return add(Level::Ok, "trial", "weir starts on an interface of its own");
    if (!trial.failure.empty())
      return add(Level::Fail, "trial", "weir does not start on an interface of its own: " + trial.failure);
    add(Level::Warn, "trial", "no network namespace can be made here, so DPDK and `pass` were not tried");
  }

  void check_devices() {
    size_t devices = 0;
    for (const PortFacts& port : host_.ports) devices += dpdk_devices(port);
    if (const std::string refusal = refusal_of_devices(devices); !refusal.empty())
      add(Level::Fail, "devices", refusal);
  }

  void check_group() {
    if (host_.missing_group.empty()) return;
    add(Level::Fail, "group",
        "`control` names " + quote_for_message(host_.missing_group) + ", and there is no such group",
        "groupadd --system " + shell_word(host_.missing_group));
  }

  void check_huge_pages() {
    if (std::any_of(host_.ports.begin(), host_.ports.end(),
                    [](const PortFacts& port) { return port.weir_pid.has_value(); }))
      return add(Level::Ok, "huge-pages", "not judged while a running weir may hold them");
    size_t queues = 0;
    for (const PortFacts& port : host_.ports)
      queues += port.spec.iface.empty() ? workers_.size() : bound_queues(port);
    const size_t needed = megabytes_for_queues(queues, host_.ports.size());
    size_t anywhere = 0;
    size_t most = 0;
    for (const auto& [node, pages] : host_.huge_pages) {
      anywhere += pages.free_megabytes;
      most = std::max(most, pages.free_megabytes);
    }
    if (anywhere == 0 && host_.transparent_huge_pages &&
        std::ranges::none_of(host_.ports, [](const PortFacts& port) { return port.spec.iface.empty(); }))
      return add(Level::Ok, "huge-pages", "none is free, so the buffers take transparent ones");
    const auto own =
        host_.huge_pages.contains(node_) ? host_.huge_pages.find(node_) : host_.huge_pages.begin();
    const auto [node, pages] = own == host_.huge_pages.end() ? std::pair<const int, HugePages>(-1, {}) : *own;
    const std::string text =
        fmt::format("{} MiB are free{}, and the buffers take up to {}", pages.free_megabytes,
                    host_.huge_pages.size() > 1 ? fmt::format(" on node {}", node) : "", needed);
    if (pages.free_megabytes >= needed || (node_ < 0 && most >= needed)) {
      add(Level::Ok, "huge-pages", text);
    } else {
      // weir does without only if none is free at all, and its pool must lie on one node.
      const bool starts = anywhere == 0 || most >= needed;
      add(starts ? Level::Warn : Level::Fail, "huge-pages",
          text + (anywhere == 0 ? "; ordinary pages cost a worker up to a quarter of its rate" : ""),
          fmt::format("echo {} > {}/hugepages/hugepages-2048kB/nr_hugepages",
                      pages.small_pages + (needed - pages.free_megabytes + 1) / 2,
                      node < 0 ? "/sys/kernel/mm" : fmt::format("/sys/devices/system/node/node{}", node)));
    }
    if (host_.hugetlbfs) return;
    add(anywhere == 0 ? Level::Warn : Level::Fail, "huge-pages",
        "no hugetlbfs is mounted, which the EAL needs to use them",
        "mkdir -p /dev/hugepages && mount -t hugetlbfs none /dev/hugepages");
  }

  void check_lcores() {
    Cpus offline;
    Cpus shared;
    std::copy_if(lcores_.begin(), lcores_.end(), std::inserter(offline, offline.end()),
                 [&](unsigned cpu) { return !host_.cpu_nodes.contains(cpu); });
    std::copy_if(workers_.begin(), workers_.end(), std::inserter(shared, shared.end()),
                 [&](unsigned cpu) { return !host_.isolated.contains(cpu); });
    if (!offline.empty()) {
      return add(Level::Fail, "lcores", fmt::format("CPUs {} are not online", print_cpus(offline)),
                 start_command(propose_lcores(host_, workers_.size(), node_), intent_));
    }
    add(Level::Ok, "lcores",
        fmt::format("{} `-l {}`", intent_.lcores.empty() ? "proposing" : "checking for",
                    print_cpus(lcores_)));
    if (intent_.run.idle == Idle::Sleep)
      return add(Level::Ok, "isolation", "with `idle: sleep`, workers share their CPUs");
    if (shared.empty()) return add(Level::Ok, "isolation", "the workers' CPUs are isolated");
    const std::string text = fmt::format("other tasks may take CPUs {} from the workers", print_cpus(shared));
    shared.insert(host_.isolated.begin(), host_.isolated.end());
    if (shared.size() >= host_.cpu_nodes.size())
      return add(Level::Warn, "isolation", text + ", and there is none to spare; write `idle: sleep`");
    add(Level::Warn, "isolation", text + "; isolate them, and reboot",
        fmt::format(
            R"(mkdir -p /etc/default/grub.d && echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX isolcpus={}"' )"
            "> /etc/default/grub.d/weir.cfg && update-grub",
            print_cpus(shared)));
  }

  const HostFacts& host_;
  const Intent& intent_;
  int node_ = -1;  // of the pool
  Cpus lcores_;
  Cpus workers_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose(const HostFacts& host, const Intent& intent) {
  return HostChecks(host, intent).run();
}

size_t count_findings(std::span<const Finding> findings, Level level) {
  return std::count_if(findings.begin(), findings.end(),
                       [&](const Finding& each) { return each.level == level; });
}

std::string findings_text(std::span<const Finding> findings) {
  std::string text = "host\n";
  std::string_view port;
  for (const Finding& each : findings) {
    if (each.port != port) text += fmt::format("port {}\n", each.port);
    port = each.port;
    text += fmt::format("  {:6}{:15}{}\n",
                        each.level == Level::Fail ? "FAIL" : kLevelNames[static_cast<unsigned>(each.level)],
                        each.check, each.text);
    if (!each.command.empty()) text += fmt::format("{:23}run: {}\n", "", each.command);
  }
  const size_t failures = count_findings(findings, Level::Fail);
  return text + fmt::format("{}; failures: {}, warnings: {}\n", failures == 0 ? "ready" : "not ready",
                            failures, count_findings(findings, Level::Warn));
}

std::string findings_json(std::span<const Finding> findings) {
  return json_line([&](JsonWriter& json) {
    json.field("ready", count_findings(findings, Level::Fail) == 0);
    json.array("checks", [&] {
      for (const Finding& each : findings) {
        json.object([&] {
          json.field("check", each.check);
          json.field_or_null("port", !each.port.empty(), each.port);
          json.field("level", kLevelNames[static_cast<unsigned>(each.level)]);
          json.field("text", each.text);
          json.field_or_null("command", !each.command.empty(), each.command);
        });
      }
    });
  });
}

}  // namespace weir::doctor
