#include "weir/pmd_afxdp/ports.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <thread>

#include "weir/base/error.h"
#include "weir/netdev/link_events.h"
#include "weir/pmd_afxdp/eal_arguments.h"
#include "weir/pmd_afxdp/load_watch.h"
#include "weir/pmd_afxdp/pools.h"
#include "weir/pmd_afxdp/queue_watch.h"
#include "weir/pmd_afxdp/worker_queues.h"
#include "weir/pmd_afxdp/worker_watch.h"
#include "weir/xdp/xdp_program.h"

namespace weir {
namespace {

constexpr std::chrono::milliseconds kLookPeriod{1000};
constexpr std::chrono::milliseconds kQuickRefresh{50};
// XDP stands in for the workers once this much has passed since the process's last sign of life.
constexpr std::chrono::seconds kLease{3};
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
  State(std::vector<CheckedPort> checked, const HostSpec& host, std::vector<std::string> arguments, Warn warn)
      : warn_(std::move(warn)),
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

  void run(const std::function<void(unsigned, PacketIo&)>& work, const std::function<void()>& control,
           const Restart& restart) {
    start();
    std::vector<unsigned> lcores;
    lcores.reserve(workers());
    for (const Lcore& lcore : plan_.workers) lcores.push_back(lcore.id);
    watch_.emplace(lcores, warn_);
    queue_watch_.emplace(queues_.size());
    std::jthread watcher;
    const auto control_and_watch = [&] {
      set_lease(true);
      const std::jthread renewer([this](const std::stop_token& stop) { keep_lease(stop); });
      watcher = std::jthread([&](const std::stop_token& stop) { keep_watch(stop, restart); });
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
    PortsReport all{.buffers = pools_->report(receiving()), .hung_lcores = watch_->hung_lcores()};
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
      queue.stuck = queue_watch_->is_stuck(i);
      port.tx_stalls += queue_watch_->stalls(i);
      port.standby += queues_[i].ignored();
    }
    for (size_t i = 0; i < ports_.size(); ++i) {
      PortReport& port = all.ports[i];
      ports_[i]->describe(port);
      for (const QueueReport& queue : port.queues) {
        port.rx += queue.rx;
        port.tx += queue.tx;
        port.losses += queue.losses;
        if (queue.stuck) port.faults.push_back(describe_stall(queue));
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
    while (!pause.wait_for(lock, stop, kLookPeriod / 2, [&] { return stop.stop_requested(); }))
      set_lease(true);
  }

  void make_ports(std::vector<CheckedPort> checked, const HostSpec& host, unsigned lcores,
                  BufferLayout layout) {
    std::vector<std::string> names;
    std::vector<QueueSet> bound;
    std::vector<QueueSet> filtered;  // also those that may yet be added
    for (const CheckedPort& port : checked) {
      specs_.push_back(port.spec);
      names.push_back(port.spec.name);
      bound.emplace_back();
      for (const CheckedLink& link : port.links) {
        for (const uint16_t queue : link.plan.queues()) bound.back().set(queue);
      }
      filtered.push_back(port.is_xdp() && port.spec.queues.empty() ? QueueSet().set() : bound.back());
    }
    for (CheckedPort& port : checked) {
      PortContext context{eal_,
                          static_cast<PortIndex>(ports_.size()),
                          port.spec.promiscuous.value_or(checked.size() > 1),
                          lcores,
                          warn_,
                          layout.largest_mtu()};
      if (port.is_xdp() && !host_) {
        host_.emplace(host, names);
        plans_.emplace(names, filtered);
        set_lease(false);
        tracker_.emplace();
        flows_.emplace(bound);
      }
      if (!port.is_xdp()) {
        ports_.push_back(make_device_port(port.spec, context));
        continue;
      }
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

  // A thread cannot be cancelled, and its queues cannot be closed under it.
  [[noreturn]] void abandon_workers() const {
    warn_(
        "a worker does not stop, so weir ends as if it were killed; `weir cleanup` restores the interfaces");
    std::_Exit(1);
  }

  void keep_watch(const std::stop_token& stop, const Restart& restart) {
    using Clock = std::chrono::steady_clock;
    const std::stop_callback wake(stop, [this] { link_events_.interrupt(); });
    unsigned looks_while_stopping = 0;
    for (Clock::time_point next_look = Clock::now() + kLookPeriod; !stop.stop_requested();) {
      bool soon = false;
      try {
        for (const auto& port : ports_) soon = (!stopping_ && port->refresh()) || soon;
        for (const auto& port : ports_) {
          if (const std::string reason = port->reason_to_restart(); !reason.empty() && !stopping_)
            restart(reason);
        }
      } catch (const std::exception& error) {
        warn_(error.what());
      }
      if (Clock::now() >= next_look) {
        next_look = Clock::now() + kLookPeriod;
        if (!stopping_) look_at_workers();
        if (!stopping_) look_at_load();
        if (stopping_ && ++looks_while_stopping > WorkerWatch::kLooksUntilHung) abandon_workers();
      }
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(next_look - Clock::now());
      link_events_.wait(std::clamp(left, {}, soon ? kQuickRefresh : kLookPeriod));
    }
  }

  static std::string describe_stall(const QueueReport& queue) {
    return fmt::format("queue {} is stuck: the driver sends nothing, and {} packets wait", queue.id,
                       queue.tx_waiting);
  }

  void stand_in_for_hung_workers() {
    const std::vector<unsigned> hung = watch_->hung_lcores();
    try {
      for (size_t i = 0; i < queues_.size(); ++i) {
        const QueuePlace& owner = owners_[plan_.queues[i].link];
        ports_[owner.port]->set_hung(owner.link, queues_[i].report().id,
                                     std::ranges::count(hung, plan_.workers[plan_.queues[i].worker].id) != 0);
      }
    } catch (const Error& error) {
      warn_(error.what());
    }
  }

  void look_at_load() {
    std::vector<uint64_t> received(ports_.size());
    for (size_t i = 0; i < queues_.size(); ++i)
      received[owners_[plan_.queues[i].link].port] += queues_[i].report().rx.packets;
    loads_.resize(ports_.size());
    for (size_t port = 0; port < ports_.size(); ++port) {
      try {
        if (const std::optional<bool> busy = loads_[port].look(received[port])) ports_[port]->set_busy(*busy);
      } catch (const Error& error) {
        warn_(error.what());
      }
    }
  }

  void look_at_workers() {
    std::vector<uint64_t> progress;
    for (const WorkerQueues& worker : workers_) progress.push_back(worker.progress());
    const std::vector<unsigned> hung_before = watch_->hung_lcores();
    watch_->look(progress);
    if (watch_->hung_lcores() != hung_before) stand_in_for_hung_workers();
    for (size_t i = 0; i < queues_.size(); ++i) {
      const QueuePlace& owner = owners_[plan_.queues[i].link];
      const QueueReport now = queues_[i].report();
      const bool could_send =
          (queues_[i].paths().senders >> owner.link & 1) != 0 && watch_->hung_lcores().empty();
      const QueueWatch::News news = queue_watch_->look(i, now, could_send);
      if (news == QueueWatch::News::None) continue;
      warn_(describe_port(specs_[owner.port]) + ": " +
            (news == QueueWatch::News::Stuck ? describe_stall(now)
                                             : fmt::format("queue {} sends again", now.id)));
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
  Eal eal_;
  const LinkEvents link_events_;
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
  std::optional<WorkerWatch> watch_;
  std::optional<QueueWatch> queue_watch_;
  std::vector<LoadWatch> loads_;  // by port
  std::atomic<bool> stopping_ = false;
  std::atomic<Idle> idle_ = Idle::Spin;
  bool warned_of_host_ = false;
  OnExit on_exit_ = OnExit::Open;
  std::optional<PortsReport> last_report_;
};

Ports::Ports(std::vector<CheckedPort> ports, const HostSpec& host, std::vector<std::string> eal_arguments,
             Warn warn)
    : state_(std::make_unique<State>(std::move(ports), host, std::move(eal_arguments), std::move(warn))) {}

Ports::~Ports() = default;

unsigned Ports::workers() const { return state_->workers(); }

void Ports::run(const std::function<void(unsigned, PacketIo&)>& work, const std::function<void()>& control,
                const Restart& restart) {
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
