#include "weir/pmd_afxdp/ports.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <numeric>
#include <thread>

#include "weir/base/error.h"
#include "weir/pmd_afxdp/eal_arguments.h"
#include "weir/pmd_afxdp/pools.h"
#include "weir/pmd_afxdp/watcher.h"
#include "weir/xdp/cleanup.h"
#include "weir/xdp/xdp_program.h"

namespace weir {
namespace {

// XDP stands in for the workers once this much has passed since the process's last sign of life.
constexpr std::chrono::seconds kLease{3};
constexpr std::chrono::milliseconds kRenewalPeriod{500};
constexpr unsigned kDrainMilliseconds = 200;
// Devices are unknown until the EAL has started. Memory that is not touched costs nothing.
constexpr size_t kDeviceMegabytes = 2048;

EalNeeds eal_needs(const std::vector<CheckedPort>& ports) {
  EalNeeds needs{.free_huge_megabytes = free_huge_megabytes(),
                 .transparent_huge_pages = has_transparent_huge_pages()};
  size_t queues = 0;
  size_t links = 0;
  for (const CheckedPort& port : ports) {
    if (!port.is_xdp()) needs.devices.push_back(port.spec.device);
    for (const CheckedLink& link : port.links) queues += link.plan.queues().size();
    links += std::max<size_t>(port.links.size(), 1);
  }
  needs.megabytes = megabytes_for_queues(queues, links) + (needs.devices.empty() ? 0 : kDeviceMegabytes);
  return needs;
}

}  // namespace

class Ports::State {
 public:
  State(std::vector<CheckedPort> checked, const HostSpec& host, std::vector<std::string> arguments,
        std::string control, Warn warn)
      : warn_(std::move(warn)),
        control_(std::move(control)),
        eal_(complete_eal_arguments(std::move(arguments), eal_needs(checked), warn_)) {
    const std::vector<Lcore> lcores = Eal::worker_lcores();
    const BufferLayout layout = choose_layout(checked);
    make_ports(std::move(checked), host, lcores.size(), layout);
    size_t device_buffers = 0;
    for (size_t port = 0; port < ports_.size(); ++port) {
      device_buffers += ports_[port]->buffers_needed();
      unsigned link = 0;
      for (const LinkShape& shape : ports_[port]->links()) {
        shapes_.push_back(shape);
        owners_.push_back({.port = static_cast<PortIndex>(port), .link = link++});
      }
    }
    plan_ = plan_queues(shapes_, lcores);
    warn_of_placement(lcores.size());
    warn_of_host(host);
    pools_.emplace(size_pools(plan_, shapes_, device_buffers, layout));
  }

  unsigned workers() const { return plan_.workers.size(); }
  std::span<const std::string> former_interfaces() const { return former_; }

  void run(const std::function<void(unsigned, WorkerQueues&)>& work, const std::function<void()>& control,
           const Restart& restart) {
    start();
    std::vector<unsigned> lcores;
    lcores.reserve(workers());
    for (const Lcore& lcore : plan_.workers) lcores.push_back(lcore.id);
    lift_former_ports();
    watcher_.emplace(Watcher::Watched{specs_, ports_, queues_, workers_, stopping_}, lcores, warn_);
    std::jthread watcher;
    const auto control_and_watch = [&] {
      set_lease(true);
      const std::jthread renewer([this](const std::stop_token& stop) { keep_lease(stop); });
      watcher = std::jthread([&](const std::stop_token& stop) { watcher_->run(stop, restart); });
      control();
    };
    eal_.run(
        lcores, [&](unsigned worker) { work(worker, workers_[worker]); }, control_and_watch,
        [this] {
          stopping_ = true;
          set_lease(false);
        });
    watcher = std::jthread();
    finish();
  }

  PortsReport report() const {
    if (last_report_) return *last_report_;
    PortsReport all{.buffers = pools_->report(receiving()), .hung_lcores = watcher_->hung_lcores()};
    for (size_t i = 0; i < ports_.size(); ++i) {
      all.ports.push_back({.name = specs_[i].name,
                           .iface = specs_[i].iface,
                           .device = specs_[i].device,
                           .mtu = ports_[i]->paths().mtu});
    }
    for (size_t i = 0; i < queues_.size(); ++i) {
      const PlannedQueue& planned = plan_.queues[i];
      PortReport& port = all.ports[owners_[planned.link].port];
      if (port.queues.empty()) port.numa_node = shapes_[planned.link].numa_node;
      QueueReport& queue = port.queues.emplace_back(queues_[i].report());
      queue.lcore = plan_.workers[planned.worker].id;
      queue.stuck = watcher_->queues().is_stuck(i);
      port.tx_stalls += watcher_->queues().stalls(i);
      port.standby += queues_[i].ignored();
    }
    for (size_t i = 0; i < ports_.size(); ++i) {
      PortReport& port = all.ports[i];
      ports_[i]->describe(port);
      for (const QueueReport& queue : port.queues) {
        port.rx += queue.rx;
        port.tx += queue.tx;
        port.losses += queue.losses;
        if (queue.stuck) port.faults.push_back(Watcher::describe_stall(queue));
      }
    }
    return all;
  }

