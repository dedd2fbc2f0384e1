#include "weir/xdp/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>

#include <array>
#include <system_error>

#include "weir/base/error.h"
#include "weir/xdp/bpf_options.h"

namespace weir {
namespace {

constexpr size_t kVerifierLogBytes = 1 << 20;
constexpr size_t kVerifierLogShown = 600;

template <class Info>
Info blank_info() {
  Info info;
  std::memset(&info, 0, sizeof info);
  return info;
}

template <class Info>
Info object_info(int fd, Info info = blank_info<Info>()) {
  uint32_t size = sizeof info;
  return bpf_obj_get_info_by_fd(fd, &info, &size) == 0 ? info : blank_info<Info>();
}

}  // namespace

void BpfObject::Close::operator()(bpf_object* object) const { bpf_object__close(object); }

BpfObject::BpfObject(ByteView bytes, std::string what) : what_(std::move(what)), log_(kVerifierLogBytes) {
  BpfOptions<bpf_object_open_opts> options;
  options.object_name = "weir";
  options.kernel_log_buf = log_.data();
  options.kernel_log_size = log_.size();
  object_.reset(bpf_object__open_mem(bytes.data(), bytes.size(), &options));
  if (!object_) throw_errno("cannot open weir's " + what_);
}

void BpfObject::share(const char* map, int fd) {
  if (bpf_map__reuse_fd(bpf_object__find_map_by_name(object_.get(), map), fd) != 0)
    throw_errno("cannot set up weir's " + what_);
}

void BpfObject::set_constants(const char* section, const void* value, size_t size) {
  if (bpf_map__set_initial_value(bpf_object__find_map_by_name(object_.get(), section), value, size) != 0)
    throw_errno("cannot set up weir's " + what_);
}

void BpfObject::load() {
  const int failure = bpf_object__load(object_.get());
  const std::vector<char> log = std::move(log_);
  if (failure == 0) return;
  std::string_view said(log.data());
  said.remove_prefix(said.size() - std::min(said.size(), kVerifierLogShown));
  throw Error(
      fmt::format("the kernel refused weir's {}: {}. It needs Linux 6.1 or later, built with "
                  "CONFIG_XDP_SOCKETS{}{}",
                  what_, std::generic_category().message(-failure), said.empty() ? "" : ":\n", said));
}

int BpfObject::program(const char* name) const {
  return bpf_program__fd(bpf_object__find_program_by_name(object_.get(), name));
}

int BpfObject::map(const char* name) const { return bpf_object__find_map_fd_by_name(object_.get(), name); }

bpf_map_info map_info(int map) { return object_info<bpf_map_info>(map); }
bpf_prog_info program_info(int program) { return object_info<bpf_prog_info>(program); }

UniqueFd find_program_map(uint32_t program_id, std::string_view name) {
  std::array<uint32_t, 32> ids{};
  auto wanted = blank_info<bpf_prog_info>();
  wanted.nr_map_ids = ids.size();
  wanted.map_ids = reinterpret_cast<uintptr_t>(ids.data());
  object_info(UniqueFd(bpf_prog_get_fd_by_id(program_id)).get(), wanted);
  for (const uint32_t id : ids) {
    UniqueFd map(id != 0 ? bpf_map_get_fd_by_id(id) : -1);
    if (map && map_info(map.get()).name == name) return map;
  }
  return {};
}

}  // namespace weir
