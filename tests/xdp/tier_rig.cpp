#include "tests/xdp/tier_rig.h"

#include <bpf/bpf.h>

#include <thread>

#include "weir/config/config.h"
#include "weir/modules/conntrack/connections.h"
#include "weir/modules/conntrack/tracking.h"
#include "weir/modules/sampling/sampler.h"
#include "weir/modules/sets/lists/address_list.h"
#include "weir/replay/counters.h"
#include "weir/xdp/bpf_options.h"

namespace weir::test {
namespace {

Config config_of(const std::string& text) {
  return parse_config("version: 1\nports: [{name: wan, iface: wan}, {name: lan, iface: lan}]\n" + text,
                      "t.yaml");
}

tier::TierOptions with_samples(tier::TierOptions options, Policy& policy) {
  options.samples = &policy.part<Sampler>();
  return options;
}

// The workers' cache sees only what reaches them, and only one of the policies is maintained.
std::string comparable_counters(const Policy& policy) {
  if (policy.part<conntrack::Tracking>().connections() != nullptr)
    policy.part<conntrack::Tracking>().connections()->expire_all();
  std::string json = counters_json(policy);
  for (const char* of_workers : {R"("flow_cache":)", R"("fragments":)"}) {
    const size_t start = json.find(of_workers);
    json.erase(start, json.find('}', start) - start);
  }
  return json;
}

}  // namespace

class TierRig::Sink final : public SampleSink {
 public:
  void take(const weir::Sample& sample) override {
    taken.push_back(std::string(sample.decider.stage) + "/" + std::string(sample.decider.name) + " " +
                    std::to_string(sample.frame.size()) + (sample.in_kernel ? " xdp" : ""));
  }
  std::vector<std::string> taken;
};

TierRig::TierRig(const TierRigOptions& options)
    : flow_maps(options.queues),
      maps_(kModelPorts, options.queues),
      tier_(policy, maps_, with_samples(options.tier, policy)) {
  for (PortIndex port = 0; port < 2; ++port) {
    programs_.emplace_back(host, maps_, weir_settings{.port = port}, &flow_maps);
    flow_maps.set_port(port, true, {1, 1500, UINT32_MAX});
  }
  if (options.flows) flows_.emplace(policy, flow_maps, tier_, *options.flows);
}

void TierRig::commit(const Transaction& transaction) {
  for (Policy* each : {&alone, &policy}) {
    for (const ChangeError& error : each->commit(transaction)) ADD_FAILURE() << error.message;
  }
}

void TierRig::load(const std::string& text) {
  const Config config = config_of(text);
  std::vector<Change> changes;
  for (size_t stage = 0; stage < config.rules.size(); ++stage) {
    for (const RuleSpec& rule : config.rules[stage])
      changes.push_back({Change::Kind::Put, config.layout.stages[stage].name, rule});
  }
  host.replace(config.host);
  commit({.layout = &config.layout, .changes = changes, .sets = &config.sets});
  settle();
}

void TierRig::put(const std::string& stage, const std::string& rule) {
  const std::string type(policy.layout().stages[policy.find_stage(stage).value()].type->name());
  const Config config = config_of("stages: [{name: s, type: " + type + ", rules: [" + rule + "]}]");
  Change change{Change::Kind::Put, stage, config.rules[0][0]};
  change.rule.sequence = 0;
  commit({.changes = {&change, 1}});
}

void TierRig::remove(const std::string& stage, const std::string& name) {
  const Change change{Change::Kind::Delete, stage, {.name = name}};
  commit({.changes = {&change, 1}});
}

void TierRig::put_set(const std::string& name, const std::vector<sets::AnyRange>& ranges) {
  sets::Catalog catalog = policy.sets();
  catalog[name] = std::make_shared<sets::AddressSet>(sets::Addresses::of(ranges));
  commit({.sets = &catalog});
}

void TierRig::settle() {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!tier_.is_settled()) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "the tier does not settle";
    std::this_thread::sleep_for(std::min(policy.maintain(), 1ms));
  }
}

FlowReport TierRig::learn() {
  policy.maintain();
  return flows_.value().flow_report().value();
}

xdp_action TierRig::run_program(Bytes& frame, PortIndex port) const {
  Bytes after(frame.size() + kOfflineHeadroom, 0);
  BpfOptions<bpf_test_run_opts> run;
  run.data_in = frame.data();
  run.data_size_in = static_cast<uint32_t>(frame.size());
  run.data_out = after.data();
  run.data_size_out = static_cast<uint32_t>(after.size());
  EXPECT_EQ(bpf_prog_test_run_opts(programs_[port].fd(), &run), 0);
  frame = after.substr(0, run.data_size_out);
  return static_cast<xdp_action>(run.retval);
}

