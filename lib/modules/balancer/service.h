// A service as the packet path sees it.
#pragma once

#include "weir/base/token_bucket.h"
#include "weir/modules/balancer/flows.h"
#include "weir/modules/balancer/maglev.h"
#include "weir/modules/tunnel/tunnel_wrapper.h"

namespace weir::balance {

struct Service;

// What lasts for as long as a backend stays in its service: its id, and so its flows, and its counters. The
// writer makes and destroys it.
struct Backend {
  struct alignas(64) Sent {
    TrafficCounter traffic;
  };

  explicit Backend(Flows& shared)
      : flows(shared), sent(std::make_unique<Sent[]>(shared.workers())), id(shared.take_id()) {}
  ~Backend() { flows.give_back(id); }
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  Flows& flows;
  const std::unique_ptr<Sent[]> sent;  // by worker
  const BackendId id;
};

// DF, a TTL of 64 and the protocol, as they lie in an outer IPv4 header.
inline constexpr uint32_t kIpipHeaderMiddle = 0x04400040;

// How to reach a backend. It never changes, so any thread may use it.
struct alignas(64) Target {
  enum class Way : uint8_t { Ipv4Ipip, Wrapped, Bare, Local };

  const Service* service = nullptr;
  Backend::Sent* sent = nullptr;
  uint64_t mac = 0;        // as it lies in a frame; zero for the sender's
  uint64_t addresses = 0;  // for Ipv4Ipip: those of the outer header, as they lie in it,
  Checksum outer_sum;      // and the sum of all that never varies there
  BackendId id = 0;
  Way way = Way::Bare;
  bool draining = false;  // it keeps its flows, and takes no new one

  std::optional<TunnelWrapper> wrapper;
  Address address;
  std::shared_ptr<const Backend> backend;
};

// One version of a service. It never changes, so any thread may use it.
struct ServiceTable {
  explicit ServiceTable(std::string_view key) : fleet_hash(key) {}

  [[gnu::always_inline]] uint64_t hash(const FlowKey& flow) const noexcept {
    return fleet_hash(hash_ports ? flow : flow.addresses_alone());
  }
  // Null if no backend takes new flows.
  const Target* pick(uint64_t hashed) const noexcept {
    return maglev ? &targets[maglev->pick(hashed)] : nullptr;
  }

  std::shared_ptr<const Maglev> maglev;
  std::vector<Target> targets;  // those in `maglev`, and then those that only keep their flows
  FleetHash fleet_hash;
  FlowTime tcp_timeout = 0;
  FlowTime brief_timeout = 0;  // of a TCP flow that is not established
  FlowTime udp_timeout = 0;
  uint32_t mtu = 0;  // zero for the port's
  uint32_t icmp_rate = 0;
  bool hash_ports = true;
  bool drop_fragments = false;
  bool pass_without_backend = false;
};

// What lasts for as long as a service, or an action that names it. The writer makes and destroys it.
struct Service {
  struct alignas(64) Counters {
    Counter untracked;
    Counter no_backend;
    Counter icmp_sent;
  };

  Service(std::string_view its_name, std::shared_ptr<Flows> shared)
      : name(its_name), flows(std::move(shared)), counters(std::make_unique<Counters[]>(flows->workers())) {}

  const std::string name;
  const std::chrono::steady_clock::time_point made = std::chrono::steady_clock::now();
  const std::shared_ptr<Flows> flows;
  const std::unique_ptr<Counters[]> counters;  // by worker
  std::atomic<const ServiceTable*> published = nullptr;
  std::shared_ptr<const ServiceTable> held;  // the writer's hold on that
  alignas(64) TokenBucket icmp_budget;
};

}  // namespace weir::balance
