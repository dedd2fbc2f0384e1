// weir-bench conntrack: the memory of a million TCP connections, and the pipeline's rates with them beside
// its rate with stateless rules. One worker gets frames that are written as they arrive, in no order.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "bench/commands.h"
#include "bench/figures.h"
#include "bench/measure.h"
#include "bench/options.h"
#include "weir/config/install.h"
#include "weir/modules/conntrack/connections.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/pipeline/worker.h"

namespace weir::bench {
namespace {

using conntrack::Segment;

constexpr double kMostMegabytesForAMillion = 200;
constexpr size_t kFewConnections = 1024;

struct GatewayCase {
  std::string_view name;
  bool ipv6;
  std::string_view public_address;  // empty without NAT
};

// Connection n is from a client and to a server of its own, and the first ones take every outside port, so
// NAT keeps its port.
class GatewayRig {
 public:
  GatewayRig(const GatewayCase& chosen, bool stateful, size_t size)
      : ipv6_(chosen.ipv6),
        translates_(stateful && !chosen.public_address.empty()),
        config_(parse_config(rule_file(chosen, stateful, size), "bench")),
        policy_({.ports = config_.port_names()}) {
    install(policy_, config_);
  }

  // Returns how many were forwarded.
  size_t send(std::span<const uint32_t> connections, bool reply, uint32_t flags) {
    size_t forwarded = 0;
    burst_->in_port = reply ? 0 : 1;
    for (; !connections.empty(); connections = connections.subspan(burst_->size)) {
      burst_->size = static_cast<unsigned>(std::min<size_t>(connections.size(), kMaxBurst));
      for (unsigned i = 0; i < burst_->size; ++i) write_frame(i, connections[i], reply, flags);
      worker_.process(*burst_);
      forwarded += std::popcount(burst_->with_verdict(Verdict::Forward));
    }
    return forwarded;
  }

  double mpps(std::span<const uint32_t> connections, bool reply, uint32_t flags) {
    const Stopwatch watch;
    if (send(connections, reply, flags) != connections.size()) throw Error("packets were dropped");
    return static_cast<double>(connections.size()) / watch.seconds() / 1e6;
  }

  conntrack::Figures figures() const { return policy_.part<conntrack::Tracking>().connections()->figures(); }

 private:
  static std::string rule_file(const GatewayCase& chosen, bool stateful, size_t size) {
    const bool translates = stateful && !chosen.public_address.empty();
    return fmt::format(
        "ports: [{{name: wan, iface: a}}, {{name: lan, iface: b}}]\nconntrack: {{size: {}}}\ndefault: drop\n"
        "stages: [{{name: s, rules: [{{match: {{in_port: wan, {}}}, verdict: {{forward: lan}}}},\n"
        "  {{match: {{in_port: lan}}, {}verdict: {{forward: wan}}}}]}}]",
        size, stateful ? "ct_state: established" : "src_port: 443",
        translates ? fmt::format("actions: [{{snat: '{}'}}], ", chosen.public_address) : "");
  }

  // The last 32 bits of each address tell them apart, and the public one is 1.
  void write_frame(unsigned i, uint32_t n, bool reply, uint32_t flags) {
    uint8_t* const ip = frames_[i] + 14;
    uint8_t* const tcp = ip + (ipv6_ ? 40 : 20);
    store_be16(ip - 2, ipv6_ ? 0x86dd : 0x0800);
    store_be32(ip, ipv6_ ? 0x60000000 : 0x45000028);
    ipv6_ ? store_be32(ip + 4, 0x00140640) : store_be16(ip + 8, 0x4006);
    uint8_t* const source = ip + (ipv6_ ? 20 : 12);
    uint8_t* const destination = tcp - 4;
    store_be32(reply ? destination : source, reply && translates_ ? 1 : 0x0a000000 + n);
    store_be32(reply ? source : destination, 0x40000000 + n);
    store_be16(tcp + (reply ? 2 : 0), 1024 + n % 64512);
    store_be16(tcp + (reply ? 0 : 2), 443);
    store_be32(tcp + 8, 1);
    store_be16(tcp + 12, 0x5000 | flags);
    const auto size = static_cast<uint32_t>(tcp + 20 - frames_[i]);
    burst_->set_frame(i, frames_[i], size, size);
  }

