// weir-bench balance: what balancing costs beside plain TX, and how long its tables take to build.
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <thread>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/huge_pages.h"
#include "bench/looped_run.h"
#include "bench/memory_ring.h"
#include "bench/options.h"
#include "weir/config/install.h"
#include "weir/modules/balancer/balancer.h"
#include "weir/packet/address_text.h"
#include "weir/pipeline/worker.h"

namespace weir::bench {
namespace {

constexpr uint32_t kFirstVip = 0xc6120000;
constexpr uint32_t kFirstBackend = 0x0a000001;

// Each service has backends of its own, and a rule. With no backends the rules only send packets back.
std::string balancing_policy(unsigned services, unsigned backends, std::string_view settings = "") {
  std::string declared;
  std::string rules;
  for (unsigned service = 0; service < services; ++service) {
    rules += fmt::format(
        "  - {{match: {{dst_ip: {}, ip_proto: tcp, dst_port: 443}}, actions: [{}], verdict: tx}}\n",
        print_ipv4(kFirstVip + service),
        backends != 0 ? fmt::format("{{balance: s{}}}", service) : "swap_mac");
    if (backends == 0) continue;
    declared += fmt::format("s{}: {{source: 192.0.2.1, backends: [", service);
    for (unsigned n = 0; n < backends; ++n)
      declared += print_ipv4(kFirstBackend + service * backends + n) + ", ";
    declared += "]}, ";
  }
  return fmt::format("balancer: {{{}}}\nservices: {{{}}}\nstages:\n- name: s\n  rules:\n{}", settings,
                     declared, rules);
}

// All different, and scattered.
Flow nth_client_flow(uint32_t n, unsigned services) {
  const uint32_t mixed = n * 0x9e3779b1;
  return {mixed, kFirstVip + (mixed >> 8) % services, static_cast<uint16_t>(n), 443};
}

// A looped capture cannot bring new flows for ever. So in the flood the flow table is too small to hold one
// until it comes round again, and every packet is looked up in vain, hashed and entered.
void time_real_balancer(uint32_t flows, bool flood, unsigned rounds, Figures& figures) {
  std::vector<Header> headers(flows);
  for (uint32_t n = 0; n < flows; ++n) {
    const Flow flow = nth_client_flow(n, 1);
    headers[n] = {flow.src, flow.dst, flow.src_port, flow.dst_port, IPPROTO_TCP};
  }
  const HugePages pages(size_t{2} << 30);
  const TemporaryDirectory directory;
  const LoopedRun::Setup setup{write_capture(directory.path("frames.pcap"), headers, flood ? TH_SYN : TH_ACK),
                               pages.available()};
  const auto plain = LoopedRun::weir(setup, balancing_policy(1, 0));
  const auto balanced = LoopedRun::weir(
      setup, balancing_policy(1, 10, flood ? fmt::format("flows: {}", std::max(flows / 32, 8U)) : ""));
  const TurnResults results = take_turns({plain.get(), balanced.get()}, rounds);
  plain->check(true);
  balanced->check(true);
  figures.begin(flood ? "weir with a flood" : fmt::format("weir with {} flows", flows), 1);
  figures.add({"plain_mpps", "Mpps, plain TX", results.mpps[0], 1});
  figures.add({"balance_mpps", "Mpps, balanced with IPIP", results.mpps[1], 1});
  figures.add({"ratio", "of plain TX", results.shares[1], 2, flood ? 0.40 : 0.60});
}

// A worker with no port: each frame is written afresh into a buffer that is in the cache.
class BareBalancer {
 public:
  BareBalancer(unsigned services, unsigned backends) : services_(services), balances_(backends != 0) {
    install(policy_,
            parse_config("ports: [{name: in, device: net_null0}]\n" + balancing_policy(services, backends),
                         "bench.yaml"));
    burst_->size = kMaxBurst;
    burst_->find_headroom = headroom_from_buffer;
    for (unsigned i = 0; i < kMaxBurst; ++i) burst_->buffer[i] = buffers_.frame(i) - kOfflineHeadroom;
  }

  // Sends kMostFlows packets, and returns the nanoseconds for each. With no `flows`, each is a new one's SYN.
  double lap(uint32_t flows) {
    Bytes frame = clash_frame({}, kFrameSize);
    frame[23] = IPPROTO_TCP;
    store_be16(&frame[46], 0x5000 | (flows != 0 ? TH_ACK : TH_SYN));
    for (Tuple& tuple : tuples_)
      tuple = tuple_of(nth_client_flow(flows != 0 ? sent_++ % flows : ~sent_++, services_));
    const Stopwatch watch;
    for (size_t first = 0; first < kMostFlows; first += kMaxBurst) {
      for (unsigned i = 0; i < kMaxBurst; ++i) {
        uint8_t* const data = static_cast<uint8_t*>(burst_->buffer[i]) + kOfflineHeadroom;
        std::memcpy(data, frame.data(), kFrameSize);
        std::memcpy(data + kTupleOffset, &tuples_[first + i], sizeof(Tuple));
        burst_->set_frame(i, data, kFrameSize, kFrameSize);
      }
      worker_.process(*burst_);
    }
    return watch.seconds() * 1e9 / kMostFlows;
  }

