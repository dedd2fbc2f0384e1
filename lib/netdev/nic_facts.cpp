#include "weir/netdev/nic_facts.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir {
namespace {

// From <linux/virtio_net.h>, which is not valid C++.
constexpr size_t kVirtioOffloadControl = 2;
constexpr size_t kVirtioGuestOffloads[] = {1, 7, 8, 9, 10};  // checksum, TSO4, TSO6, ECN and UFO

// `features` has a digit for each bit.
bool has_fixed_offloads(const std::string& features) {
  const auto has = [&](size_t bit) { return bit < features.size() && features[bit] == '1'; };
  return !has(kVirtioOffloadControl) && std::ranges::any_of(kVirtioGuestOffloads, has);
}

// Xen renumbers a guest's pages, and confidential guests bounce them.
bool has_scattered_dma(const std::filesystem::path& interface) {
  std::error_code absent;
  const auto exists = [&](const std::filesystem::path& file) {
    return std::filesystem::exists(file, absent);
  };
  if (read_first_line("/sys/hypervisor/type") == "xen" || exists("/sys/class/misc/sev-guest") ||
      exists("/sys/class/misc/tdx_guest") ||
      read_first_line("/proc/cmdline").find("swiotlb=") != std::string::npos)
    return true;
  // A virtio card's group is its parent's.
  for (auto device = canonical(interface / "device", absent); device.has_relative_path();
       device = device.parent_path()) {
    if (exists(device / "iommu_group")) return read_first_line(device / "iommu_group/type") != "identity";
  }
  return false;
}

}  // namespace

KernelVersion kernel_version() {
  utsname system{};
  uname(&system);
  char* rest = nullptr;
  const unsigned major = std::strtoul(system.release, &rest, 10);
  return {major, *rest == '.' ? std::strtoul(rest + 1, nullptr, 10) : 0};
}

NicFacts gather_facts(const Link& link) {
  NicFacts nic{.link = link,
               .driver = read_driver(link.name),
               .channels = read_channels(link.name),
               .offloads = active_offloads(link.name),
               .kernel = kernel_version(),
               .rx_ring = read_rx_ring(link.name),
               .firmware_lldp = !read_private_flag(link.name, "disable-fw-lldp").value_or(true)};
  const auto folder = sysfs_folder(link);
  nic.scattered_dma = !folder || has_scattered_dma(*folder);
  if (!folder) return nic;
  nic.numa_node = static_cast<int>(parse_number(read_first_line(*folder / "device/numa_node")).value_or(-1));
  nic.fixed_offloads =
      nic.driver == "virtio_net" && has_fixed_offloads(read_first_line(*folder / "device/features"));
  // A driver without ethtool's channels may still have several queues.
  if (unsigned& count = nic.channels.receive_only; nic.channels.combined + count == 0) {
    while (std::filesystem::exists(*folder / fmt::format("queues/rx-{}", count))) ++count;
  }
  return nic;
}

Link find_link(const PortSpec& port) {
  const std::optional<Link> link = read_link(port.iface);
  if (!link) throw InputError(fmt::format("{}: {}", describe_port(port), no_such_interface(port.iface)));
  return *link;
}

std::string no_such_interface(const std::string& name) {
  const std::vector<std::string> names = link_names();
  const std::vector<std::string_view> choices(names.begin(), names.end());
  return "there is no such interface in this network namespace (see `ip link`)" + suggest(name, choices);
}

std::string describe_port(const PortSpec& port) {
  return fmt::format("port {} ({})", quote_for_message(port.name),
                     port.iface.empty() ? port.device : port.iface);
}

}  // namespace weir
