#include "weir/netdev/doctor/facts.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iterator>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/mempool/buffer_pool.h"
#include "weir/netdev/privileges.h"
#include "weir/netdev/run_files.h"
#include "weir/netdev/xdp_socket.h"
#include "weir/pmd_afxdp/eal_arguments.h"
#include "weir/pmd_afxdp/preflight.h"
#include "weir/xdp/xdp_link.h"

namespace weir::doctor {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kMostCpus = 8192;

std::string file_text(const fs::path& file) {
  std::ifstream stream(file);
  return {std::istreambuf_iterator<char>(stream), {}};
}

Cpus read_cpus(const fs::path& file) { return parse_cpus(read_first_line(file)).value_or(Cpus()); }

void examine_interface(PortFacts& port, const Link& link, std::span<const PortSpec> all) {
  port.nic = gather_facts(link);
  port.xdp = read_xdp_support(link.index);
  port.rss_queues = read_rss_queues(link.name);
  if (link.master != 0) port.master = read_link(link.master);
  for (const Link& member :
       port.master && !port.master_is_port ? members_of(link.master) : std::vector<Link>()) {
    if (std::ranges::none_of(all, [&](const PortSpec& spec) { return spec.iface == member.name; }))
      port.fellow_members.push_back(member.name);
  }
  port.program = attached_program(link.index);
  if (port.program) port.program_link = find_link_id(link.index, port.program->id);
  try {
    port.pinned = has_kept_program(link.index);
    port.weir_pid = Claim::holder(link.index);
  } catch (const Error&) {
    // The kernel is too old for weir, which has its own finding.
  }
  // No flag says whether the driver will grant it to this card, with this MTU.
  if (port.spec.mode == XdpMode::ZeroCopy && !port.program && missing_capabilities().empty()) {
    const uint16_t queue = port.spec.queues.empty() ? 0 : port.spec.queues.front();
    port.grants_zero_copy = probe_queue(link.index, queue) == QueueState::ZeroCopy;
  }
}

void examine_port(HostFacts& host, const PortSpec& spec, std::span<const PortSpec> all) {
  const std::optional<Link> link = spec.iface.empty() ? std::nullopt : read_link(spec.iface);
  if (!link) {
    host.ports.push_back({.spec = spec, .absent = spec.iface.empty() ? "" : no_such_interface(spec.iface)});
    return;
  }
  for (const Link& bound : links_to_bind(spec, *link)) {
    const bool is_member = bound.index != link->index;
    host.ports.push_back({.spec = is_member ? for_member(spec, bound) : spec, .master_is_port = is_member});
    examine_interface(host.ports.back(), bound, all);
  }
}

// The kernel loads a module when it is first needed, so it is enough that it exists. Without the kernel's
// lists, as in a container, nothing can be said.
std::vector<std::string> find_missing_modules() {
  utsname system{};
  uname(&system);
  const fs::path folder = fs::path("/lib/modules") / system.release;
  const std::string known = file_text(folder / "modules.builtin") + file_text(folder / "modules.dep");
  std::vector<std::string> missing;
  for (const char* name : {"sch_ingress", "cls_u32", "act_mirred"}) {
    if (!known.empty() && known.find(fmt::format("/{}.ko", name)) == std::string::npos)
      missing.emplace_back(name);
  }
  return missing;
}

HugePages read_huge_pages(const fs::path& folder) {
  return {free_huge_megabytes(folder),
          parse_number(read_first_line(folder / "hugepages-2048kB/nr_hugepages")).value_or(0)};
}

void examine_nodes(HostFacts& host) {
  const fs::path system = "/sys/devices/system";
  for (const unsigned cpu : read_cpus(system / "cpu/online")) host.cpu_nodes[cpu] = -1;
  host.isolated = read_cpus(system / "cpu/isolated");
  for (const unsigned number : read_cpus(system / "node/online")) {
    const int node = static_cast<int>(number);
    const fs::path folder = system / fmt::format("node/node{}", node);
    host.huge_pages[node] = read_huge_pages(folder / "hugepages");
    for (const unsigned cpu : read_cpus(folder / "cpulist")) {
      if (host.cpu_nodes.contains(cpu)) host.cpu_nodes[cpu] = node;
    }
  }
  if (host.huge_pages.empty()) host.huge_pages[-1] = read_huge_pages("/sys/kernel/mm/hugepages");
}

}  // namespace

std::optional<Cpus> parse_cpus(std::string_view text) {
  Cpus cpus;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view part = text.substr(start, text.find(',', start) - start);
    const size_t dash = part.find('-');
    const auto first = parse_number(part.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_number(part.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= kMostCpus) return std::nullopt;
    for (unsigned cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpu);
    start += part.size() + 1;
  }
  return cpus;
}

std::string print_cpus(const Cpus& cpus) {
  std::string text;
  for (const unsigned cpu : cpus) {
    if (cpu == 0 || !cpus.contains(cpu - 1)) {
      text += fmt::format("{}{}", text.empty() ? "" : ",", cpu);
    } else if (!cpus.contains(cpu + 1)) {
      text += fmt::format("-{}", cpu);
    }
  }
  return text;
}

HostFacts examine_host(std::span<const PortSpec> ports) {
  silence_bpf_libraries();
  // A kernel that has AF_XDP refuses an unprivileged user in another way.
  const bool af_xdp = UniqueFd(socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0)) || errno != EAFNOSUPPORT;
  HostFacts host{.kernel = kernel_version(),
                 .af_xdp = af_xdp,
                 .root = geteuid() == 0,
                 .missing_capabilities = missing_capabilities(),
                 .can_lock_memory = can_lock_memory(),
                 .tun = access("/dev/net/tun", F_OK) == 0,
                 .missing_modules = find_missing_modules(),
                 .place_for_pins = !pin_directories().empty(),
                 .hugetlbfs = file_text("/proc/mounts").find(" hugetlbfs ") != std::string::npos,
                 .transparent_huge_pages = has_transparent_huge_pages()};
  examine_nodes(host);
  for (const PortSpec& spec : ports) examine_port(host, spec, ports);
  const bool has_xdp = std::ranges::any_of(ports, [](const PortSpec& spec) { return !spec.iface.empty(); });
  if (has_xdp && host.missing_capabilities.empty()) host.trial = run_trial();
  return host;
}

}  // namespace weir::doctor