  std::function<void()> prepare_host(const HostSpec& host) {
    warn_of_host(host);
    return host_ ? host_->prepare(host) : [] {};
  }

  void set_run(const RunSpec& run) {
    for (const auto& port : ports_) port->set_on_exit(run.on_exit);
    idle_ = run.idle;
    on_exit_ = run.on_exit;
  }

  void lift() {
    if (on_exit_ == OnExit::Hold) set_run({idle_, OnExit::Open});
  }

  bool outlives() const {
    return std::any_of(ports_.begin(), ports_.end(), [](const auto& port) { return port->outlives(); });
  }

  KernelPlans* kernel_plans() { return plans_ ? &*plans_ : nullptr; }
  FlowMaps* flow_maps() { return flows_ ? &*flows_ : nullptr; }
  TcTracker* host_tracker() { return tracker_ ? &*tracker_ : nullptr; }

 private:
  void set_lease(bool serving) {
    if (plans_) plans_->renew_lease(serving ? kLease : -kLease);
  }

  // A thread of its own, since the watcher may wait long for the kernel's lock on interfaces.
  void keep_lease(const std::stop_token& stop) {
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any pause;
    while (!pause.wait_for(lock, stop, kRenewalPeriod, [&] { return stop.stop_requested(); }))
      set_lease(true);
  }

  void make_ports(std::vector<CheckedPort> checked, const HostSpec& host, unsigned lcores,
                  BufferLayout layout) {
    std::vector<std::string> names;
    std::vector<QueueSet> bound;
    std::vector<Link> claimed;
    for (const CheckedPort& port : checked) {
      specs_.push_back(port.spec);
      names.push_back(port.spec.name);
      bound.emplace_back();
      for (const CheckedLink& link : port.links) {
        for (const uint16_t queue : link.plan.queues()) bound.back().set(queue);
        claimed.push_back(link.nic.link);
      }
    }
    if (!claimed.empty()) former_ = find_former_interfaces(control_, claimed);
    for (CheckedPort& port : checked) {
      PortContext context{eal_,
                          static_cast<PortIndex>(ports_.size()),
                          port.spec.promiscuous.value_or(checked.size() > 1),
                          lcores,
                          warn_,
                          layout.largest_mtu()};
      if (port.is_xdp() && !host_) {
        host_.emplace(host, names);
        plans_.emplace(names, queues_to_filter(specs_));
        set_lease(false);
        tracker_.emplace();
        flows_.emplace(bound);
      }
      if (!port.is_xdp()) {
        ports_.push_back(make_device_port(port.spec, context));
        continue;
      }
      context.control = control_;
      context.host = &*host_;
      context.plans = &*plans_;
      context.flows = &*flows_;
      context.tracker = &*tracker_;
      ports_.push_back(make_xdp_port(std::move(port), context));
    }
  }

  void warn_of_placement(size_t lcores) const {
    if (workers() < lcores) {
      warn_(fmt::format("only {} of the {} worker lcores have a queue to poll; the others stay idle",
                        workers(), lcores));
    }
    std::vector<bool> warned(ports_.size());
    for (const PlannedQueue& queue : plan_.queues) {
      const int node = shapes_[queue.link].numa_node;
      const PortIndex port = owners_[queue.link].port;
      const Lcore& lcore = plan_.workers[queue.worker];
      if (node < 0 || node == lcore.numa_node || warned[port]) continue;
      warned[port] = true;
      warn_(fmt::format(
          "{}: it is on NUMA node {}, but lcore {} of node {} polls it, which is slower; give -l more "
          "lcores of node {}",
          describe_port(specs_[port]), node, lcore.id, lcore.numa_node, node));
    }
  }

  void warn_of_host(const HostSpec& host) {
    if (host.matches.empty() || std::exchange(warned_of_host_, true)) return;
    for (const PortSpec& spec : specs_) {
      if (spec.device.empty()) continue;
      warn_(describe_port(spec) +
            ": `host` does not apply to a device, which has no kernel interface; all its "
            "packets go through the stages");
    }
  }