void TierRig::flood(const Bytes& frame, unsigned times) const {
  BpfOptions<bpf_test_run_opts> run;
  run.data_in = frame.data();
  run.data_size_in = static_cast<uint32_t>(frame.size());
  run.repeat = static_cast<int>(times);
  EXPECT_EQ(bpf_prog_test_run_opts(programs_[0].fd(), &run), 0);
}

bool TierRig::drops_early(const Bytes& frame, PortIndex port) const {
  Bytes copy = frame;
  return run_program(copy, port) == XDP_DROP;
}

bool TierRig::passes_early(const Bytes& frame, PortIndex port) {
  const Traffic before = policy.totals().passed_early;
  send(frame, port);
  return policy.totals().passed_early != before;
}

bool TierRig::is_held_open(const Bytes& frame, PortIndex port, OnExit choice) {
  Bytes copy = frame;
  programs_[port].set_on_exit({0}, choice);
  const xdp_action action = run_program(copy, port);
  programs_[port].set_on_exit({0}, OnExit::Open);
  return action == XDP_PASS;
}

std::string TierRig::verdict_alone(const Bytes& frame, PortIndex port) {
  return judge(lone_worker_, frame, port);
}

std::string TierRig::judge(Worker& worker, const Bytes& frame, PortIndex port) {
  Bytes copy = Bytes(kOfflineHeadroom, 0) + frame;
  burst_->nanoseconds = &nanoseconds_;
  burst_->buffer[0] = copy.data();
  burst_->find_headroom = headroom_from_buffer;
  burst_->size = 1;
  burst_->in_port = port;
  burst_->set_frame(0, reinterpret_cast<uint8_t*>(copy.data()) + kOfflineHeadroom, frame.size(),
                    frame.size());
  worker.process(*burst_);
  judged_.assign(reinterpret_cast<const char*>(burst_->data[0]), burst_->length[0]);
  return std::string(kVerdictNames[static_cast<unsigned>(burst_->verdict[0])]);
}

std::string TierRig::send(const Bytes& frame, PortIndex port) {
  const auto by_flows = [&] { return flows_ ? flows_->flow_report().value().traffic() : Traffic(); };
  nanoseconds_ += 1'000'000;
  const Traffic to_host = programs_[port].host_traffic();
  const Traffic to_workers = programs_[port].unfiltered_traffic();
  const Traffic offloaded = by_flows();
  Bytes after = frame;
  const xdp_action action = run_program(after, port);
  if (programs_[port].host_traffic() != to_host) return "host";
  if (by_flows() != offloaded) {
    const std::string verdict = verdict_alone(frame, port);
    const xdp_action sending = burst_->out_port[0] == port ? XDP_TX : XDP_REDIRECT;
    EXPECT_EQ(action, verdict == "drop" ? XDP_DROP : verdict == "pass" ? XDP_PASS : sending);
    EXPECT_EQ(after, action == XDP_DROP ? frame : judged_);
    return "flow " + verdict;
  }
  const bool early = action == XDP_DROP;
  EXPECT_TRUE(early || (action == XDP_PASS && after == frame));  // there is no socket to go to
  const std::string verdict = early ? "drop"
                              : programs_[port].unfiltered_traffic() == to_workers
                                  ? "pass"
                                  : judge(worker_, frame, port);
  EXPECT_EQ(verdict, verdict_alone(frame, port)) << (early ? "XDP dropped it" : "");
  return early ? "early" : verdict;
}

void TierRig::expect_equal_counters() const {
  EXPECT_EQ(comparable_counters(policy), comparable_counters(alone));
}

void TierRig::open_tap(const TapSpec& spec) {
  sink_ = std::make_shared<Sink>();
  tap_ = policy.part<Sampler>().open_tap(spec, sink_);
  policy.maintain();
}

std::vector<std::string> TierRig::take_samples() {
  policy.maintain();
  return std::exchange(sink_->taken, {});
}

std::string TierRig::where(const std::string& stage, const std::string& rule) const {
  const size_t index = policy.find_stage(stage).value();
  const Placement placement = tier_.placement(index, policy.find_rule(index, rule).value().id);
  return placement.in_kernel ? "XDP" : placement.why_not;
}

Treatment treatment_of(const std::string& keys) {
  return *config_of("stages: [{name: first, rules: [{" + keys + "}]}, {name: target}]").rules[0][0].treatment;
}

Bytes datagram_from(const std::string& source, uint16_t src_port, uint16_t dst_port) {
  const Layer datagram = udp(src_port, dst_port);
  return ethernet(source.find(':') == std::string::npos ? ipv4(datagram, {.src = source})
                                                        : ipv6(datagram, {.src = source}));
}

}  // namespace weir::test
