#include "weir/xdp/xdp_program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <xdp/libxdp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "weir/base/error.h"
#include "weir/xdp/bpf_options.h"
#include "weir/xdp/match_compiler.h"

namespace weir {

std::string_view xdp_object();  // made by the build

namespace {

constexpr const char* kHostMapName = "weir_host";
constexpr uint32_t kOnlySlot = 0;
constexpr size_t kVerifierLogBytes = 1 << 20;
constexpr size_t kVerifierLogShown = 600;

UniqueFd make_table_map() {
  UniqueFd map(bpf_map_create(BPF_MAP_TYPE_ARRAY, "weir_host_table", sizeof(uint32_t),
                              sizeof(weir_host_table), 1, nullptr));
  if (!map) throw_errno("cannot make a BPF map for `host`");
  return map;
}

bool is_host_map(uint32_t id) {
  const UniqueFd map(bpf_map_get_fd_by_id(id));
  bpf_map_info info{};
  uint32_t size = sizeof info;
  return map && bpf_obj_get_info_by_fd(map.get(), &info, &size) == 0 &&
         std::string_view(info.name) == kHostMapName;
}

}  // namespace

HostFilter::HostFilter(const HostSpec& host, std::vector<std::string> ports) : ports_(std::move(ports)) {
  const UniqueFd shape = make_table_map();
  BpfOptions<bpf_map_create_opts> options;
  options.inner_map_fd = static_cast<uint32_t>(shape.get());
  slot_ = UniqueFd(bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, kHostMapName, sizeof(uint32_t),
                                  sizeof(uint32_t), 1, &options));
  if (!slot_) throw_errno("cannot make a BPF map for `host`");
  replace(host);
}

// The kernel returns from a change to a map of maps only when no program still reads the old one.
void HostFilter::replace(const HostSpec& host) {
  if (current_ == host) return;
  HostSpec copy = host;
  if (host.matches.empty()) {
    if (bpf_map_delete_elem(fd(), &kOnlySlot) != 0 && errno != ENOENT)
      throw_errno("cannot empty `host` in XDP");
  } else {
    const auto table = compile_host(host, ports_);
    const UniqueFd map = make_table_map();
    const int map_fd = map.get();
    if (bpf_map_update_elem(map_fd, &kOnlySlot, table.get(), BPF_ANY) != 0 ||
        bpf_map_update_elem(fd(), &kOnlySlot, &map_fd, BPF_ANY) != 0) {
      throw_errno("cannot put `host` in force in XDP");
    }
  }
  current_ = std::move(copy);
}

void XdpProgram::Close::operator()(bpf_object* object) const { bpf_object__close(object); }

XdpProgram::XdpProgram(const HostFilter& host, const DropMaps& drops, const weir_settings& settings,
                       const FlowMaps* flows) {
  std::vector<char> log(kVerifierLogBytes);
  BpfOptions<bpf_object_open_opts> options;
  options.object_name = "weir";
  options.kernel_log_buf = log.data();
  options.kernel_log_size = log.size();
  object_.reset(bpf_object__open_mem(xdp_object().data(), xdp_object().size(), &options));
  if (!object_) throw_errno("cannot open weir's XDP program");

  if (bpf_map__set_initial_value(bpf_object__find_map_by_name(object_.get(), ".rodata.settings"), &settings,
                                 sizeof settings) != 0 ||
      bpf_map__reuse_fd(bpf_object__find_map_by_name(object_.get(), kHostMapName), host.fd()) != 0) {
    throw_errno("cannot set up weir's XDP program");
  }
  const auto share = [this](const auto& maps) {
    for (const auto& [name, map] : maps) {
      if (bpf_map__reuse_fd(bpf_object__find_map_by_name(object_.get(), name), map) != 0)
        throw_errno("cannot set up weir's XDP program");
    }
  };
  share(drops.named());
  if (flows != nullptr) share(flows->named());
  if (const int failure = bpf_object__load(object_.get()); failure != 0) {
    std::string_view said(log.data());
    said.remove_prefix(said.size() - std::min(said.size(), kVerifierLogShown));
    throw Error(
        fmt::format("the kernel refused weir's XDP program: {}. It needs Linux 6.1 or later, built with "
                    "CONFIG_XDP_SOCKETS{}{}",
                    std::generic_category().message(-failure), said.empty() ? "" : ":\n", said));
  }
}

