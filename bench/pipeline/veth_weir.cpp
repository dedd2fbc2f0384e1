#include <fmt/core.h>
#include <sched.h>

#include <fstream>
#include <optional>
#include <thread>

#include "bench/measure.h"
#include "bench/pipeline/clash_link.h"
#include "bench/pipeline/veth_peer.h"
#include "bench/updates/updates_process.h"
#include "weir/client/client.h"
#include "weir/packet/address_text.h"

namespace weir::bench {
namespace {

class WeirPeer final : public VethPeer {
 public:
  explicit WeirPeer(const std::string& rule_file) {
    std::ofstream(home_.path("rules.yaml")) << rule_file;
    weir_.emplace(std::vector<std::string>{"weir", fmt::format("--lcores=0@{}", sched_getcpu()), "--no-huge",
                                           "--no-pci", "--", "--config", home_.path("rules.yaml"),
                                           "--control", home_.path("control")},
                  "", std::vector{"RUNTIME_DIRECTORY=" + home_.path()});
    for (const Stopwatch patience;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      try {
        ask("status");
        return;
      } catch (const Error&) {
        if (patience.seconds() > 60) throw Error("weir did not start: " + weir_->output());
      }
    }
  }

  void signal(int number) const override { weir_->signal(number); }
  uint64_t dropped() override { return number_after(ask("stats"), R"("drop":{"packets":)"); }

 private:
  std::string ask(std::string_view command) const {
    return client::Client(home_.path("control"), std::chrono::seconds(20))
        .command(command, {{"format", "json"}})
        .output;
  }

  TemporaryDirectory home_;
  std::optional<Child> weir_;
};

// With no help from XDP, so that every packet goes through the socket, as it does for the others.
std::string veth_rule_file(const VethTask& task) {
  const std::string_view verdict = task.forwards ? "{forward: lan}" : "drop";
  std::string text = fmt::format(
      "ports: [{{name: wan, iface: wan}}, {{name: lan, iface: lan}}]\nearly_drop: false\nflow_offload: "
      "false\n"
      "on_exit: open\ndefault: drop\nstages:\n- name: flows\n  rules:\n  - {{match: {{eth_type: {}}}, "
      "verdict: {}}}\n",
      VethLink::kProbeType, verdict);
  for (const Flow& flow : task.flows) {
    text += fmt::format(
        "  - {{match: {{ip_proto: udp, src_ip: {}, dst_ip: {}, src_port: {}, dst_port: {}}}, verdict: {}}}\n",
        print_ipv4(flow.src), print_ipv4(flow.dst), flow.src_port, flow.dst_port, verdict);
  }
  return text;
}

}  // namespace

std::unique_ptr<VethPeer> start_weir(const std::string& rule_file) {
  return std::make_unique<WeirPeer>(rule_file);
}

Contender weir_contender() {
  return {"weir", "weir", [](const VethTask& task) { return start_weir(veth_rule_file(task)); }};
}

}  // namespace weir::bench
