#include "weir/xdp/xdp_link.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <sys/stat.h>

#include <cerrno>

#include "weir/base/error.h"
#include "weir/netdev/link.h"
#include "weir/netdev/run_files.h"
#include "weir/xdp/bpf_options.h"
#include "weir/xdp/xdp_program.h"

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

uint32_t hook_flag(XdpLink::Hook hook) {
  return hook == XdpLink::Hook::Native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
}

std::optional<AttachedProgram> find_loose_program(unsigned interface_index) {
  const std::optional<AttachedProgram> program =
      read_link(interface_index) ? attached_program(interface_index) : std::nullopt;
  if (!program || !program->is_weir || find_link_id(interface_index, program->id)) return std::nullopt;
  // A link that is going loses its id before it lets go of the program. Only without a link can it be
  // replaced by itself, which changes nothing.
  const UniqueFd own(bpf_prog_get_fd_by_id(program->id));
  BpfOptions<bpf_xdp_attach_opts> options;
  options.old_prog_fd = own.get();
  const uint32_t flags = hook_flag(program->generic ? XdpLink::Hook::Generic : XdpLink::Hook::Native);
  return own && bpf_xdp_attach(static_cast<int>(interface_index), own.get(), flags, &options) == 0
             ? program
             : std::nullopt;
}

}  // namespace

bool has_kept_program(unsigned interface_index) {
  return find_pin(interface_index) || find_loose_program(interface_index);
}

XdpLink::XdpLink(unsigned interface_index)
    : interface_index_(interface_index), pin_(find_pin(interface_index)) {
  if (pin_) {
    link_ = UniqueFd(bpf_obj_get(pin_->c_str()));
    if (!link_) throw_errno("cannot open " + pin_->native());
    if (xdp_link_info(link_.get()).xdp.ifindex == interface_index) return;
    let_go();
    link_ = UniqueFd();
  }
  if (const std::optional<AttachedProgram> program = find_loose_program(interface_index)) {
    loose_ = UniqueFd(bpf_prog_get_fd_by_id(program->id));
    hook_ = program->generic ? Hook::Generic : Hook::Native;
    keeps_loose_ = bool(loose_);
  }
}

// Fails if anybody else has changed the program. -1 stands for none.
bool XdpLink::swap_loose(int program) noexcept {
  UniqueFd next(program >= 0 ? fcntl(program, F_DUPFD_CLOEXEC, 0) : -1);
  BpfOptions<bpf_xdp_attach_opts> options;
  options.old_prog_fd = loose_ ? loose_.get() : 0;
  const uint32_t flags = hook_flag(hook_) | (loose_ ? 0 : XDP_FLAGS_UPDATE_IF_NOEXIST);
  if ((program >= 0 && !next) ||
      bpf_xdp_attach(static_cast<int>(interface_index_), program, flags, &options) != 0)
    return false;
  loose_ = std::move(next);
  return true;
}

int XdpLink::attach(int program, Hook hook, bool to_be_kept) {
  hook_ = hook;
  if (to_be_kept && pin_directories().empty()) return swap_loose(program) ? 0 : errno;
  BpfOptions<bpf_link_create_opts> options;
  options.flags = hook_flag(hook);
  const int link = bpf_link_create(program, static_cast<int>(interface_index_), BPF_XDP, &options);
  if (link < 0) return -link;
  link_ = UniqueFd(link);
  return 0;
}

void XdpLink::replace(int program) {
  UniqueFd old(loose_ ? fcntl(loose_.get(), F_DUPFD_CLOEXEC, 0)
                      : bpf_prog_get_fd_by_id(xdp_link_info(link_.get()).prog_id));
  if (!old || !(loose_ ? swap_loose(program) : bpf_link_update(link_.get(), program, nullptr) == 0))
    throw_errno("cannot replace the XDP program that an earlier weir left; `weir cleanup` removes it");
  replaced_ = std::move(old);
}

void XdpLink::keep() {
  keeps_loose_ = bool(loose_);
  if (is_kept()) return;
  if (pin_directories().empty()) {
    throw Error(
        "`on_exit` was `open` at the start, and without a BPF file system in /sys/fs/bpf only a restart can "
        "change that");
  }
  const std::filesystem::path folder = pin_directories().front();
  const std::filesystem::path file = folder / pin_name(interface_index_);
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) || bpf_obj_pin(link_.get(), file.c_str()) != 0)
    throw_errno("`on_exit` cannot pin the XDP program at " + file.native());
  pin_ = file;
}

void XdpLink::let_go() {
  if (pin_ && unlink(pin_->c_str()) != 0 && errno != ENOENT) throw_errno("cannot remove " + pin_->native());
  pin_.reset();
  keeps_loose_ = false;
}

void XdpLink::close() noexcept {
  if (loose_ && (replaced_ || !keeps_loose_)) swap_loose(keeps_loose_ ? replaced_.get() : -1);
  loose_ = UniqueFd();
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

size_t remove_dead_pins() {
  size_t removed = 0;
  for (const std::filesystem::path& pin : all_pins()) {
    const UniqueFd link(bpf_obj_get(pin.c_str()));
    if (link && has_lost_its_interface(link.get()) && unlink(pin.c_str()) == 0) ++removed;
  }
  return removed;
}

UniqueFd orphaned_program(unsigned interface_index) {
  const std::optional<std::filesystem::path> pin = find_pin(interface_index);
  const UniqueFd link(pin ? bpf_obj_get(pin->c_str()) : -1);
  if (!link || !has_lost_its_interface(link.get())) return {};
  return UniqueFd(bpf_prog_get_fd_by_id(xdp_link_info(link.get()).prog_id));
}

void remove_dead_pin(unsigned interface_index) {
  if (orphaned_program(interface_index)) unlink(find_pin(interface_index).value_or("").c_str());
}

std::optional<uint32_t> find_link_id(unsigned interface_index, uint32_t program_id) {
  for (uint32_t id = 0; bpf_link_get_next_id(id, &id) == 0;) {
    const bpf_link_info info = xdp_link_info(UniqueFd(bpf_link_get_fd_by_id(id)).get());
    if (info.prog_id == program_id && info.xdp.ifindex == interface_index) return id;
  }
  return std::nullopt;
}

}  // namespace weir
