#include "tests/modules/rig/rig.h"
#include "tests/support/compilers.h"
#include "tests/support/input_error.h"
#include "weir/modules/sampling/pcapng_queue.h"
#include "weir/modules/sampling/sampler.h"
#include "weir/replay/counters.h"
#include "weir/replay/explain.h"

namespace weir::test {
namespace {

std::string trial_stage(const std::string& mode) {
  return "- name: trial\n  mode: " + mode + R"(
  rules:
  - {name: drop, match: {dst_port: 1}, verdict: drop}
  - {name: tx, match: {dst_port: 2}, actions: [swap_mac, {push_vlan: 5}], verdict: tx}
  - {name: jump, match: {dst_port: 3}, verdict: {goto: last}}
  - {name: limit, match: {dst_port: 4}, actions: [{police: {pps: 1, burst: 2}}, pop_vlan], verdict: next}
)";
}

constexpr const char* kLaterStages =
    R"(- {name: edge, rules: [{name: odd, match: {dst_port: [1, 3]}, verdict: {forward: lan}}]}
- {name: last, rules: [{name: five, match: {dst_port: 5}, verdict: drop}]}
)";

Bytes for_port(uint16_t port) { return ethernet(ipv4(udp(1024, port)), {.vlans = {9}}); }

std::string explained(InForce& rules, const Bytes& frame) {
  return explain(rules.policy, "f", {}, {.frame = frame}, ExplainFormat::Text);
}

TEST(Monitor, CountsAsEnforcingWouldAndChangesNothing) {
  std::vector<Bytes> frames(300);
  for (size_t n = 0; n < frames.size(); ++n) frames[n] = for_port(n % 6);
  InForce without(two_ports(std::string("stages:\n") + kLaterStages));
  InForce monitoring(two_ports("stages:\n" + trial_stage("Monitor") + kLaterStages));
  InForce enforcing(two_ports("stages:\n" + trial_stage("enforce") + kLaterStages));
  for (InForce* rules : {&without, &monitoring, &enforcing}) rules->replay(frames, 0);

  for (const char* file : {"drop.pcap", "pass.pcap", "tx.pcap", "forward-lan.pcap"}) {
    EXPECT_TRUE(monitoring.replayed(file) == without.replayed(file)) << file;
    EXPECT_FALSE(enforcing.replayed(file) == without.replayed(file)) << file;
  }
  for (const char* name : {"drop", "tx", "jump", "limit"}) {
    EXPECT_EQ(monitoring.rule("trial", name).traffic.packets, 50) << name;
    EXPECT_TRUE(monitoring.rule("trial", name).policed == enforcing.rule("trial", name).policed) << name;
  }
  EXPECT_EQ(monitoring.rule("trial", "limit").policed->packets, 48);
  EXPECT_EQ(monitoring.dropped_for(DropCause::Policed), 0);
}

TEST(Monitor, TracesCountersAndExplanationsSayWhatItWouldDo) {
  InForce rules(two_ports("stages:\n" + trial_stage("monitor") + kLaterStages));
  // Explaining uses up no tokens.
  for (int n = 0; n < 3; ++n) EXPECT_THAT(explained(rules, for_port(4)), HasSubstr("only monitors"));
  EXPECT_THAT(explained(rules, for_port(3)), HasSubstr("goes on unchanged\nstage edge: rule odd"));
  EXPECT_THAT(
      rules.replay({for_port(1), for_port(4), for_port(4), for_port(4)}, 0),
      ElementsAre(HasSubstr(R"("rule":"odd","monitor":[{"stage":"trial","rule":"drop","would":"drop"}]})"),
                  HasSubstr(R"("would":"next"})"), HasSubstr(R"("would":"next"})"),
                  HasSubstr(R"("verdict":"pass","port":null,"stage":null,"rule":null,"monitor":[)"
                            R"({"stage":"trial","rule":"limit","would":"drop","cause":"policed"}]})")));
  const std::string text = counters_text(rules.policy, {});
  for (const char* part : {"stage trial (monitor)\n", "drop (would drop)\n", "46      would be policed\n"})
    EXPECT_THAT(text, HasSubstr(part));
  EXPECT_THAT(input_error([] { two_ports("stages: [{name: s, mode: monitr}]"); }),
              HasSubstr("f:2:26: unknown mode 'monitr'"));
}

TEST(Monitor, AProgramsOwnVerdictIsReportedAndNotObeyed) {
  const ScratchDirectory scratch;
  const std::string object = compile_bpf(scratch, "bounce.o", R"(#include <weir/sdk/bpf.h>
    WEIR_PROGRAM int bounce(const struct weir_packet* packet) { return WEIR_TX; })");
  InForce rules(two_ports("stages:\n- {name: trial, type: bpf, mode: monitor, rules: [{name: p, object: " +
                          object + ", verdict: drop}]}\n" + kLaterStages));
  const auto queue = std::make_shared<control::PcapngQueue>(rules.policy.ports());
  const auto tap = rules.policy.part<Sampler>().open_tap({}, queue);
  EXPECT_THAT(
      rules.replay({for_port(1)}),
      ElementsAre(HasSubstr(R"("rule":"odd","monitor":[{"stage":"trial","rule":"p","would":"tx"}])")));
  rules.policy.part<Sampler>().drain();
  EXPECT_THAT(queue->blocks(), HasSubstr("rule=odd monitor_stage=trial monitor_rule=p would=tx "));
  const std::string text = explained(rules, for_port(1));
  EXPECT_THAT(text, HasSubstr("gave the verdict tx, but the stage only monitors\nstage edge"));
  EXPECT_THAT(text, HasSubstr("  verdict: {forward: lan}\nverdict: forward to lan\n"));
}

}  // namespace
}  // namespace weir::test
