#include "weir/netdev/nic_settings.h"

#include <fmt/core.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <fstream>

#include "weir/base/error.h"
#include "weir/base/shell.h"
#include "weir/base/text.h"
#include "weir/netdev/ethtool.h"
#include "weir/netdev/nic_plan.h"

namespace weir {
namespace {

// The values that the kernel's documentation gives for busy polling; the timeout is in nanoseconds.
constexpr std::pair<const char*, const char*> kBusyPollSettings[] = {{"napi_defer_hard_irqs", "2"},
                                                                     {"gro_flush_timeout", "200000"}};

bool write_setting(const std::filesystem::path& file, const std::string& value) {
  std::ofstream stream(file);
  return static_cast<bool>(stream << value << std::flush);
}

enum class Restored : uint8_t { Done, Needless, Failed };

// A value that is no longer weir's is the administrator's choice.
Restored restore_file(const Link& link, const std::string& name) {
  const auto folder = sysfs_folder(link);
  if (!folder) return Restored::Failed;
  for (const auto& [file, value] : kBusyPollSettings) {
    if (name == file && read_first_line(*folder / file) == value)
      return write_setting(*folder / file, "0") ? Restored::Done : Restored::Failed;
  }
  return Restored::Needless;
}

Restored restore_ring(const Link& link, const std::string& entries) {
  const std::optional<uint64_t> size = parse_number(entries);
  if (!size || read_rx_ring(link.name) != kLargestZeroCopyRing) return Restored::Needless;
  return set_rx_ring(link.name, *size) ? Restored::Done : Restored::Failed;
}

Restored restore(const Link& link, const ChangedSetting& change) {
  if (change.kind == ChangedSetting::Kind::Sysfs) return restore_file(link, change.name);
  if (change.kind == ChangedSetting::Kind::Ring) return restore_ring(link, change.name);
  return set_offloads(link.name, {&change.name, 1}, true) ? Restored::Done : Restored::Failed;
}

std::string describe_failure(const Link& link, const ChangedSetting& change) {
  const std::string iface = shell_word(link.name);
  if (change.kind == ChangedSetting::Kind::Sysfs)
    return fmt::format("cannot set {} of {} back to 0", change.name, link.name);
  if (change.kind == ChangedSetting::Kind::Ring)
    return fmt::format("cannot enlarge the receive ring again; run `ethtool -G {} rx {}`", iface,
                       change.name);
  return fmt::format("cannot turn {1} back on; run `ethtool -K {0} {1} on`", iface, change.name);
}

}  // namespace

void NicSettings::stop_offloads(const std::vector<std::string>& names) {
  for (const std::string& name : names) claim_.record({ChangedSetting::Kind::Offload, name});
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
UniqueFd enter_promiscuous_mode(const Link& link) {
  UniqueFd holder(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  const packet_mreq wish{.mr_ifindex = static_cast<int>(link.index), .mr_type = PACKET_MR_PROMISC};
  if (!holder || setsockopt(holder.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &wish, sizeof wish) != 0)
    throw_errno(fmt::format("cannot make {} promiscuous", link.name));
  return holder;
}

void NicSettings::shrink_ring() {
  const unsigned entries = read_rx_ring(link_.name);
  if (entries <= kLargestZeroCopyRing) return;
  claim_.record({ChangedSetting::Kind::Ring, std::to_string(entries)});
  if (set_rx_ring(link_.name, kLargestZeroCopyRing)) return;
  throw_errno(
      fmt::format("cannot lower the receive ring of {} to {}, as zero-copy needs (use `mode: native`)",
                  link_.name, kLargestZeroCopyRing));
}

void NicSettings::defer_interrupts() {
  const auto folder = sysfs_folder(link_);
  if (!folder) return;
  for (const auto& [file, value] : kBusyPollSettings) {
    // Any other value is the administrator's choice.
    if (read_first_line(*folder / file) != "0") continue;
    claim_.record({ChangedSetting::Kind::Sysfs, file});
    write_setting(*folder / file, value);
  }
}

std::vector<std::string> restore_settings(unsigned interface_index, Claim& claim, bool offloads_too,
                                          const Warn& warn) {
  const std::optional<Link> link = read_link(interface_index);  // it may have a new name, or be gone
  std::vector<std::string> restored;
  for (const ChangedSetting& change : std::vector(claim.changes())) {
    if (link && change.kind != ChangedSetting::Kind::Sysfs && !offloads_too) continue;
    const Restored outcome = link ? restore(*link, change) : Restored::Needless;
    if (outcome == Restored::Failed) {
      warn(describe_failure(*link, change));
      continue;
    }
    if (outcome == Restored::Done)
      restored.push_back(change.kind == ChangedSetting::Kind::Ring ? "rx-ring" : change.name);
    claim.forget(change);
  }
  return restored;
}

}  // namespace weir