  void start() {
    std::vector<rte_mempool*> pools;
    for (const PlannedQueue& planned : plan_.queues) pools.push_back(pools_->at(planned.pool));
    std::vector<QueueAddress> addresses;
    for (const auto& port : ports_) {
      const uint64_t before = pools_->in_use();
      std::ranges::copy(port->start(std::span(pools).subspan(addresses.size())), back_inserter(addresses));
      lent_.push_back(pools_->in_use() - before);
    }
    for (unsigned i = 0; i < workers(); ++i) workers_.emplace_back(stopping_, idle_);
    for (unsigned i = 0; i < plan_.queues.size(); ++i) {
      QueuePlace place = owners_[plan_.queues[i].link];
      place.number = i;
      place.worker = plan_.queues[i].worker;
      workers_[place.worker].add(
          queues_.emplace_back(place, addresses[i], ports_[place.port]->paths(), pools[i]));
    }
    for (size_t i = 0; i < queues_.size(); ++i) {
      for (const unsigned exit : plan_.queues[i].exits) queues_[i].add_exit(queues_[exit]);
    }
    for (const auto& port : ports_) port->confirm_start();
    if (tracker_) tracker_->confirm_start();
  }

  // Nothing else would end the old rules of an interface that has left the rule file.
  void lift_former_ports() const {
    for (const std::string& name : former_) {
      try {
        for (const CleanedInterface& each : clean_up({&name, 1}).interfaces) {
          if (each.removed_program) warn_(each.name + " is no longer a port, so its filter is lifted");
          for (const std::string& problem : each.problems) warn_(fmt::format("{}: {}", each.name, problem));
        }
      } catch (const Error& error) {
        warn_(error.what());
      }
    }
  }

  uint64_t receiving() const { return std::accumulate(lent_.begin(), lent_.end(), uint64_t{0}); }

  // The workers have gone, so this thread may use their queues.
  void finish() {
    for (unsigned waited = 0; waited < kDrainMilliseconds; ++waited) {
      for (Queue& queue : queues_) queue.flush();
      if (pools_->in_use() <= receiving()) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    PortsReport last = report();
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (ports_[i]->close()) lent_[i] = 0;
    }
    last.buffers = pools_->report(receiving());
    last_report_ = std::move(last);
  }

  // The order matters: each is destroyed before what it uses.
  const Warn warn_;
  const std::string control_;
  std::vector<std::string> former_;  // interfaces that an earlier rule file had
  Eal eal_;
  std::optional<Pools> pools_;
  std::optional<HostFilter> host_;    // if any port has XDP
  std::optional<PlanMaps> plans_;     // likewise
  std::optional<FlowMaps> flows_;     // likewise
  std::optional<TcTracker> tracker_;  // likewise
  std::vector<PortSpec> specs_;
  std::vector<std::unique_ptr<Port>> ports_;
  std::vector<uint64_t> lent_;      // by port: the buffers that starting it took from the pool
  std::vector<LinkShape> shapes_;   // the links of all ports
  std::vector<QueuePlace> owners_;  // for each, its port and its place there
  QueuePlan plan_;
  std::deque<Queue> queues_;  // as in the plan
  std::deque<WorkerQueues> workers_;
  std::optional<Watcher> watcher_;
  std::atomic<bool> stopping_ = false;
  std::atomic<Idle> idle_ = Idle::Spin;
  bool warned_of_host_ = false;
  OnExit on_exit_ = OnExit::Open;
  std::optional<PortsReport> last_report_;
};

Ports::Ports(std::vector<CheckedPort> ports, const HostSpec& host, std::vector<std::string> eal_arguments,
             std::string control, Warn warn)
    : state_(std::make_unique<State>(std::move(ports), host, std::move(eal_arguments), std::move(control),
                                     std::move(warn))) {}

Ports::~Ports() = default;

std::span<const std::string> Ports::former_interfaces() const { return state_->former_interfaces(); }
unsigned Ports::workers() const { return state_->workers(); }

void Ports::run(const std::function<void(unsigned, WorkerQueues&)>& work,
                const std::function<void()>& control, const Restart& restart) {
  state_->run(work, control, restart);
}

void Ports::set_run(const RunSpec& run) { state_->set_run(run); }

void Ports::lift() { state_->lift(); }

conntrack::HostTracker* Ports::host_tracker() { return state_->host_tracker(); }

bool Ports::outlives() const { return state_->outlives(); }

PortsReport Ports::report() const { return state_->report(); }

std::function<void()> Ports::prepare_host(const HostSpec& host) { return state_->prepare_host(host); }

KernelPlans* Ports::kernel_plans() { return state_->kernel_plans(); }

FlowMaps* Ports::flow_maps() { return state_->flow_maps(); }

}  // namespace weir
