#include "weir/modules/balancer/service_state.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/packet/address_text.h"

namespace weir::balance {
namespace {

const BackendSpec* declared_backend(const ServiceSpec& service, const Address& address) {
  const auto found = std::ranges::lower_bound(service.backends, address, {}, &BackendSpec::address);
  return found != service.backends.end() && found->address == address ? &*found : nullptr;
}

auto place_of_member(std::vector<ServiceMember>& members, const Address& address) {
  return std::partition_point(members.begin(), members.end(),
                              [&](const ServiceMember& member) { return member.spec.address < address; });
}

ServiceSpec with_backends_exchanged(ServiceSpec service, std::span<const BackendSpec> out,
                                    std::span<const BackendSpec> in) {
  std::map<Address, BackendSpec> backends;
  for (const BackendSpec& backend : service.backends) backends[backend.address] = backend;
  for (const BackendSpec& backend : out) backends.erase(backend.address);
  for (const BackendSpec& backend : in) backends[backend.address] = backend;
  service.backends.clear();
  for (const auto& [address, backend] : backends) service.backends.push_back(backend);
  return service;
}

std::string_view state_name(const ServiceMember& member) {
  if (!member.keeps_flows() && member.condition.awaited) return "checking";
  if (!member.condition.health.up) return "down";
  if (!member.keeps_flows()) return "unreachable";
  return member.takes_flows() ? "up" : "draining";
}

}  // namespace

ServiceMember* ServiceState::find(const Address& address) {
  const auto found = place_of_member(members, address);
  return found != members.end() && found->spec.address == address ? &*found : nullptr;
}

void ServiceState::add(const BackendSpec& spec, bool watched, bool on_trust) {
  declared.require_fit(spec);
  if (members.size() == kMaxBackends) {
    throw InputError(fmt::format("the service {} would have more than {} backends",
                                 quote_for_message(declared.name), kMaxBackends));
  }
  const Condition condition{.health = {.up = !watched || on_trust || !declared.health},
                            .reachable = !watched || !hop_of(spec)};
  members.insert(place_of_member(members, spec.address),
                 {spec, std::make_shared<Backend>(*service->flows), condition});
}

void ServiceState::redeclare(const ServiceSpec& next, bool watched) {
  const ServiceSpec before = std::exchange(declared, next);
  std::erase_if(members, [&](const ServiceMember& member) {
    return declared_backend(before, member.spec.address) != nullptr &&
           declared_backend(next, member.spec.address) == nullptr;
  });
  // With nobody else to serve, waiting for a check could only lose packets.
  const bool on_trust = members.empty();
  for (const BackendSpec& spec : next.backends) {
    const BackendSpec* const was = declared_backend(before, spec.address);
    if (was != nullptr && *was == spec) continue;
    if (ServiceMember* const member = find(spec.address)) {
      const bool drained_at_run_time = member->spec.drain && (was == nullptr || !was->drain);
      member->spec = spec;
      member->spec.drain = spec.drain || drained_at_run_time;
    } else {
      add(spec, watched, on_trust);
    }
  }
  for (const ServiceMember& member : members) declared.require_fit(member.spec);
}

void ServiceState::redeclare_with(const ServiceSpec& next, const BackendEdits& changes, bool watched) {
  redeclare(with_backends_exchanged(next, changes.declared, changes.in_force), watched);
  declared = next;
}

BackendEdits ServiceState::edits() const {
  BackendEdits found;
  std::set<Address> untouched;
  for (const ServiceMember& member : members) {
    const BackendSpec* const in_file = declared_backend(declared, member.spec.address);
    if (in_file != nullptr && *in_file == member.spec) {
      untouched.insert(member.spec.address);
    } else {
      found.in_force.push_back(member.spec);
    }
  }
  for (const BackendSpec& backend : declared.backends) {
    if (!untouched.contains(backend.address)) found.declared.push_back(backend);
  }
  return found;
}

BackendEdits ServiceState::edits_overruled_by(const ServiceSpec& next) const {
  const auto has_same_entry = [&](const BackendSpec& backend) {
    const BackendSpec* const now = declared_backend(declared, backend.address);
    const BackendSpec* const then = declared_backend(next, backend.address);
    return now == nullptr || then == nullptr ? now == then : *now == *then;
  };
  BackendEdits found = edits();
  std::erase_if(found.declared, has_same_entry);
  std::erase_if(found.in_force, has_same_entry);
  return found;
}

// Goes back to how things were, and reloads from there.
void ServiceState::restore(const BackendEdits& saved, bool watched) {
  const ServiceSpec in_file = declared;
  redeclare_with(with_backends_exchanged(in_file, saved.in_force, saved.declared), saved, watched);
  redeclare(in_file, watched);
}

std::optional<Hop> ServiceState::hop_of(const BackendSpec& backend) const {
  if (backend.mac || backend.local) return std::nullopt;
  if (declared.encap == Encap::Mac) return Hop{backend.address, false};
  if (declared.next_hop.kind == NextHop::Kind::Route) return Hop{backend.address, true};
  if (declared.next_hop.kind == NextHop::Kind::Neighbour) return Hop{declared.next_hop.address, true};
  return std::nullopt;
}

void ServiceState::add_to_watch_list(WatchList& watch_list) const {
  for (const ServiceMember& member : members) {
    if (declared.health) watch_list.checks.insert({member.spec.address, *declared.health});
    if (const auto hop = hop_of(member.spec)) watch_list.hops.insert(*hop);
  }
}

// What has not been found yet stays as it was.
Condition ServiceState::condition_of(const ServiceMember& member, const NetworkState& network) const {
  Condition now = member.condition;
  now.awaited = false;
  now.local = network.own_addresses.contains(member.spec.address);
  if (!declared.health) {
    now.health = {.up = true};
  } else if (const auto found = network.health.find({member.spec.address, *declared.health});
             found != network.health.end()) {
    now.health = found->second;
  } else {
    now.awaited = true;
  }
  const std::optional<Hop> hop = hop_of(member.spec);
  if (!hop || now.local) {
    now.mac.reset();
    now.reachable = !hop;
  } else if (const auto found = network.macs.find(*hop); found != network.macs.end()) {
    now.mac = found->second;
    now.reachable = now.mac.has_value();
  } else {
    now.awaited = true;
  }
  return now;
}

std::optional<uint64_t> ServiceState::mac_of(const ServiceMember& member) const {
  if (member.spec.mac) return member.spec.mac;
  return declared.next_hop.kind == NextHop::Kind::Fixed ? declared.next_hop.mac : member.condition.mac;
}

Target ServiceState::target_of(const ServiceMember& member) const {
  const Address& address = member.spec.address;
  Target target{.service = service.get(),
                .sent = member.backend->sent.get(),
                .mac = __builtin_bswap64(mac_of(member).value_or(0) << 16),
                .id = member.backend->id,
                .way = member.is_local() ? Target::Way::Local : Target::Way::Bare,
                .draining = !member.takes_flows(),
                .address = address,
                .backend = member.backend};
  if (member.is_local() || declared.encap == Encap::Mac) return target;

  const TunnelKind kind = declared.encap == Encap::Gue ? TunnelKind::Gue : TunnelKind::Ipip;
  const Address& source = *declared.source_for(address);
  TunnelSpec tunnel = usual_tunnel(kind, address.ipv6);
  tunnel.source = source.words;
  tunnel.destination = address.words;
  if (kind == TunnelKind::Gue) tunnel.port = declared.gue_port;
  tunnel.options |= TunnelSpec::kInheritTos;
  const unsigned free_bits = std::min<unsigned>(declared.source_host_bits[address.ipv6 ? 1 : 0], 32);
  target.wrapper.emplace(kind, tunnel, static_cast<uint32_t>((uint64_t{1} << free_bits) - 1));
  target.way = Target::Way::Wrapped;
  if (kind == TunnelKind::Ipip && !address.ipv6 && free_bits == 0) {
    target.way = Target::Way::Ipv4Ipip;
    target.addresses = __builtin_bswap64(uint64_t{source.words[0]} << 32 | address.words[0]);
    target.outer_sum.add(0x45000000).add(&kIpipHeaderMiddle, 4).add(&target.addresses, 8);
  }
  return target;
}

void ServiceState::build_table(std::string_view key, MaglevCache& cache) {
  constexpr std::chrono::seconds kBriefTimeout{5};
  // The clock counts whole seconds, so one more makes each timeout at least as long as it says.
  const auto ticks = [](std::chrono::seconds timeout) { return static_cast<FlowTime>(timeout.count() + 1); };
  auto next = std::make_shared<ServiceTable>(key);
  next->tcp_timeout = ticks(declared.tcp_timeout);
  next->brief_timeout = ticks(std::min(declared.tcp_timeout, kBriefTimeout));
  next->udp_timeout = ticks(declared.udp_timeout);
  next->mtu = declared.mtu;
  next->icmp_rate = declared.icmp_rate;
  next->hash_ports = declared.hash_ports;
  next->drop_fragments = declared.drop_fragments;
  next->pass_without_backend = declared.pass_without_backend;

  std::vector<Share> shares;
  next->targets.reserve(members.size());
  for (const ServiceMember& member : members) {
    if (!member.takes_flows()) continue;
    shares.push_back({member.spec.address, member.spec.weight});
    next->targets.push_back(target_of(member));
  }
  for (const ServiceMember& member : members) {
    if (member.keeps_flows() && !member.takes_flows()) next->targets.push_back(target_of(member));
  }
  if (!shares.empty()) next->maglev = cache.get(shares, declared.table_size);
  table = std::move(next);
}

bool ServiceState::is_awaited() const {
  return std::ranges::any_of(members, [](const ServiceMember& member) { return member.condition.awaited; });
}

bool ServiceState::has_healthy_backend() const {
  return std::ranges::any_of(members, &ServiceMember::keeps_flows);
}

ServiceReport ServiceState::report(std::span<const uint64_t> flows_by_id) const {
  // The table's own fingerprint goes through the hash, so that a different key or `hash` shows too.
  const uint64_t slots = table->maglev ? table->maglev->fingerprint() : 0;
  const FlowKey witness{{static_cast<uint32_t>(slots >> 32)}, {static_cast<uint32_t>(slots)}, 1};
  ServiceReport out{.name = declared.name,
                    .encap = kEncapNames[static_cast<unsigned>(declared.encap)],
                    .fingerprint = fmt::format("{:016x}", table->hash(witness)),
                    .table_size = declared.table_size};
  const unsigned workers = service->flows->workers();
  for (const Service::Counters& counters : std::span(service->counters.get(), workers)) {
    out.untracked += counters.untracked.get();
    out.no_backend += counters.no_backend.get();
    out.icmp_sent += counters.icmp_sent.get();
  }
  size_t share = 0;
  for (const ServiceMember& member : members) {
    const BackendSpec* const in_file = declared_backend(declared, member.spec.address);
    const std::optional<uint64_t> mac = mac_of(member);
    BackendReport backend{.address = member.spec.address.text(),
                          .state = state_name(member),
                          .healthy = member.keeps_flows(),
                          .drain = member.spec.drain,
                          .local = member.is_local(),
                          .edited = in_file == nullptr || *in_file != member.spec,
                          .weight = member.spec.weight,
                          .slots = member.takes_flows() ? table->maglev->slots_of(share++) : 0,
                          .mac = mac ? print_mac(*mac) : "",
                          .failure = member.condition.health.failure,
                          .flows = flows_by_id.empty() ? 0 : flows_by_id[member.backend->id]};
    for (const Backend::Sent& sent : std::span(member.backend->sent.get(), workers))
      backend.sent += sent.traffic.get();
    out.backends.push_back(std::move(backend));
  }
  return out;
}

}  // namespace weir::balance
