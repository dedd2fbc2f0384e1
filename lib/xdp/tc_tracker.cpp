#include "weir/xdp/tc_tracker.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include "weir/base/error.h"
#include "weir/netdev/link.h"
#include "weir/netdev/netlink.h"
#include "weir/xdp/bpf_options.h"
#include "weir/xdp/kernel_clock.h"

namespace weir {

std::string_view tracker_object();  // made by the build

namespace {

constexpr const char* kSlotName = "weir_tracked";
constexpr const char* kTrackerNames[] = {"weir_track_in", "weir_track_out"};

// A filter that redirects or ends the list would hide packets from the tracker, so it should come first. But
// tc gives all the filters of a priority one protocol and kind, and 1 is what users pick.
constexpr uint32_t kMostPriority = 16;
constexpr uint32_t kTrackerHandle = 0x77656972;

BpfOptions<bpf_tc_hook> tc_hook(unsigned interface_index, bool for_sent) {
  BpfOptions<bpf_tc_hook> hook;
  hook.ifindex = static_cast<int>(interface_index);
  hook.attach_point = for_sent ? BPF_TC_EGRESS : BPF_TC_INGRESS;
  return hook;
}

BpfOptions<bpf_tc_opts> tc_place(uint32_t priority) {
  BpfOptions<bpf_tc_opts> place;
  place.handle = kTrackerHandle;
  place.priority = priority;
  return place;
}

struct TcFilters {
  std::optional<uint32_t> own_priority;
  std::vector<uint32_t> others;  // their priorities
};

TcFilters read_filters(unsigned interface_index, bool for_sent) {
  NetlinkRequest request(RTM_GETTFILTER, NLM_F_DUMP);
  request.put_header<tcmsg>() = {
      .tcm_ifindex = static_cast<int>(interface_index),
      .tcm_parent = TC_H_MAKE(TC_H_CLSACT, for_sent ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS)};
  TcFilters filters;
  const bool answered = request.send([&](const nlmsghdr& reply) {
    const auto& filter = *static_cast<const tcmsg*>(mnl_nlmsg_get_payload(&reply));
    if (filter.tcm_handle == kTrackerHandle) filters.own_priority = filter.tcm_info >> 16;
    if (filter.tcm_handle != kTrackerHandle && filter.tcm_handle != 0)
      filters.others.push_back(filter.tcm_info >> 16);
  });
  if (!answered) throw_errno("cannot list an interface's tc filters");
  return filters;
}

// Empty if it has neither `clsact` nor `ingress`.
std::string ingress_qdisc(unsigned interface_index) {
  NetlinkRequest request(RTM_GETQDISC, NLM_F_DUMP);
  request.put_header<tcmsg>();
  std::string kind;
  const bool answered = request.send([&](const nlmsghdr& reply) {
    const auto& qdisc = *static_cast<const tcmsg*>(mnl_nlmsg_get_payload(&reply));
    // The kind is the first attribute.
    if (qdisc.tcm_ifindex == static_cast<int>(interface_index) && qdisc.tcm_parent == TC_H_CLSACT)
      kind = mnl_attr_get_str(static_cast<const nlattr*>(mnl_nlmsg_get_payload_offset(&reply, sizeof qdisc)));
  });
  if (!answered) throw_errno("cannot list the qdiscs");
  return kind;
}

UniqueFd make_table_slot() {
  const MappedArray shape(WEIR_CONNECTIONS_NAME, sizeof(weir_connections_value), 1, BPF_F_INNER_MAP);
  return make_map_of_maps(kSlotName, 1, shape.fd());
}

UniqueFd find_earlier_table(unsigned interface_index) {
  const std::optional<uint32_t> priority = read_filters(interface_index, true).own_priority;
  const auto hook = tc_hook(interface_index, true);
  auto place = tc_place(priority.value_or(0));
  if (!priority || bpf_tc_query(&hook, &place) != 0) return {};
  const UniqueFd slot = find_program_map(place.prog_id, kSlotName);
  const uint32_t first = 0;
  uint32_t id = 0;
  if (!slot || bpf_map_lookup_elem(slot.get(), &first, &id) != 0) return {};
  UniqueFd table(bpf_map_get_fd_by_id(id));
  return table && std::string_view(map_info(table.get()).name) == WEIR_CONNECTIONS_NAME ? std::move(table)
                                                                                        : UniqueFd();
}

}  // namespace

TcTracker::TcTracker() : slot_(make_table_slot()) {}

int TcTracker::program(bool for_sent) const {
  return programs_.value().program(kTrackerNames[for_sent ? 1 : 0]);
}

void TcTracker::make_table(size_t connections) {
  for (const auto& [port, interface_index] : interfaces_) {
    UniqueFd earlier = values_ ? UniqueFd() : find_earlier_table(interface_index);
    if (earlier) values_.emplace(std::move(earlier));
  }
  if (!values_) {
    values_.emplace(WEIR_CONNECTIONS_NAME, sizeof(weir_connections_value),
                    conntrack::HostTable::values_for(connections), BPF_F_INNER_MAP);
  }
  const uint32_t first = 0;
  const int map = values_->fd();
  if (bpf_map_update_elem(slot_.get(), &first, &map, BPF_ANY) != 0)
    throw_errno("cannot give XDP the connections");
  table_.emplace(std::span(reinterpret_cast<weir_connections_value*>(values_->data()),
                           values_->size() / sizeof(weir_connections_value)),
                 kernel_clock_lag());
}

conntrack::HostTable& TcTracker::start(size_t connections) {
  const std::lock_guard lock(mutex_);
  if (!table_) make_table(connections);
  if (running_) return *table_;
  if (!programs_) {
    BpfObject object(tracker_object(), "connection tracker");
    object.share(kSlotName, slot_.get());
    object.load();
    programs_.emplace(std::move(object));
  }
  for (const auto& [port, interface_index] : interfaces_) attach(interface_index);
  running_ = true;
  return *table_;
}

void TcTracker::attach(unsigned interface_index) const {
  const std::optional<Link> link = read_link(interface_index);
  if (!link) return;
  if (ingress_qdisc(interface_index) == "ingress") {
    throw Error(
        fmt::format("tracking connections needs the qdisc `clsact` on {0}, which has `ingress`; run `tc "
                    "qdisc del dev {0} "
                    "ingress`, and add its filters again under `clsact`",
                    link->name));
  }
  for (const bool for_sent : {true, false}) {
    auto hook = tc_hook(interface_index, for_sent);
    const TcFilters filters = read_filters(interface_index, for_sent);
    uint32_t priority = filters.own_priority.value_or(1);
    while (!filters.own_priority && priority < kMostPriority &&
           std::ranges::count(filters.others, priority) != 0)
      ++priority;
    auto place = tc_place(priority);
    place.prog_fd = program(for_sent);
    place.flags = BPF_TC_F_REPLACE;
    if ((bpf_tc_hook_create(&hook) != 0 && errno != EEXIST) || bpf_tc_attach(&hook, &place) != 0)
      throw_errno(fmt::format("cannot track the connections of {} (run `modprobe cls_bpf`)", link->name));
  }
}

void TcTracker::stop() noexcept {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(running_, false)) return;
  try {
    for (const auto& [port, interface_index] : interfaces_) remove_tracker(interface_index);
    table_->flush([](const conntrack::Connection&) { return true; });
  } catch (const std::exception&) {
    return;  // the programs only cost time, and the next start takes them over
  }
}

