// weir-bench xdp: what the kernel spends on a listed packet, beside xdp-filter, and on the flow table,
// and what both cost a commit. The kernel runs the programs on frames in memory, so no interface is involved.
#include <bpf/bpf.h>
#include <fmt/core.h>

#include <random>
#include <thread>

#include "bench/commands.h"
#include "bench/features/xdp_filter.h"
#include "bench/figures.h"
#include "bench/measure.h"
#include "bench/options.h"
#include "bench/pipeline/clash_workload.h"
#include "weir/cls/sets/address_set.h"
#include "weir/config/install.h"
#include "weir/modules/sampling/sampler.h"
#include "weir/xdp/bpf_options.h"
#include "weir/xdp/flows/flow_table.h"
#include "weir/xdp/tier/tier.h"
#include "weir/xdp/xdp_program.h"

namespace weir::bench {
namespace {

constexpr double kTargetDropCost = 1;
constexpr double kTargetCommitShare = 0.9;
constexpr uint32_t kRepeatsOfOneAddress = 100'000;
constexpr unsigned kAddressesInATurn = 10'000;
constexpr uint32_t kRulesUnderChange = 100'000;

struct XdpOptions {
  std::vector<size_t> sizes;
  std::string object = XdpFilter::find_object();
  bool by_destination = false;
  unsigned rounds = 21;

  Field field() const { return by_destination ? Field::DstIp : Field::SrcIp; }
};

// A policy with the one stage `edge`, and the XDP program that it keeps up to date.
class EarlyDropRig final : private StreamConsumer {
 public:
  explicit EarlyDropRig(std::string_view text) : config_(read(text)) {
    host_.replace(config_.host);
    set_sampling(true);
    install(policy, config_);
  }

  // The daemon has it on.
  void set_sampling(bool on) { subscription_ = on ? policy.part<SampleStream>().subscribe(*this) : nullptr; }

  static Config read(std::string_view text) {
    return parse_config(fmt::format("ports: [{{name: wan, iface: wan}}]\n{}", text), "bench.yaml");
  }
  void commit(const Transaction& transaction) {
    for (const ChangeError& error : policy.commit(transaction)) throw Error(error.message);
  }
  void settle() {
    const Stopwatch watch;
    while (!tier_.is_settled()) {
      if (watch.seconds() > 60) throw Error("the rules did not reach the kernel");
      std::this_thread::sleep_for(std::min(policy.maintain(), std::chrono::milliseconds(1)));
    }
  }
  void set_host(std::string_view entries) { host_.replace(read(fmt::format("host: {}", entries)).host); }
  int fd() const { return program_.fd(); }

  Policy policy{{.ports = {"wan"}}};
  FlowMaps flow_maps{{QueueSet(1)}};

 private:
  void take(const StreamSample& /*sample*/) override {}

