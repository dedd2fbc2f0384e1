#include "weir/pmd_afxdp/ports.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <thread>

#include "weir/base/error.h"
#include "weir/mempool/buffer_pool.h"
#include "weir/pmd_afxdp/eal_arguments.h"
#include "weir/pmd_afxdp/worker_queues.h"
#include "weir/pmd_afxdp/worker_watch.h"
#include "weir/xdp/xdp_program.h"

namespace weir {
namespace {

constexpr std::chrono::seconds kRefreshPeriod{1};
constexpr unsigned kDrainMilliseconds = 200;
// Devices are unknown until the EAL has started. Memory that is not touched costs nothing.
constexpr size_t kDeviceMegabytes = 2048;
constexpr size_t kSpareMegabytes = 128;

EalNeeds eal_needs(const std::vector<CheckedPort>& ports) {
  EalNeeds needs{.free_huge_megabytes = free_huge_megabytes()};
  size_t queues = 0;
  for (const CheckedPort& port : ports) {
    if (!port.is_xdp()) needs.devices.push_back(port.spec.device);
    queues += port.plan.queues().size();
  }
  needs.megabytes =
      megabytes_for_queues(queues, ports.size()) + (needs.devices.empty() ? 0 : kDeviceMegabytes);
  return needs;
}

// The rings between workers that the plan needs.
size_t count_handovers(const QueuePlan& plan) {
  std::vector<std::pair<unsigned, unsigned>> pairs;
  for (const PlannedQueue& queue : plan.queues) {
    for (const unsigned exit : queue.exits) {
      if (plan.queues[exit].worker != queue.worker) pairs.emplace_back(queue.worker, exit);
    }
  }
  std::sort(pairs.begin(), pairs.end());
  return std::unique(pairs.begin(), pairs.end()) - pairs.begin();
}

}  // namespace

// At worst each queue has a worker of its own, with a ring to every port.
size_t megabytes_for_queues(size_t queues, size_t ports) {
  return kSpareMegabytes +
         pool_megabytes({.buffers = queues * (kBuffersPerXdpQueue + ports * kHandoverBuffers),
                         .workers = static_cast<unsigned>(queues),
                         .for_xdp = true});
}

class Ports::State {
 public:
  State(std::vector<CheckedPort> checked, const HostSpec& host, std::vector<std::string> arguments, Warn warn)
      : warn_(std::move(warn)),
        eal_(complete_eal_arguments(std::move(arguments), eal_needs(checked), warn_)) {
    const std::vector<Lcore> lcores = Eal::worker_lcores();
    make_ports(std::move(checked), host, lcores.size());
    std::vector<PortShape> shapes;
    shapes.reserve(ports_.size());
    for (const auto& port : ports_) shapes.push_back(port->shape());
    plan_ = plan_queues(shapes, lcores);
    warn_of_placement(lcores.size());
    warn_of_host(host);
    make_pool();
  }

  unsigned workers() const { return plan_.workers.size(); }

  void run(const std::function<void(unsigned, PacketIo&)>& work, const std::function<void()>& control) {
    start();
    std::vector<unsigned> lcores;
    lcores.reserve(workers());
    for (const Lcore& lcore : plan_.workers) lcores.push_back(lcore.id);
    watch_.emplace(lcores, warn_);
    std::jthread watcher;
    const auto control_and_watch = [&] {
      watcher = std::jthread([this](const std::stop_token& stop) { keep_watch(stop); });
      control();
    };
    eal_.run(
        lcores, [&](unsigned worker) { work(worker, workers_[worker]); }, control_and_watch,
        [this] { stopping_ = true; });
    watcher = std::jthread();
    finish();
  }