void TcTracker::follow(unsigned port, unsigned interface_index) {
  const std::lock_guard lock(mutex_);
  if (interfaces_[port] == interface_index) return;
  if (running_) attach(interface_index);
  interfaces_[port] = interface_index;
}

void TcTracker::confirm_start() {
  const std::lock_guard lock(mutex_);
  for (const auto& [port, interface_index] : interfaces_) {
    if (!running_) remove_tracker(interface_index);
  }
}

bool has_tracker(unsigned interface_index) {
  return read_filters(interface_index, true).own_priority.has_value();
}

bool remove_tracker(unsigned interface_index) {
  bool found = false;
  bool has_others = false;
  for (const bool for_sent : {false, true}) {
    const TcFilters filters = read_filters(interface_index, for_sent);
    has_others = has_others || !filters.others.empty();
    if (!filters.own_priority) continue;
    const auto hook = tc_hook(interface_index, for_sent);
    const auto place = tc_place(*filters.own_priority);
    found = bpf_tc_detach(&hook, &place) == 0 || found;
  }
  if (!found || has_others) return found;
  auto both = tc_hook(interface_index, false);
  both.attach_point = static_cast<bpf_tc_attach_point>(BPF_TC_INGRESS | BPF_TC_EGRESS);
  bpf_tc_hook_destroy(&both);
  return true;
}

}  // namespace weir
