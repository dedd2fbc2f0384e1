// The comparisons over AF_XDP on veth, with weir's own ports. A process can have those once, so each XDP mode
// has a process with a link of its own, whose worker sleeps between its turns.
#include <fmt/core.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "bench/clash_link.h"
#include "bench/design_compare.h"
#include "bench/measure.h"
#include "weir/pipeline/worker.h"
#include "weir/pmd_afxdp/ports.h"
#include "weir/rules/install.h"

namespace weir::bench {
namespace {

constexpr size_t kStationFlows = 256;

enum class Duty : uint8_t { Rest, Drop, SendBatched, SendEach };

struct TurnReport {
  TurnRate whole;
  TurnRate dispatch;  // by the time in dispatch alone, which the sender does not limit
  char error[512] = {};
};

// Stands between the worker and its queues. Another thread may set `duty` and read the counter.
class DutyIo final : public PacketIo {
 public:
  void attach(PacketIo& queues) { queues_ = &queues; }

  bool receive(Burst& burst) noexcept override {
    if (duty == Duty::Rest) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return queues_->receive(burst);
  }

  void dispatch(Burst& burst) noexcept override {
    const Stopwatch watch;
    duty == Duty::SendEach ? dispatch_each(burst) : queues_->dispatch(burst);
    dispatch_nanoseconds.add(static_cast<uint64_t>(watch.seconds() * 1e9));
  }

  std::atomic<Duty> duty = Duty::Rest;
  Counter dispatch_nanoseconds;

 private:
  // Each packet in turn becomes the first of a burst of one.
  void dispatch_each(Burst& burst) noexcept {
    const unsigned count = std::exchange(burst.size, 1);
    for (unsigned i = 0; i < count; ++i) {
      burst.set_frame(0, burst.data[i], burst.length[i], burst.wire_length(i));
      burst.buffer[0] = burst.buffer[i];
      burst.offsets[0] = burst.offsets[i];
      burst.verdict[0] = burst.verdict[i];
      burst.out_port[0] = burst.out_port[i];
      queues_->dispatch(burst);
    }
  }

  PacketIo* queues_ = nullptr;
};

// Lives on a thread in the receiver's namespace.
class VethStation {
 public:
  VethStation(const VethLink& link, std::string_view mode, double seconds)
      : link_(link),
        seconds_(seconds),
        config_(parse_config(design_rule_file(VethLink::flows(kStationFlows),
                                              fmt::format("{{name: wan, iface: wan, mode: {}}}", mode)),
                             "design.yaml")),
        ports_(check_ports(config_.ports, ignore), config_.host,
               {fmt::format("--lcores=0@{}", sched_getcpu()), "--no-huge", "--no-pci", "--no-shconf",
                "--no-telemetry"},
               ignore) {
    install(policy_, config_);
  }

  // Takes a turn for each duty that arrives, until the channel ends.
  void serve(int channel) {
    const auto work = [&](unsigned /*worker*/, PacketIo& queues) {
      io_.attach(queues);
      worker_.run(io_, *burst_);
    };
    ports_.run(work, [&] {
      // A new link sends only once the kernel has noticed its carrier.
      for (const Stopwatch patience; policy_.totals().received.packets == 0; flood(Duty::Drop, 0.01)) {
        if (patience.seconds() > 5) throw Error("no frame arrives");
      }
      for (Duty duty; ::recv(channel, &duty, sizeof duty, 0) > 0;) {
        const TurnReport report = turn(duty);
        ::send(channel, &report, sizeof report, MSG_NOSIGNAL);
      }
    });
  }

 private:
  static void ignore(const std::string& /*warning*/) {}

