#include "bench/pipeline/clash_live.h"

#include <fmt/core.h>

#include <thread>

#include "bench/measure.h"
#include "bench/pipeline/clash_link.h"
#include "bench/pipeline/veth_peer.h"
#include "bench/updates/updates_process.h"
#include "weir/base/error.h"

namespace weir::bench {
namespace {

// Not every kernel has tc's `drop`, so filters redirect to a device that discards and counts.
constexpr std::string_view kTcStart = "qdisc add dev sink root blackhole\nqdisc add dev wan ingress\n";
constexpr std::string_view kTcFilter = "filter add dev wan ingress protocol ip";
constexpr std::string_view kTcDrop = "action mirred egress redirect dev sink";

std::string tc_u32_line(const Flow& flow, std::string_view place) {
  return fmt::format(
      "{} {} match ip protocol 17 0xff match u32 {} 0xffffffff at 12 match u32 {} 0xffffffff at 16 "
      "match ip sport {} 0xffff match ip dport {} 0xffff {}\n",
      kTcFilter, place, flow.src, flow.dst, flow.src_port, flow.dst_port, kTcDrop);
}

std::string tc_u32_list(const std::vector<Flow>& flows) {
  std::string script;
  for (const Flow& flow : flows) script += tc_u32_line(flow, "prio 1 u32");
  return script;
}

// By the high byte of the source port, and then by the low.
std::string tc_u32_hashed(const std::vector<Flow>& flows) {
  std::string script = fmt::format(
      "{0} prio 1 handle 200: u32 divisor 256\n"
      "{0} prio 1 u32 match u32 0 0 hashkey mask 0xff000000 at 20 link 200:\n",
      kTcFilter);
  std::array<bool, 256> made{};
  for (const Flow& flow : flows) {
    const unsigned high = flow.src_port >> 8;
    if (!std::exchange(made[high], true)) {
      script += fmt::format(
          "{0} prio 1 handle {1:x}: u32 divisor 256\n"
          "{0} prio 1 u32 ht 200:{2:x}: match u32 0 0 hashkey mask 0x00ff0000 at 20 link {1:x}:\n",
          kTcFilter, high + 1, high);
    }
    script += tc_u32_line(flow, fmt::format("prio 1 u32 ht {:x}:{:x}:", high + 1, flow.src_port & 0xff));
  }
  return script;
}

// Last rule first, since the kernel tries the newest first.
std::string tc_bpf_list(const std::vector<Flow>& flows) {
  std::string script;
  for (auto flow = flows.rbegin(); flow != flows.rend(); ++flow) {
    script += fmt::format(
        "{} prio 1 bpf bytecode '10,48 0 0 23,21 0 7 17,32 0 0 26,21 0 5 {},32 0 0 30,21 0 3 {},"
        "32 0 0 34,21 0 1 {},6 0 0 4294967295,6 0 0 0' {}\n",
        kTcFilter, flow->src, flow->dst, uint32_t{flow->src_port} << 16 | flow->dst_port, kTcDrop);
  }
  return script;
}

class LiveTrial {
 public:
  LiveTrial(LiveResult& result, double seconds)
      : result_(result), seconds_(seconds), rules_(VethLink::flows(result.rules)) {}

  void run_tc(std::string (*script)(const std::vector<Flow>&)) {
    link_.on_receiver([&] {
      Child({"ip", "-batch", "-"},
            "link add sink type veth peer name unused\nlink set unused up\nlink set sink up\n")
          .wait();
      Child({"tc", "-batch", "-"}, std::string(kTcStart) + script(rules_)).wait();
      measure([] {
        Child tc({"tc", "-s", "qdisc", "show", "dev", "sink"});
        tc.wait();
        return number_after(tc.output(), "dropped ");
      });
    });
  }

  void run_weir(std::string_view type) {
    link_.on_receiver([&] {
      const auto weir = start_weir(clash_rule_file(type, rules_, "{name: wan, iface: wan}"));
      measure([&] { return weir->dropped(); });
    });
  }

 private:
  void measure(const std::function<uint64_t()>& dropped) {
    const std::vector<Flow> flows(rules_.end() - static_cast<ptrdiff_t>(result_.flows), rules_.end());
    // A new link sends only once the kernel has noticed its carrier.
    for (const Stopwatch patience; dropped() == 0; link_.send(flows, 0.05)) {
      if (patience.seconds() > 5) throw Error("no rule drops the frames");
    }
    const uint64_t before = dropped();
    const VethLink::Sent sent = link_.send(flows, seconds_);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    result_.offered_mpps = static_cast<double>(sent.packets) / sent.seconds / 1e6;
    result_.mpps = static_cast<double>(dropped() - before) / sent.seconds / 1e6;
  }

  LiveResult& result_;
  double seconds_;
  std::vector<Flow> rules_;
  VethLink link_;
};

struct LiveCase {
  std::string_view filter;
  size_t rules;
  std::string (*script)(const std::vector<Flow>&);  // null for weir
};

// The kernel goes on freeing a large set of filters for a while, so that comes last.
constexpr LiveCase kLiveCases[] = {
    {"weir u32", 1},
    {"weir u32", 1000},
    {"weir flower", 1000},
    {"weir bpf", 1000},
    {"weir u32", kMostFlows},
    {"tc u32, list", 1, tc_u32_list},
    {"tc u32, list", 1000, tc_u32_list},
    {"tc bpf", 1, tc_bpf_list},
    {"tc bpf", 1000, tc_bpf_list},
    {"tc u32, hashed", 1000, tc_u32_hashed},
    {"tc u32, hashed", kMostFlows, tc_u32_hashed},
};

}  // namespace

std::vector<LiveResult> time_on_veth(double seconds) {
  std::vector<LiveResult> results;
  double one_rule_rate = 0;
  for (const LiveCase& each : kLiveCases) {
    LiveResult& result = results.emplace_back(
        LiveResult{std::string(each.filter), each.rules, each.rules == kMostFlows ? kMostFlows : 1});
    try {
      LiveTrial trial(result, seconds);
      each.script != nullptr ? trial.run_tc(each.script)
                             : trial.run_weir(each.filter.substr(each.filter.find(' ') + 1));
    } catch (const Error& error) {
      result.failure = error.what();
      continue;
    }
    // tc runs on the generator's core and slows it down. weir has its own, and would lose packets instead.
    if (each.rules == 1) one_rule_rate = result.mpps;
    result.generator_is_limit = each.script != nullptr ? result.mpps > 0.75 * one_rule_rate
                                                       : result.mpps > 0.98 * result.offered_mpps;
  }
  return results;
}

}  // namespace weir::bench
