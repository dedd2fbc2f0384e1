#include "weir/pmd_afxdp/nic_settings.h"

#include <fmt/core.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <fstream>

#include "weir/base/error.h"
#include "weir/pmd_afxdp/ethtool.h"
#include "weir/pmd_afxdp/nic_plan.h"

namespace weir {
namespace {

// The values that the kernel's documentation gives for busy polling; the timeout is in nanoseconds.
constexpr std::pair<const char*, const char*> kBusyPollSettings[] = {{"napi_defer_hard_irqs", "2"},
                                                                     {"gro_flush_timeout", "200000"}};

bool write_setting(const std::filesystem::path& file, const std::string& value) {
  std::ofstream stream(file);
  return static_cast<bool>(stream << value << std::flush);
}

}  // namespace

void NicSettings::stop_offloads(const std::vector<std::string>& names) {
  stopped_offloads_ = names;
  if (!names.empty() && !set_offloads(link_.name, names, false)) {
    throw_errno(fmt::format("cannot turn off {} on {}", names.front(), link_.name));
  }
  for (const NicOffload& offload : active_offloads(link_.name)) {
    if (!strips_vlan_tags(offload)) continue;
    throw Error(
        fmt::format("{} keeps {} on, so rules would not see VLAN tags; use another interface, or DPDK's "
                    "own driver through `device:`",
                    link_.name, offload.name));
  }
}

// The kernel counts who wants the mode, and takes this wish back when the socket closes, even after kill -9.
void NicSettings::enter_promiscuous_mode() {
  promiscuous_ = UniqueFd(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  const packet_mreq wish{.mr_ifindex = static_cast<int>(link_.index), .mr_type = PACKET_MR_PROMISC};
  if (!promiscuous_ ||
      setsockopt(promiscuous_.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &wish, sizeof wish) != 0) {
    throw_errno(fmt::format("cannot make {} promiscuous", link_.name));
  }
}

void NicSettings::defer_interrupts() {
  const auto folder = sysfs_folder(link_);
  if (!folder) return;
  for (const auto& [file, value] : kBusyPollSettings) {
    // Any other value is the administrator's choice.
    const std::string before = read_first_line(*folder / file);
    if (before == "0" && write_setting(*folder / file, value)) saved_.push_back({file, before});
  }
}

NicSettings::~NicSettings() {
  try {
    const std::optional<Link> now = read_link(link_.index);  // it may have a new name, or be gone
    if (!now) return;
    if (!stopped_offloads_.empty() && !set_offloads(now->name, stopped_offloads_, true)) {
      for (const std::string& name : stopped_offloads_) {
        warn_(fmt::format("cannot turn {1} back on; run `ethtool -K {0} {1} on`", now->name, name));
      }
    }
    const auto folder = sysfs_folder(*now);
    for (const Saved& saved : saved_) {
      if (folder && write_setting(*folder / saved.file, saved.value)) continue;
      warn_(fmt::format("cannot set {} of {} back to {}", saved.file, now->name, saved.value));
    }
  } catch (const Error& error) {
    warn_(fmt::format("cannot restore the settings of {}: {}", link_.name, error.what()));
  }
}

}  // namespace weir