  PortsReport report() const {
    if (last_report_) return *last_report_;
    PortsReport all{.buffers = pool_->report(receiving()), .hung_lcores = watch_->hung_lcores()};
    for (size_t i = 0; i < ports_.size(); ++i) {
      all.ports.push_back({.name = specs_[i].name,
                           .iface = specs_[i].iface,
                           .device = specs_[i].device,
                           .mtu = ports_[i]->mtu(),
                           .numa_node = ports_[i]->shape().numa_node});
    }
    for (size_t i = 0; i < queues_.size(); ++i) {
      const PlannedQueue& planned = plan_.queues[i];
      all.ports[planned.port].queues.emplace_back(queues_[i].report()).lcore =
          plan_.workers[planned.worker].id;
    }
    for (size_t i = 0; i < ports_.size(); ++i) {
      PortReport& port = all.ports[i];
      ports_[i]->describe(port);
      for (const QueueReport& queue : port.queues) {
        port.rx += queue.rx;
        port.tx += queue.tx;
        port.losses += queue.losses;
      }
    }
    return all;
  }

  void replace_host(const HostSpec& host) {
    if (host_) host_->replace(host);
    warn_of_host(host);
  }

  void set_run(const RunSpec& run) {
    for (const auto& port : ports_) port->set_on_exit(run.on_exit);
    idle_ = run.idle;
  }

  bool outlives() const {
    return std::any_of(ports_.begin(), ports_.end(), [](const auto& port) { return port->outlives(); });
  }

  EarlyDropper* early_dropper() { return drops_ ? &*drops_ : nullptr; }
  FlowMaps* flow_maps() { return flows_ ? &*flows_ : nullptr; }

 private:
  void make_ports(std::vector<CheckedPort> checked, const HostSpec& host, unsigned lcores) {
    std::vector<std::string> names;
    std::vector<QueueSet> bound;
    for (const CheckedPort& port : checked) {
      specs_.push_back(port.spec);
      names.push_back(port.spec.name);
      bound.emplace_back();
      for (const uint16_t queue : port.plan.queues()) bound.back().set(queue);
    }
    for (CheckedPort& port : checked) {
      PortContext context{eal_, static_cast<PortIndex>(ports_.size()),
                          port.spec.promiscuous.value_or(checked.size() > 1), lcores, warn_};
      if (port.is_xdp() && !host_) {
        host_.emplace(host, names);
        drops_.emplace(names, bound);
        flows_.emplace(bound);
      }
      context.flows = flow_maps();
      ports_.push_back(port.is_xdp() ? make_xdp_port(std::move(port), *host_, *drops_, context)
                                     : make_device_port(port.spec, context));
    }
  }

  void make_pool() {
    PoolOptions options{.buffers = count_handovers(plan_) * kHandoverBuffers,
                        .workers = workers(),
                        .for_xdp = host_.has_value()};
    for (size_t i = 0; i < ports_.size(); ++i) {
      options.buffers += ports_[i]->buffers_needed();
      options.for_dma = options.for_dma || specs_[i].iface.empty();
      if (options.numa_node < 0) options.numa_node = ports_[i]->shape().numa_node;
    }
    pool_.emplace(options);
  }

  void warn_of_placement(size_t lcores) const {
    if (workers() < lcores) {
      warn_(fmt::format("only {} of the {} worker lcores have a queue to poll; the others stay idle",
                        workers(), lcores));
    }
    std::vector<bool> warned(ports_.size());
    for (const PlannedQueue& queue : plan_.queues) {
      const int node = ports_[queue.port]->shape().numa_node;
      const Lcore& lcore = plan_.workers[queue.worker];
      if (node < 0 || node == lcore.numa_node || warned[queue.port]) continue;
      warned[queue.port] = true;
      warn_(fmt::format(
          "{}: it is on NUMA node {}, but lcore {} of node {} polls it, which is slower; give -l more "
          "lcores of node {}",
          describe_port(specs_[queue.port]), node, lcore.id, lcore.numa_node, node));
    }
  }

  void warn_of_host(const HostSpec& host) const {
    for (const PortSpec& spec : specs_) {
      if (host.matches.empty() || spec.device.empty()) continue;
      warn_(describe_port(spec) +
            ": `host` does not apply to a device, which has no kernel interface; all its "
            "packets go through the stages");
    }
  }