  const bool ipv6_;
  const bool translates_;
  const Config config_;
  Policy policy_;
  Worker worker_{policy_, 0};
  const std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  alignas(64) uint8_t frames_[kMaxBurst][128] = {};
};

void open_connections(GatewayRig& gateway, std::span<const uint32_t> connections) {
  for (size_t first = 0; first < connections.size(); first += kMaxBurst) {
    const auto some = connections.subspan(first, std::min<size_t>(kMaxBurst, connections.size() - first));
    gateway.send(some, false, Segment::kSyn);
    gateway.send(some, true, Segment::kSyn | Segment::kAck);
    gateway.send(some, false, Segment::kAck);
  }
  const conntrack::Figures now = gateway.figures();
  if (now.connections != connections.size() || now.unconfirmed != 0)
    throw Error(fmt::format("only {} connections were established", now.connections - now.unconfirmed));
}

void measure_gateway(const GatewayCase& chosen, size_t count, unsigned rounds, Figures& figures) {
  std::vector<uint32_t> all(count), few(count), flood(count);
  std::iota(all.begin(), all.end(), 0);
  std::iota(flood.begin(), flood.end(), static_cast<uint32_t>(count));
  const size_t size = std::max<size_t>(conntrack::Settings().size, count + count / 32);
  GatewayRig stateless(chosen, false, size);

  const size_t resident = resident_bytes();
  GatewayRig gateway(chosen, true, size);
  const Stopwatch opening;
  open_connections(gateway, all);
  const double opened = static_cast<double>(count) / opening.seconds();
  const double megabytes = static_cast<double>(resident_bytes() - resident) / 1e6;

  std::shuffle(all.begin(), all.end(), std::mt19937(1));
  for (size_t n = 0; n < count; ++n) few[n] = all[n % kFewConnections];
  const auto both_ways = [](GatewayRig& rig, std::span<const uint32_t> connections) {
    return 2 /
           (1 / rig.mpps(connections, false, Segment::kAck) + 1 / rig.mpps(connections, true, Segment::kAck));
  };
  std::vector<double> plain, cached, scattered;
  for (unsigned round = 0; round < rounds; ++round) {
    plain.push_back(both_ways(stateless, all));
    cached.push_back(both_ways(gateway, few));
    scattered.push_back(both_ways(gateway, all));
  }
  const double flooded = gateway.mpps(flood, false, Segment::kSyn);
  const size_t lost = count - gateway.send(all, true, Segment::kAck);

  figures.begin(std::string(chosen.name), 2);
  figures.add({"connections", "connections", static_cast<double>(count)});
  figures.add({"megabytes",
               "MB of memory",
               megabytes,
               1,
               {},
               count <= 1'000'000 ? std::optional(kMostMegabytesForAMillion) : std::nullopt});
  figures.add({"handshakes_per_second", "handshakes a second", opened});
  figures.add({"stateless_mpps", "Mpps with stateless rules", median(plain), 1});
  figures.add({"few_mpps", fmt::format("Mpps over {} connections", kFewConnections), median(cached), 1});
  figures.add({"all_mpps", "Mpps over all of them", median(scattered), 1});
  figures.add({"flood_mpps", "Mpps of a SYN flood", flooded, 1});
  figures.add({"lost_to_flood", "established connections lost to it", static_cast<double>(lost), 0, {}, 0});
}

}  // namespace

int run_conntrack(int argc, char** argv) {
  namespace po = boost::program_options;
  size_t count = 1'000'000;
  unsigned rounds = 5;
  bool json = false;
  po::options_description options("Usage: weir-bench conntrack [OPTIONS]");
  auto add = options.add_options();
  add("connections", po::value(&count)->default_value(count), "how many to establish");
  add("rounds", po::value(&rounds)->default_value(rounds), "of which the median counts");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (count < kFewConnections || count > 16'000'000 || rounds == 0 || rounds > 100)
    throw InputError("weir-bench: --connections takes 1024 to 16000000, and --rounds 1 to 100");

  pin_to_core(0);
  Figures figures(json ? stderr : stdout);
  for (const GatewayCase& each :
       {GatewayCase{"ipv4", false, ""}, {"ipv4-nat", false, "0.0.0.1"}, {"ipv6-nat", true, "::1"}})
    measure_gateway(each, count, rounds, figures);
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
