#include <fmt/core.h>
#include <sched.h>

#include "bench/ovs_daemons.h"
#include "bench/pipeline/clash_link.h"
#include "bench/pipeline/veth_peer.h"
#include "weir/base/error.h"
#include "weir/packet/address_text.h"

namespace weir::bench {
namespace {

// Every flow stays in its cache, and the revalidators, which would share the one core, stay asleep.
std::vector<std::string> best_ovs_settings(size_t flows) {
  const int core = sched_getcpu();
  constexpr size_t kExactCacheEntries = 8192;
  const bool is_many = flows > kExactCacheEntries;
  return {fmt::format("pmd-cpu-mask={:x}{}", 1 << core % 4, std::string(core / 4, '0')),
          "max-idle=3600000",
          "max-revalidator=3600000",
          "flow-limit=1000000",
          fmt::format("emc-insert-inv-prob={}", is_many ? 0 : 1),
          fmt::format("smc-enable={}", is_many)};
}

class OvsPeer final : public VethPeer {
 public:
  explicit OvsPeer(const VethTask& task) : flows_(task.flows.size()), ovs_(best_ovs_settings(flows_)) {
    for (const char* iface : {"wan", "lan"}) {
      ovs_.run({"ovs-vsctl", "--timeout=60", "add-port", "bench", iface, "--", "set", "interface", iface,
                "type=afxdp", "options:xdp-mode=native", "options:use-need-wakeup=true"});
      const std::string error = ovs_.run({"ovs-vsctl", "get", "interface", iface, "error"}).start_of_output;
      if (!error.starts_with("[]")) throw Error("Open vSwitch has no AF_XDP port: " + error);
    }
    const std::string_view actions = task.forwards ? "output:lan" : "drop";
    std::string rules = fmt::format("dl_type={},actions={}\n", VethLink::kProbeType, actions);
    for (const Flow& flow : task.flows) {
      rules += fmt::format("udp,nw_src={},nw_dst={},tp_src={},tp_dst={},actions={}\n", print_ipv4(flow.src),
                           print_ipv4(flow.dst), flow.src_port, flow.dst_port, actions);
    }
    ovs_.run({"ovs-ofctl", "--bundle", "add-flows", "bench", "-"}, rules);
    // Left alone, the limit would climb there by a thousand flows for each revalidation.
    ovs_.run({"ovs-appctl", "upcall/set-flow-limit", "1000000"});
  }

  void signal(int number) const override { ovs_.daemon().signal(number); }
  uint64_t dropped() override { return number_after(summary(), "hit:"); }
  bool is_warm() override { return number_after(summary(), "flows: ") >= flows_; }

 private:
  std::string summary() const { return ovs_.run({"ovs-appctl", "dpctl/show"}).start_of_output; }

  size_t flows_;
  OvsDaemons ovs_;
};

}  // namespace

Contender ovs_contender(bool defers_interrupts) {
  return {defers_interrupts ? "ovs_deferred" : "ovs",
          defers_interrupts ? "Open vSwitch, interrupts deferred" : "Open vSwitch",
          [=](const VethTask& task) {
            if (defers_interrupts) defer_interrupts();
            return std::make_unique<OvsPeer>(task);
          }};
}

}  // namespace weir::bench
