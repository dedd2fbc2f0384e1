#pragma once

#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "weir/modules/balancer/balance_type.h"
#include "weir/modules/balancer/choice.h"
#include "weir/modules/balancer/maglev.h"
#include "weir/modules/balancer/network_monitor.h"
#include "weir/modules/balancer/report.h"
#include "weir/pipeline/policy.h"

namespace weir::balance {

class Flows;
struct Service;
struct ServiceState;

// A flow as its client sends it.
struct FlowQuery {
  uint8_t protocol = 0;
  Address source;
  uint16_t source_port = 0;
  Address destination;
  uint16_t destination_port = 0;
};

// The backends that differ from the rule file: as it has them, and as they are. One that was added or removed
// is in only one list.
struct BackendEdits {
  std::vector<BackendSpec> declared;
  std::vector<BackendSpec> in_force;
};
using EditsByService = std::map<std::string, BackendEdits>;

// A policy's services. Each change builds a service's next table aside and swaps one pointer, so workers
// never wait. Whatever throws has changed nothing. Writer thread only.
class Balancer final : public PolicyPart {
 public:
  using States = std::map<std::string, std::shared_ptr<const ServiceState>, std::less<>>;

  explicit Balancer(Policy& policy) : policy_(policy) {}
  ~Balancer() override;

  // Between prepare and either of the others, names mean the services of `layout`.
  void prepare(const Layout& layout) override;
  void plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) override;
  void commit() noexcept override;
  void clean_up() noexcept override { draft_.reset(); }

  // Throws InputError if there is no such service.
  std::unique_ptr<Action> make_action(std::string_view service);

  // Changes at run time. Each throws InputError if it names what is not there.
  void add_backend(std::string_view service, const BackendSpec& backend);
  void remove_backend(std::string_view service, const Address& backend);
  void set_weight(std::string_view service, const Address& backend, uint32_t weight);
  void set_drain(std::string_view service, const Address& backend, bool drain);
  void reset(std::string_view service);  // to what the rule file says

  // For a restart. The file may have changed since, and then wins as it would in a reload.
  BackendEdits edits(std::string_view service) const;
  void restore(std::string_view service, const BackendEdits& saved);
  // For a roll-back: the changes that a reload to `next` would overrule. While they are set as returning,
  // prepare puts them back.
  EditsByService edits_overruled_by(const BalancerSpec& next) const;
  void set_returning(const EditsByService* edits) noexcept { returning_ = edits; }

  // Set it before the first service comes. Without one, every backend is up.
  void set_monitor(NetworkMonitor* monitor) { monitor_ = monitor; }
  // Stops signalling addresses to the routing daemon, or starts again.
  void set_withdrawn(bool withdrawn);
  bool is_withdrawn() const { return withdrawn_; }
  // Likewise, for as long as this machine could not forward what it would draw.
  void set_impaired(bool impaired) noexcept;
  bool is_impaired() const { return impaired_; }
  const BalancerSettings& settings() const { return settings_; }

  // Follows the monitor and frees old tables, a slice at a time. Returns how soon to call it again.
  std::chrono::milliseconds maintain() noexcept override;

  // Of one service, or of all. It reads through the flow tables.
  std::vector<ServiceReport> report(std::string_view service = {}, bool with_flows = true);
  std::vector<std::string_view> unready_services() const;
  bool takes_flows(std::string_view service) const;
  uint64_t count_flows(std::string_view service, const Address& backend);
  BalancerSpec in_force() const;  // with the changes made at run time
  Choice which(std::string_view service, const FlowQuery& query) const;
  void add_counters(Report& stats, bool brief) override;
  std::string counters_text(size_t most_rows) override;
  void explain(const Notes& notes) override;

 private:
  using Clock = std::chrono::steady_clock;
  struct Retired {
    std::vector<std::shared_ptr<const void>> parts;
    uint64_t token = 0;
  };
  struct Draft {
    BalancerSettings settings;
    std::shared_ptr<Flows> flows;
    States states;
    std::list<Retired> retired;
  };

  const States& named() const { return draft_ ? draft_->states : states_; }
  const std::shared_ptr<const ServiceState>& state_of(std::string_view service) const;
  ServiceState first_state(const std::string& name, const std::shared_ptr<Flows>& flows);
  void finish(ServiceState& state, std::string_view key);
  void edit(std::string_view service, const std::function<void(ServiceState&)>& change);
  void switch_over(const ServiceState* from, const ServiceState* to) noexcept;
  void free_later(std::list<Retired>& one) noexcept;
  void follow_monitor();
  void signal_readiness();
  bool is_ready(const ServiceState& state) const;

  Policy& policy_;
  NetworkMonitor* monitor_ = nullptr;
  BalancerSettings settings_;
  std::shared_ptr<Flows> flows_;  // null until there is a service; it outlasts all below
  // An action may outlast its service, and be used again when one of that name comes back.
  std::map<std::string, std::weak_ptr<Service>> services_;
  MaglevCache tables_;
  States states_;
  std::optional<Draft> draft_;
  const EditsByService* returning_ = nullptr;
  std::list<Retired> retired_;
  std::optional<Choice> trial_;  // what `balance` last chose in a trial
  Clock::time_point sweep_at_;

  NetworkState network_;
  std::optional<std::string> stale_from_;  // the services from this name on have not seen the network state
  bool watch_list_changed_ = false;
  bool awaited_ = false;
  bool withdrawn_ = false;
  bool impaired_ = false;
  Clock::time_point signal_at_;
  std::set<std::string> ready_;
  std::set<Address> announced_;
};

}  // namespace weir::balance
