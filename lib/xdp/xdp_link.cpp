#include "weir/xdp/xdp_link.h"

#include <bpf/bpf.h>
#include <fmt/core.h>
#include <linux/if_link.h>
#include <sys/stat.h>

#include <cerrno>

#include "weir/base/error.h"
#include "weir/xdp/bpf_options.h"
#include "weir/netdev/run_files.h"

namespace weir {
namespace {

// Zeros if it is not an XDP link.
bpf_link_info xdp_link_info(int link) {
  bpf_link_info info;
  std::memset(&info, 0, sizeof info);
  uint32_t size = sizeof info;
  if (bpf_obj_get_info_by_fd(link, &info, &size) != 0 || info.type != BPF_LINK_TYPE_XDP)
    std::memset(&info, 0, sizeof info);
  return info;
}

bool has_lost_its_interface(int link) {
  const bpf_link_info info = xdp_link_info(link);
  return info.type == BPF_LINK_TYPE_XDP && info.xdp.ifindex == 0;
}

}  // namespace

XdpLink::XdpLink(unsigned interface_index)
    : interface_index_(interface_index), pin_(find_pin(interface_index)) {
  if (!pin_) return;
  link_ = UniqueFd(bpf_obj_get(pin_->c_str()));
  if (!link_) throw_errno("cannot open " + pin_->native());
  if (xdp_link_info(link_.get()).xdp.ifindex == interface_index) return;
  unpin();
  link_ = UniqueFd();
}

int XdpLink::attach(int program, Hook hook) {
  BpfOptions<bpf_link_create_opts> options;
  options.flags = hook == Hook::Native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
  const int link = bpf_link_create(program, static_cast<int>(interface_index_), BPF_XDP, &options);
  if (link < 0) return -link;
  link_ = UniqueFd(link);
  return 0;
}

void XdpLink::replace(int program) {
  UniqueFd old(bpf_prog_get_fd_by_id(xdp_link_info(link_.get()).prog_id));
  if (!old || bpf_link_update(link_.get(), program, nullptr) != 0)
    throw_errno("cannot replace the XDP program that an earlier weir left; `weir cleanup` removes it");
  replaced_ = std::move(old);
}

void XdpLink::pin() {
  if (pin_) return;
  require_place_for_pins();
  const std::filesystem::path folder = pin_directories().front();
  const std::filesystem::path file = folder / pin_name(interface_index_);
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) || bpf_obj_pin(link_.get(), file.c_str()) != 0)
    throw_errno("`on_exit` cannot pin the XDP program at " + file.native());
  pin_ = file;
}

void XdpLink::unpin() {
  if (pin_ && unlink(pin_->c_str()) != 0 && errno != ENOENT) throw_errno("cannot remove " + pin_->native());
  pin_.reset();
}

void XdpLink::close() noexcept {
  if (!link_) return;
  if (replaced_) bpf_link_update(link_.get(), replaced_.get(), nullptr);
  if (pin_ && has_lost_its_interface(link_.get())) {
    unlink(pin_->c_str());
    pin_.reset();
  }
  // A pin that has just been removed would hold the link a little longer.
  if (!pin_) bpf_link_detach(link_.get());
  link_ = UniqueFd();
}

void require_place_for_pins() {
  if (!pin_directories().empty()) return;
  throw Error(
      fmt::format("`on_exit: closed` and `keep` need a BPF file system, and /sys/fs/bpf is not one. Run "
                  "`{}`, outside any "
                  "`ip netns exec`",
                  command_to_mount_pins()));
}

size_t remove_dead_pins() {
  size_t removed = 0;
  for (const std::filesystem::path& pin : all_pins()) {
    const UniqueFd link(bpf_obj_get(pin.c_str()));
    if (link && has_lost_its_interface(link.get()) && unlink(pin.c_str()) == 0) ++removed;
  }
  return removed;
}

std::optional<uint32_t> find_link_id(unsigned interface_index, uint32_t program_id) {
  for (uint32_t id = 0; bpf_link_get_next_id(id, &id) == 0;) {
    const bpf_link_info info = xdp_link_info(UniqueFd(bpf_link_get_fd_by_id(id)).get());
    if (info.prog_id == program_id && info.xdp.ifindex == interface_index) return id;
  }
  return std::nullopt;
}

}  // namespace weir