int XdpProgram::fd() const {
  return bpf_program__fd(bpf_object__find_program_by_name(object_.get(), "xsk_def_prog"));
}

void XdpProgram::set_closed(const std::vector<uint16_t>& queues, bool closed) {
  const int map = bpf_object__find_map_fd_by_name(object_.get(), "weir_closed");
  const uint32_t value = closed ? 1 : 0;
  for (const uint32_t queue : queues) {
    if (bpf_map_update_elem(map, &queue, &value, BPF_ANY) != 0)
      throw_errno("cannot put `on_exit` in force in XDP");
  }
}

void XdpProgram::set_tap(const std::vector<uint16_t>& queues, unsigned tap) {
  const int map = bpf_object__find_map_fd_by_name(object_.get(), "weir_taps");
  for (const uint32_t queue : queues) {
    if (tap == 0 ? bpf_map_delete_elem(map, &queue) != 0
                 : bpf_map_update_elem(map, &queue, &tap, BPF_ANY) != 0)
      throw_errno("cannot give XDP the TAP device");
  }
}

void XdpProgram::forget_sockets(const std::vector<uint16_t>& queues) {
  const int map = bpf_object__find_map_fd_by_name(object_.get(), "xsks_map");
  for (const uint32_t queue : queues) {
    if (bpf_map_delete_elem(map, &queue) != 0) throw_errno("cannot take a socket from XDP");
  }
}

unsigned XdpProgram::verified_instructions() const {
  bpf_prog_info info;
  std::memset(&info, 0, sizeof info);
  uint32_t size = sizeof info;
  if (bpf_obj_get_info_by_fd(fd(), &info, &size) != 0) throw_errno("cannot examine the XDP program");
  return info.verified_insns;
}

Traffic XdpProgram::read_counter(uint32_t counter) const {
  static const int cpus = libbpf_num_possible_cpus();
  std::vector<weir_traffic> per_cpu(std::max(cpus, 0));
  const int map = bpf_object__find_map_fd_by_name(object_.get(), "weir_counters");
  if (per_cpu.empty() || bpf_map_lookup_elem(map, &counter, per_cpu.data()) != 0) {
    throw_errno("cannot read the XDP program's counters");
  }
  Traffic sum;
  for (const weir_traffic& part : per_cpu) sum += {part.packets, part.bytes};
  return sum;
}

Traffic XdpProgram::host_traffic() const { return read_counter(WEIR_COUNT_HOST); }
Traffic XdpProgram::unfiltered_traffic() const { return read_counter(WEIR_COUNT_UNFILTERED); }

std::optional<AttachedProgram> attached_program(unsigned interface_index) {
  BpfOptions<bpf_xdp_query_opts> query;
  if (bpf_xdp_query(static_cast<int>(interface_index), 0, &query) != 0)
    throw_errno("cannot ask for XDP programs");
  const uint32_t id = std::max({query.drv_prog_id, query.skb_prog_id, query.hw_prog_id});
  if (id == 0) return std::nullopt;

  const UniqueFd program(bpf_prog_get_fd_by_id(id));
  if (!program && errno == ENOENT) return std::nullopt;  // it has just gone
  std::array<uint32_t, 16> maps{};
  bpf_prog_info info{};
  info.nr_map_ids = maps.size();
  info.map_ids = reinterpret_cast<uintptr_t>(maps.data());
  uint32_t size = sizeof info;
  if (!program || bpf_obj_get_info_by_fd(program.get(), &info, &size) != 0)
    return AttachedProgram{.id = id, .generic = id == query.skb_prog_id};
  return AttachedProgram{id, info.name, std::any_of(maps.begin(), maps.end(), is_host_map),
                         id == query.skb_prog_id};
}

void silence_bpf_libraries() {
  libbpf_set_print(nullptr);
  libxdp_set_print(nullptr);
}

}  // namespace weir
