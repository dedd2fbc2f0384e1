#include <fmt/core.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <optional>
#include <thread>

#include "bench/measure.h"
#include "bench/pipeline/veth_peer.h"
#include "bench/updates/updates_process.h"
#include "weir/base/error.h"

namespace weir::bench {
namespace {

// It has no rules: it takes every frame, and forwards it untouched or frees it.
class TestpmdPeer final : public VethPeer {
 public:
  explicit TestpmdPeer(bool forwards) {
    defer_interrupts();
    // The driver needs a pool without gaps, which is what the anonymous one is. The main lcore only sleeps.
    testpmd_.emplace(
        std::vector<std::string>{"dpdk-testpmd",
                                 fmt::format("--lcores=0@{0},1@{0}", sched_getcpu()),
                                 "--no-huge",
                                 "-m",
                                 "256",
                                 "--no-pci",
                                 "--log-level=*:error",
                                 "--vdev=net_af_xdp0,iface=wan",
                                 "--vdev=net_af_xdp1,iface=lan",
                                 "--",
                                 forwards ? "--forward-mode=io" : "--forward-mode=rxonly",
                                 "--burst=64",
                                 "--mbcache=512",
                                 "--total-num-mbufs=16384",
                                 "--mp-alloc=anon",
                                 "--no-iova-contig",
                                 "--no-mlockall",
                                 "--no-flush-rx",
                                 "--auto-start",
                                 "--stats-period=3600"},
        "", std::vector<std::string>{"RUNTIME_DIRECTORY=" + home_.path(), "LIBXDP_SKIP_DISPATCHER=1"});
    sockaddr_un address{.sun_family = AF_UNIX};
    home_.path("dpdk/rte/dpdk_telemetry.v2").copy(address.sun_path, sizeof address.sun_path - 1);
    for (const Stopwatch patience;
         connect(telemetry_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0;
         std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      if (patience.seconds() > 20) throw Error("dpdk-testpmd did not start: " + testpmd_->output());
    }
    answer();
    for (const Stopwatch patience; ask("/ethdev/info,1").find(R"("dev_started":1)") == std::string::npos;
         std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      if (patience.seconds() > 20) throw Error("dpdk-testpmd did not start its ports: " + testpmd_->output());
    }
  }

  void signal(int number) const override { testpmd_->signal(number); }

  uint64_t dropped() override { return number_after(ask("/ethdev/stats,0"), R"("ipackets":)"); }

 private:
  std::string ask(std::string_view request) const {
    if (send(telemetry_.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0)
      throw Error("dpdk-testpmd has stopped: " + testpmd_->output());
    return answer();
  }

  std::string answer() const {
    std::string text(16384, '\0');
    text.resize(std::max<ssize_t>(recv(telemetry_.get(), text.data(), text.size(), 0), 0));
    return text;
  }

  TemporaryDirectory home_;
  std::optional<Child> testpmd_;
  UniqueFd telemetry_{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
};

}  // namespace

Contender testpmd_contender() {
  return {"testpmd", "dpdk-testpmd",
          [](const VethTask& task) { return std::make_unique<TestpmdPeer>(task.forwards); }};
}

}  // namespace weir::bench
