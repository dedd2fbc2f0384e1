#include "weir/xdp/xdp_program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <xdp/libxdp.h>

#include <algorithm>
#include <cerrno>

#include "weir/base/error.h"
#include "weir/xdp/bpf_options.h"
#include "weir/xdp/match_compiler.h"

namespace weir {

std::string_view xdp_object();  // made by the build

namespace {

constexpr const char* kHostMapName = "weir_host";
constexpr uint32_t kOnlySlot = 0;
static_assert(int(OnExit::Open) == WEIR_EXIT_OPEN && int(OnExit::Closed) == WEIR_EXIT_CLOSED &&
              int(OnExit::Keep) == WEIR_EXIT_KEEP && int(OnExit::Hold) == WEIR_EXIT_HOLD);

UniqueFd make_table_map() {
  UniqueFd map(bpf_map_create(BPF_MAP_TYPE_ARRAY, "weir_host_table", sizeof(uint32_t),
                              sizeof(weir_host_table), 1, nullptr));
  if (!map) throw_errno("cannot make a BPF map for `host`");
  return map;
}

}  // namespace

HostFilter::HostFilter(const HostSpec& host, std::vector<std::string> ports) : ports_(std::move(ports)) {
  slot_ = make_map_of_maps(kHostMapName, 1, make_table_map().get());
  replace(host);
}

// The kernel returns from a change to a map of maps only when no program still reads the old one.
std::function<void()> HostFilter::prepare(const HostSpec& host) {
  if (host.matches.empty()) {
    return [this] {
      if (bpf_map_delete_elem(fd(), &kOnlySlot) != 0 && errno != ENOENT)
        throw_errno("cannot empty `host` in XDP");
    };
  }
  const auto map = std::make_shared<UniqueFd>(make_table_map());
  if (bpf_map_update_elem(map->get(), &kOnlySlot, compile_host(host, ports_).get(), BPF_ANY) != 0)
    throw_errno("cannot give XDP the table of `host`");
  return [this, map] {
    const int table = map->get();
    if (bpf_map_update_elem(fd(), &kOnlySlot, &table, BPF_ANY) != 0)
      throw_errno("cannot put `host` in force in XDP");
  };
}

XdpProgram::XdpProgram(const HostFilter& host, const PlanMaps& plans, const weir_settings& settings,
                       const FlowMaps* flows, const TcTracker* tracker)
    : object_(xdp_object(), "XDP program") {
  object_.set_constants(".rodata.settings", &settings, sizeof settings);
  object_.share(kHostMapName, host.fd());
  for (const auto& [name, map] : plans.named()) object_.share(name, map);
  if (flows != nullptr) {
    for (const auto& [name, map] : flows->named()) object_.share(name, map);
  }
  if (tracker != nullptr) object_.share("weir_tracked", tracker->slot());
  object_.load();
}

int XdpProgram::fd() const { return object_.program("xsk_def_prog"); }

void XdpProgram::change_queue(uint32_t queue, uint32_t mask, uint32_t bits) {
  const int map = object_.map("weir_queues");
  uint32_t state = 0;
  const bool read = bpf_map_lookup_elem(map, &queue, &state) == 0;
  state = (state & ~mask) | bits;
  if (!read || bpf_map_update_elem(map, &queue, &state, BPF_ANY) != 0)
    throw_errno("cannot put `on_exit` in force in XDP");
}

void XdpProgram::set_on_exit(const std::vector<uint16_t>& queues, OnExit choice) {
  for (const uint16_t queue : queues) change_queue(queue, WEIR_QUEUE_HUNG - 1, static_cast<uint32_t>(choice));
}

void XdpProgram::set_hung(uint16_t queue, bool hung) {
  change_queue(queue, WEIR_QUEUE_HUNG, hung ? WEIR_QUEUE_HUNG : 0);
}

void XdpProgram::set_standby(const std::vector<uint16_t>& queues, bool standby) {
  for (const uint16_t queue : queues)
    change_queue(queue, WEIR_QUEUE_STANDBY, standby ? WEIR_QUEUE_STANDBY : 0);
}

void XdpProgram::set_tap(const std::vector<uint16_t>& queues, unsigned tap) {
  const int map = object_.map("weir_taps");
  for (const uint32_t queue : queues) {
    if (tap == 0 ? bpf_map_delete_elem(map, &queue) != 0
                 : bpf_map_update_elem(map, &queue, &tap, BPF_ANY) != 0)
      throw_errno("cannot give XDP the TAP device");
  }
}

void XdpProgram::forget_sockets(const std::vector<uint16_t>& queues) {
  const int map = object_.map("xsks_map");
  for (const uint32_t queue : queues) {
    if (bpf_map_delete_elem(map, &queue) != 0) throw_errno("cannot take a socket from XDP");
  }
}

unsigned XdpProgram::verified_instructions() const { return program_info(fd()).verified_insns; }

Traffic XdpProgram::read_counter(uint32_t counter) const {
  static const int cpus = libbpf_num_possible_cpus();
  std::vector<weir_traffic> per_cpu(std::max(cpus, 0));
  const int map = object_.map("weir_counters");
  if (per_cpu.empty() || bpf_map_lookup_elem(map, &counter, per_cpu.data()) != 0) {
    throw_errno("cannot read the XDP program's counters");
  }
  Traffic sum;
  for (const weir_traffic& part : per_cpu) sum += {part.packets, part.bytes};
  return sum;
}

Traffic XdpProgram::host_traffic() const { return read_counter(WEIR_COUNT_HOST); }
Traffic XdpProgram::unfiltered_traffic() const { return read_counter(WEIR_COUNT_UNFILTERED); }

Traffic XdpProgram::held_traffic(bool passed) const {
  return read_counter(passed ? WEIR_COUNT_HELD_PASSED : WEIR_COUNT_HELD_DROPPED);
}

std::optional<AttachedProgram> attached_program(unsigned interface_index) {
  BpfOptions<bpf_xdp_query_opts> query;
  if (bpf_xdp_query(static_cast<int>(interface_index), 0, &query) != 0)
    throw_errno("cannot ask for XDP programs");
  const uint32_t id = std::max({query.drv_prog_id, query.skb_prog_id, query.hw_prog_id});
  if (id == 0) return std::nullopt;

  const UniqueFd program(bpf_prog_get_fd_by_id(id));
  if (!program && errno == ENOENT) return std::nullopt;  // it has just gone
  if (!program) return AttachedProgram{.id = id, .generic = id == query.skb_prog_id};
  return AttachedProgram{id, program_info(program.get()).name, bool(find_program_map(id, kHostMapName)),
                         id == query.skb_prog_id};
}

void silence_bpf_libraries() {
  libbpf_set_print(nullptr);
  libxdp_set_print(nullptr);
}

}  // namespace weir
