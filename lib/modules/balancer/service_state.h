// A service as the writer sees it. Writer thread only.
#pragma once

#include "weir/modules/balancer/balancer.h"
#include "weir/modules/balancer/service.h"

namespace weir::balance {

// What the monitor has found of a backend.
struct Condition {
  Health health{.up = true};
  bool reachable = true;
  bool local = false;
  bool awaited = false;  // a first check or MAC address is still to come
  std::optional<uint64_t> mac;
  bool operator==(const Condition&) const = default;
};

struct ServiceMember {
  BackendSpec spec;  // with the changes made at run time
  std::shared_ptr<const Backend> backend;
  Condition condition;

  bool is_local() const { return spec.local || condition.local; }
  bool keeps_flows() const { return condition.health.up && (condition.reachable || is_local()); }
  bool takes_flows() const { return keeps_flows() && !spec.drain && spec.weight != 0; }
};

// A change makes a copy, so that one which fails leaves nothing behind.
struct ServiceState {
  std::shared_ptr<Service> service;
  ServiceSpec declared;
  std::vector<ServiceMember> members;  // in the order of their addresses
  std::shared_ptr<const ServiceTable> table;

  ServiceMember* find(const Address& address);
  // `watched` says that a monitor will find what the backend needs. `on_trust` lets it serve before its first
  // health check.
  void add(const BackendSpec& spec, bool watched, bool on_trust);
  // Takes a new declaration. A backend keeps its run-time changes unless its own entry has changed.
  void redeclare(const ServiceSpec& next, bool watched);
  // The same, with these changes to it in force from the start.
  void redeclare_with(const ServiceSpec& next, const BackendEdits& changes, bool watched);

  BackendEdits edits() const;
  BackendEdits edits_overruled_by(const ServiceSpec& next) const;
  void restore(const BackendEdits& saved, bool watched);

  void add_to_watch_list(WatchList& watch_list) const;
  Condition condition_of(const ServiceMember& member, const NetworkState& network) const;
  void build_table(std::string_view key, MaglevCache& cache);

  bool is_awaited() const;
  bool has_healthy_backend() const;
  ServiceReport report(std::span<const uint64_t> flows_by_id) const;

 private:
  std::optional<Hop> hop_of(const BackendSpec& backend) const;
  Target target_of(const ServiceMember& member) const;
  std::optional<uint64_t> mac_of(const ServiceMember& member) const;
};

}  // namespace weir::balance