  uint64_t unsent() {
    uint64_t left = sent_;
    if (!balances_) return left - policy_.totals().verdicts[static_cast<unsigned>(Verdict::Tx)].packets;
    for (const balance::ServiceReport& service : policy_.part<balance::Balancer>().report()) {
      for (const balance::BackendReport& backend : service.backends) left -= backend.sent.packets;
    }
    return left;
  }
  Policy& policy() { return policy_; }

 private:
  static constexpr uint32_t kFrameSize = 64;

  unsigned services_;
  bool balances_;
  Policy policy_{{.ports = {"in"}}};
  Worker worker_{policy_, 0};
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  ModelBuffers buffers_;
  std::vector<Tuple> tuples_ = std::vector<Tuple>(kMostFlows);
  uint32_t sent_ = 0;
};

void time_bare_balancer(unsigned services, unsigned backends, uint32_t flows, unsigned rounds,
                        Figures& figures) {
  BareBalancer plain(services, 0);
  const Stopwatch loading;
  BareBalancer balanced(services, backends);
  figures.begin(fmt::format("worker alone, {} x {} backends", services, backends), services);
  figures.add({"load_ms", "ms to load", loading.seconds() * 1e3});
  for (const bool flood : {false, true}) {
    std::vector<double> plain_times, balanced_times;
    for (unsigned lap = 0; lap < rounds * 4; ++lap) {
      plain_times.push_back(plain.lap(flood ? 0 : flows));
      balanced_times.push_back(balanced.lap(flood ? 0 : flows));
    }
    if (!flood) figures.add({"plain_ns", "ns a packet, plain TX", median(plain_times), 1});
    figures.add(
        {flood ? "flood_ns" : "flows_ns",
         flood ? "ns, balanced, every packet a new flow" : fmt::format("ns, balanced, {} flows", flows),
         median(balanced_times), 1});
  }
  if (plain.unsent() != 0 || balanced.unsent() != 0) throw Error("some packets were not sent on");
}

void time_rebuilds(unsigned backends, uint32_t flows, unsigned rounds, Figures& figures) {
  BareBalancer balanced(1, backends);
  std::atomic<bool> rebuilding = false;
  std::vector<double> lap_times[2];
  std::vector<double> rebuild_times;
  {
    const std::jthread traffic([&](const std::stop_token& stop) {
      pin_to_core(1);
      while (!stop.stop_requested()) {
        const bool during = rebuilding;
        const double time = balanced.lap(flows);
        lap_times[during ? 1 : 0].push_back(time);
      }
    });
    pin_to_core(0);
    for (unsigned round = 0, weight = 1; round < rounds; ++round) {
      std::this_thread::sleep_for(std::chrono::milliseconds(40));
      rebuilding = true;
      for (unsigned change = 0; change < 10; ++change) {
        const Stopwatch watch;
        balanced.policy().part<balance::Balancer>().set_weight("s0", {.words = {kFirstBackend}},
                                                               ++weight % 5 + 1);
        rebuild_times.push_back(watch.seconds() * 1e3);
        balanced.policy().maintain();
      }
      rebuilding = false;
    }
  }
  figures.begin(fmt::format("rebuilds with {} backends", backends), 1);
  figures.add({"rebuild_ms", "ms for a change, median", median(rebuild_times), 1});
  figures.add(
      {"rebuild_p99_ms", "ms for a change, 99th percentile", percentile(rebuild_times, 0.99), 1, {}, 20});
  figures.add(
      {"rate_kept", "of the worker's rate meanwhile",
       lap_times[1].empty() ? std::nullopt : std::optional(median(lap_times[0]) / median(lap_times[1])), 2});
  figures.add({"lost", "packets lost", static_cast<double>(balanced.unsent()), 0, {}, 0});
}

}  // namespace

int run_balance(int argc, char** argv) {
  namespace po = boost::program_options;
  unsigned rounds = 11;
  uint32_t flows = 100'000;
  unsigned many = 1000;
  bool json = false;
  po::options_description options("Usage: weir-bench balance [OPTIONS]");
  auto add = options.add_options();
  add("flows", po::value(&flows)->default_value(flows), "established flows");
  add("many", po::value(&many)->default_value(many), "services in one case, and backends in another");
  add("rounds", po::value(&rounds)->default_value(rounds), "turns for each case");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (rounds == 0 || rounds > 1000) throw InputError("weir-bench: --rounds takes 1 to 1000");
  if (flows == 0 || flows > 100'000) throw InputError("weir-bench: --flows takes 1 to 100000");
  if (many == 0 || many > balance::kMaxServices) throw InputError("weir-bench: --many takes 1 to 4096");

  Figures figures(json ? stderr : stdout);
  for (const bool flood : {false, true}) time_real_balancer(flows, flood, rounds, figures);
  for (const auto& [services, backends] : {std::pair(1U, 10U), {1, many}, {many, 10}})
    time_bare_balancer(services, backends, flows, rounds, figures);
  time_rebuilds(many, flows, rounds, figures);
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