  void start() {
    std::vector<std::vector<QueueAddress>> addresses;
    for (const auto& port : ports_) {
      const uint64_t before = pool_->in_use();
      addresses.push_back(port->start(pool_->get()));
      lent_.push_back(pool_->in_use() - before);
    }
    for (unsigned i = 0; i < workers(); ++i) workers_.emplace_back(stopping_, idle_);
    for (const PlannedQueue& planned : plan_.queues) {
      workers_[planned.worker].add(queues_.emplace_back(planned.port, addresses[planned.port][planned.place],
                                                        ports_[planned.port]->mtu(), planned.worker,
                                                        pool_->get()));
    }
    for (size_t i = 0; i < queues_.size(); ++i) {
      for (const unsigned exit : plan_.queues[i].exits) queues_[i].add_exit(queues_[exit]);
    }
    for (const auto& port : ports_) port->confirm_start();
  }

  // A thread cannot be cancelled, and its queues cannot be closed under it.
  [[noreturn]] void abandon_workers() const {
    warn_(
        "a worker does not stop, so weir ends as if it were killed; `weir cleanup` restores the interfaces");
    std::_Exit(1);
  }

  void keep_watch(const std::stop_token& stop) {
    std::vector<uint64_t> progress(workers());
    unsigned looks_while_stopping = 0;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any pause;
    while (!pause.wait_for(lock, stop, kRefreshPeriod, [&] { return stop.stop_requested(); })) {
      try {
        if (stopping_) {
          if (++looks_while_stopping > WorkerWatch::kLooksUntilHung) abandon_workers();
          continue;
        }
        for (size_t i = 0; i < progress.size(); ++i) progress[i] = workers_[i].progress();
        watch_->look(progress);
        for (const auto& port : ports_) port->refresh();
      } catch (const std::exception& error) {
        warn_(error.what());
      }
    }
  }

  uint64_t receiving() const {
    uint64_t sum = 0;
    for (const uint64_t buffers : lent_) sum += buffers;
    return sum;
  }

  // The workers have gone, so this thread may use their queues.
  void finish() {
    for (unsigned waited = 0; waited < kDrainMilliseconds; ++waited) {
      for (Queue& queue : queues_) queue.flush();
      if (pool_->in_use() <= receiving()) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    PortsReport last = report();
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (ports_[i]->close()) lent_[i] = 0;
    }
    last.buffers = pool_->report(receiving());
    last_report_ = std::move(last);
  }

  // The order matters: each is destroyed before what it uses.
  const Warn warn_;
  Eal eal_;
  std::optional<BufferPool> pool_;
  std::optional<HostFilter> host_;  // if any port has XDP
  std::optional<DropMaps> drops_;   // likewise
  std::optional<FlowMaps> flows_;   // likewise
  std::vector<PortSpec> specs_;
  std::vector<std::unique_ptr<Port>> ports_;
  std::vector<uint64_t> lent_;  // by port: the buffers that starting it took from the pool
  QueuePlan plan_;
  std::deque<Queue> queues_;  // as in the plan
  std::deque<WorkerQueues> workers_;
  std::optional<WorkerWatch> watch_;
  std::atomic<bool> stopping_ = false;
  std::atomic<Idle> idle_ = Idle::Spin;
  std::optional<PortsReport> last_report_;
};

Ports::Ports(std::vector<CheckedPort> ports, const HostSpec& host, std::vector<std::string> eal_arguments,
             Warn warn)
    : state_(std::make_unique<State>(std::move(ports), host, std::move(eal_arguments), std::move(warn))) {}

Ports::~Ports() = default;

unsigned Ports::workers() const { return state_->workers(); }

void Ports::run(const std::function<void(unsigned, PacketIo&)>& work, const std::function<void()>& control) {
  state_->run(work, control);
}

void Ports::set_run(const RunSpec& run) { state_->set_run(run); }

bool Ports::outlives() const { return state_->outlives(); }

PortsReport Ports::report() const { return state_->report(); }

void Ports::replace_host(const HostSpec& host) { state_->replace_host(host); }

EarlyDropper* Ports::early_dropper() { return state_->early_dropper(); }

FlowMaps* Ports::flow_maps() { return state_->flow_maps(); }

}  // namespace weir