  // Returns once the worker has dealt with all that arrived.
  VethLink::Sent flood(Duty duty, double seconds) {
    std::vector<Flow> flows = VethLink::flows(duty == Duty::Drop ? kStationFlows : 2 * kStationFlows);
    flows.erase(flows.begin(), flows.end() - kStationFlows);
    io_.duty = duty;
    VethLink::Sent sent = link_.send(flows, seconds);
    const Stopwatch patience;
    for (uint64_t seen = ~uint64_t{0}; seen != io_.dispatch_nanoseconds.get() || !is_drained();) {
      if (patience.seconds() > 5) throw Error("the worker has not accounted for all that it received");
      seen = io_.dispatch_nanoseconds.get();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    io_.duty = Duty::Rest;
    return sent;
  }

  bool is_drained() const {
    const PortReport port = ports_.report().ports[0];
    return port.rx.packets == policy_.totals().received.packets &&
           with_verdict(Verdict::Tx) <= port.tx.packets + port.losses.total();
  }

  uint64_t with_verdict(Verdict verdict) const {
    return policy_.totals().verdicts[static_cast<unsigned>(verdict)].packets;
  }

  TurnReport turn(Duty duty) {
    const Verdict verdict = duty == Duty::Drop ? Verdict::Drop : Verdict::Tx;
    const PortReport before = ports_.report().ports[0];
    const uint64_t right_before = with_verdict(verdict);
    const uint64_t nanoseconds_before = io_.dispatch_nanoseconds.get();
    const VethLink::Sent sent = flood(duty, seconds_);
    const PortReport after = ports_.report().ports[0];

    const uint64_t received = after.rx.packets - before.rx.packets;
    const uint64_t right = with_verdict(verdict) - right_before;
    // Only what the far end took counts as sent.
    const uint64_t left = after.tx.packets - before.tx.packets;
    const uint64_t refused = std::min(left, after.losses.tx_dropped - before.losses.tx_dropped);
    const auto done = static_cast<double>(duty == Duty::Drop ? right : left - refused);
    if (done == 0 || right != received || received > sent.packets) {
      throw Error(fmt::format("of {} frames sent, {} arrived, {} got the right verdict and {} went back",
                              sent.packets, received, right, left - refused));
    }
    return {{done / sent.seconds / 1e6, received * 100 > sent.packets * 98},
            {done / static_cast<double>(io_.dispatch_nanoseconds.get() - nanoseconds_before) * 1e3}};
  }

  const VethLink& link_;
  const double seconds_;
  const Config config_;
  Ports ports_;
  Policy policy_{{.ports = {"wan"}}};
  Worker worker_{policy_, 0};
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  DutyIo io_;
};

[[noreturn]] void be_station(int channel, std::string_view mode, double seconds) {
  try {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    const VethLink link;
    link.on_receiver([&] { std::make_unique<VethStation>(link, mode, seconds)->serve(channel); });
  } catch (const std::exception& error) {
    TurnReport report;
    std::string_view(error.what()).copy(report.error, sizeof report.error - 1);
    ::send(channel, &report, sizeof report, MSG_NOSIGNAL);
    // Ending with an order unread would reset the channel, and lose the report.
    for (Duty duty; ::recv(channel, &duty, sizeof duty, 0) > 0;) continue;
  }
  std::_Exit(0);
}

class StationProcess {
 public:
  StationProcess(std::string_view mode, double seconds) : mode_(mode) {
    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) throw_errno("making a channel");
    channel_ = UniqueFd(ends[0]);
    const UniqueFd far_end(ends[1]);
    std::fflush(nullptr);
    pid_ = ::fork();
    if (pid_ < 0) throw_errno("starting a process");
    if (pid_ == 0) be_station(far_end.get(), mode, seconds);
  }
  ~StationProcess() {
    ::shutdown(channel_.get(), SHUT_RDWR);
    ::waitpid(pid_, nullptr, 0);
  }
  StationProcess(const StationProcess&) = delete;
  StationProcess& operator=(const StationProcess&) = delete;

  TurnReport turn(Duty duty) const {
    TurnReport report;
    ::send(channel_.get(), &duty, sizeof duty, MSG_NOSIGNAL);
    if (::recv(channel_.get(), &report, sizeof report, 0) <= 0)
      throw Error(fmt::format("{} mode: the process died", mode_));
    if (report.error[0] != '\0') throw Error(fmt::format("{} mode: {}", mode_, report.error));
    return report;
  }

  DesignVariant variant(std::string name, Duty duty,
                        TurnRate TurnReport::*reading = &TurnReport::whole) const {
    return {std::move(name), [this, duty, reading] { return turn(duty).*reading; }};
  }

 private:
  std::string_view mode_;
  UniqueFd channel_;
  pid_t pid_ = 0;
};

}  // namespace

void compare_on_veth(Comparisons& comparisons, double turn_seconds) {
  const StationProcess native("native", turn_seconds);
  const StationProcess generic("generic", turn_seconds);
  // Neither is timed while the other starts.
  native.turn(Duty::Drop);
  generic.turn(Duty::Drop);
  comparisons.compare("AF_XDP on veth, drop", native.variant("native XDP", Duty::Drop),
                      generic.variant("generic XDP", Duty::Drop));
  comparisons.compare("AF_XDP on veth, tx", native.variant("batched TX", Duty::SendBatched),
                      native.variant("immediate TX", Duty::SendEach));
  comparisons.compare("AF_XDP on veth, sending alone",
                      native.variant("batched TX", Duty::SendBatched, &TurnReport::dispatch),
                      native.variant("immediate TX", Duty::SendEach, &TurnReport::dispatch));
}

}  // namespace weir::bench