  SampleStream::Subscription subscription_;
  Config config_;
  HostFilter host_{{}, {"wan"}};
  PlanMaps maps_{{"wan"}, {QueueSet(1)}};
  XdpProgram program_{host_, maps_, {}, &flow_maps};
  tier::Tier tier_{policy, maps_, {.samples = &policy.part<Sampler>()}};
  flows::FlowTable flows_{policy, flow_maps, tier_};
};

std::vector<sets::AnyRange> scattered_addresses(size_t count, bool ipv6) {
  std::mt19937_64 random(count);
  std::vector<sets::AnyRange> addresses(count);
  for (sets::AnyRange& address : addresses) {
    const FieldValue value =
        ipv6 ? FieldValue{random() >> 3 | uint64_t{1} << 61} << 64 | random() : FieldValue{random() >> 32};
    address = {value, value, ipv6};
  }
  return addresses;
}

// A small UDP datagram.
Bytes frame_with_address(const sets::AnyRange& address, Field field) {
  Bytes frame = clash_frame({0xc0000201, 0xc0000202, 1024, 9}, 64);
  if (address.ipv6) {
    frame.resize(12);
    frame.append("\x86\xdd\x60\0\0\0\0\x0a\x11\x40", 10)
        .append(32, '\x20')
        .append("\4\0\0\x09\0\x0a\0\0\0\0", 10);
  }
  const Bytes bytes = address_bytes(address);
  const size_t source_at = address.ipv6 ? 22 : kTupleOffset;
  return frame.replace(source_at + (field == Field::DstIp ? bytes.size() : 0), bytes.size(), bytes);
}

// By the kernel's clock, which is read once before and once after all the repeats.
double nanoseconds_to(xdp_action action, int program, const Bytes& frame, uint32_t repeats) {
  BpfOptions<bpf_test_run_opts> run;
  run.data_in = frame.data();
  run.data_size_in = static_cast<uint32_t>(frame.size());
  run.repeat = static_cast<int>(repeats);
  if (bpf_prog_test_run_opts(program, &run) != 0) throw_errno("running an XDP program");
  if (run.retval != action) throw Error("the XDP program gave a packet the wrong verdict");
  return run.duration;
}

void measure_drops(size_t size, bool ipv6, const XdpOptions& options, Figures& figures) {
  const std::vector<sets::AnyRange> addresses = scattered_addresses(size, ipv6);
  const XdpFilter peer(options.object, addresses, options.field());
  EarlyDropRig rig(
      fmt::format("sets: {{bad: {{}}}}\nstages: [{{name: edge, rules: [{{match: {{{}: {{set: bad}}}}, "
                  "verdict: drop}}]}}]",
                  options.by_destination ? "dst_ip" : "src_ip"));
  const sets::Catalog catalog = {{"bad", std::make_shared<sets::AddressSet>(sets::Addresses::of(addresses))}};
  const Stopwatch filling;
  rig.commit({.sets = &catalog});
  rig.settle();
  figures.begin(fmt::format("{} list", ipv6 ? "IPv6" : "IPv4"), size);
  figures.add({"fill_seconds", "seconds until the kernel has the list", filling.seconds(), 3});

  std::mt19937 random(1);
  uint64_t sent_to_weir = 0;
  const auto compare = [&](const std::string& key, const std::string& label, unsigned count, uint32_t repeats,
                           std::optional<double> target) {
    std::vector<double> costs[2];
    std::vector<double> ratios;
    for (unsigned round = 0; round < options.rounds; ++round) {
      rig.policy.maintain();
      std::vector<Bytes> frames(count);
      for (Bytes& frame : frames) frame = frame_with_address(addresses[random() % size], options.field());
      for (const unsigned side : {round % 2, 1 - round % 2}) {
        double sum = 0;
        for (const Bytes& frame : frames)
          sum += nanoseconds_to(XDP_DROP, side == 0 ? rig.fd() : peer.fd(), frame, repeats);
        costs[side].push_back(sum / count);
      }
      ratios.push_back(costs[0].back() / costs[1].back());
      sent_to_weir += uint64_t{count} * repeats;
    }
    figures.add({key + "_weir_ns", "ns a packet, " + label, median(costs[0]), 1});
    figures.add({key + "_xdp_filter_ns", "ns for xdp-filter", median(costs[1]), 1});
    figures.add({key + "_ratio", "times xdp-filter's cost", median(ratios), 2, std::nullopt, target});
  };
  compare("one", "one address over and over", 1, kRepeatsOfOneAddress, kTargetDropCost);
  compare("random", "random addresses, with the clock's own cost", kAddressesInATurn, 1, kTargetDropCost);
  rig.set_sampling(false);
  compare("unsampled", "one address, without the sample stream", 1, kRepeatsOfOneAddress, std::nullopt);
  rig.set_sampling(true);
  rig.set_host("[arp, nd, {ip_proto: tcp, dst_port: 22}]");
  compare("host", "one address, behind `host` for ARP, ND and ssh", 1, kRepeatsOfOneAddress, std::nullopt);
  if (rig.policy.totals().early.packets != sent_to_weir) throw Error("weir's counters missed some drops");
}

// There is no socket, so a miss is passed too, and its figure leaves out the far greater cost of the way
// there.
void measure_flows(const XdpOptions& options, Figures& figures) {
  // Or XDP's plan would pass every packet before the flow table saw it.
  EarlyDropRig off("early_drop: false\nflow_offload: false");
  EarlyDropRig empty("early_drop: false");
  EarlyDropRig used("early_drop: false");
  const Bytes busy = clash_frame({0xc0000201, 0xc0000202, 1024, 9}, 64);
  const Bytes other = clash_frame({0xc0000201, 0xc0000202, 1025, 9}, 64);
  const auto offloaded = [&] { return used.policy.offload()->flow_report().value().traffic().packets; };
  for (const Stopwatch watch; offloaded() == 0; used.policy.maintain()) {
    if (watch.seconds() > 60) throw Error("the flow did not reach the kernel");
    nanoseconds_to(XDP_PASS, used.fd(), busy, 1000);
  }
  empty.policy.maintain();

  struct Case {
    const char* key;
    const char* label;
    EarlyDropRig* rig;
    const Bytes* frame;
    std::vector<double> costs;
  };
  Case cases[] = {{"off_ns", "ns a packet with `flow_offload: false`", &off, &other},
                  {"empty_ns", "ns a packet while the table is empty", &empty, &other},
                  {"miss_ns", "ns for a miss", &used, &other},
                  {"hit_ns", "ns for a hit", &used, &busy}};
  const uint64_t before = offloaded();
  for (unsigned round = 0; round < options.rounds; ++round) {
    for (Case& each : cases) {
      each.rig->flow_maps.take_samples();
      each.rig->flow_maps.renew(std::chrono::seconds(3));
      each.costs.push_back(nanoseconds_to(XDP_PASS, each.rig->fd(), *each.frame, kRepeatsOfOneAddress));
    }
  }
  if (offloaded() - before != uint64_t{options.rounds} * kRepeatsOfOneAddress)
    throw Error("the flow table's counters are wrong");
  figures.begin("flow table", 0);
  for (const Case& each : cases) figures.add({each.key, each.label, median(each.costs), 1});
}

// Moves rules to new addresses, as a stream of bans does, and lets the policy work in between as the daemon
// would. Returns the changes a second.
double change_drops(EarlyDropRig& rig, uint32_t& next, uint32_t batch, double seconds) {
  static const Treatment drop{Treatment::Kind::Drop};
  std::vector<Bytes> texts(size_t{2} * batch);
  std::vector<Change> changes(batch);
  const Stopwatch watch;
  double made = 0;
  do {
    for (size_t i = 0; i < batch; ++i, ++next) {
      texts[2 * i] = std::to_string(next % kRulesUnderChange);
      texts[2 * i + 1].clear();
      append_term(texts[2 * i + 1],
                  {.field = Field::SrcIp, .first = static_cast<uint32_t>(next * 0x9e3779b1U)});
      changes[i] = {Change::Kind::Put, "edge", {texts[2 * i], texts[2 * i + 1], &drop}};
    }
    rig.commit({.changes = changes});
    rig.policy.maintain();
    made += batch;
  } while (watch.seconds() < seconds);
  return made / watch.seconds();
}

void measure_commits(const XdpOptions& options, Figures& figures) {
  EarlyDropRig with("stages: [{name: edge}]");
  EarlyDropRig without("early_drop: false\nflow_offload: false\nstages: [{name: edge}]");
  EarlyDropRig* const rigs[] = {&with, &without};
  uint32_t next[2] = {};
  for (const unsigned side : {0, 1}) {
    change_drops(*rigs[side], next[side], kRulesUnderChange, 0);
    change_drops(*rigs[side], next[side], 1000, 0.5);
    rigs[side]->settle();
  }
  figures.begin("commits", kRulesUnderChange);
  for (const uint32_t batch : {1, 1000}) {
    std::vector<double> rates[2];
    std::vector<double> shares;
    // A turn is long enough for several plans, so there are fewer.
    for (unsigned round = 0; round < (options.rounds + 2) / 3; ++round) {
      for (const unsigned side : {round % 2, 1 - round % 2})
        rates[side].push_back(change_drops(*rigs[side], next[side], batch, 1));
      shares.push_back(rates[0].back() / rates[1].back());
    }
    const std::string key = fmt::format("batch_{}", batch);
    figures.add({key + "_rate", fmt::format("changes a second, {} to a commit", batch), median(rates[0])});
    figures.add({key + "_share", "of the rate without early drop and flow offload", median(shares), 2,
                 kTargetCommitShare});
  }
}

}  // namespace

int run_xdp(int argc, char** argv) {
  namespace po = boost::program_options;
  XdpOptions chosen;
  std::string only;
  bool json = false;
  po::options_description options("Usage: weir-bench xdp [OPTIONS]");
  auto add = options.add_options();
  add("size", po::value(&chosen.sizes), "addresses in the list; may be repeated (100, 10000 and 1000000)");
  add("destination", po::bool_switch(&chosen.by_destination), "list destinations instead of sources");
  add("only", po::value(&only), "drops, flows or commits");
  add("xdp-filter", po::value(&chosen.object), "xdp-filter's xdpfilt_alw_ip.o, if it is in an unusual place");
  add("rounds", po::value(&chosen.rounds)->default_value(chosen.rounds), "turns that each side gets");
  add("json", po::bool_switch(&json), "print JSON");
  if (!parse_options(argc, argv, options)) return 0;
  if (chosen.sizes.empty()) chosen.sizes = {100, 10'000, 1'000'000};
  for (const size_t size : chosen.sizes) {
    if (size == 0 || size > 2'000'000) throw InputError("weir-bench: --size takes 1 to 2000000 addresses");
  }
  if (chosen.rounds == 0 || chosen.rounds > 100) throw InputError("weir-bench: --rounds takes 1 to 100");
  if (!only.empty() && only != "drops" && only != "flows" && only != "commits")
    throw InputError("weir-bench: --only takes drops, flows or commits");
  const auto wants = [&](std::string_view part) { return only.empty() || only == part; };
  if (geteuid() != 0) throw Error("loading XDP programs needs root");
  if (wants("drops") && chosen.object.empty())
    throw Error("xdp-filter is not installed; Debian has it in xdp-tools");

  silence_bpf_libraries();
  pin_to_core(0);  // the tier's background thread too, as in the daemon
  std::FILE* const table = json ? stderr : stdout;
  Figures figures(table);
  for (const bool ipv6 : {false, true}) {
    for (const size_t size : chosen.sizes) {
      if (wants("drops")) measure_drops(size, ipv6, chosen, figures);
    }
  }
  if (wants("flows")) measure_flows(chosen, figures);
  if (wants("commits")) measure_commits(chosen, figures);
  fmt::print(table, "targets missed: {}\n", figures.missed());
  if (json) fmt::print("{}", figures.json());
  return 0;
}

}  // namespace weir::bench
