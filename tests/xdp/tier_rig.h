// Two policies that get the same changes and the same frames: one alone, and one behind the XDP tier.
#pragma once

#include <gmock/gmock.h>
#include <linux/bpf.h>

#include <deque>

#include "tests/support/flower_model.h"
#include "tests/support/frames.h"
#include "weir/cls/sets/address_set.h"
#include "weir/modules/sampling/tap.h"
#include "weir/pipeline/worker.h"
#include "weir/xdp/flows/flow_table.h"
#include "weir/xdp/tier/tier.h"
#include "weir/xdp/xdp_program.h"

namespace weir::test {

struct TierRigOptions {
  tier::TierOptions tier{.rest = 0, .pause_after_waiting = 0};
  // The kernel's test runs arrive on queue 0.
  std::vector<QueueSet> queues = {QueueSet(0b11), QueueSet(0b11)};
  std::optional<flows::FlowOptions> flows;  // if unset, there is no flow table
};

// One packet makes a flow busy, each maintain is a round, and no entry ages.
inline constexpr flows::FlowOptions kEagerFlows = {.one_in = 1,
                                                   .samples = 1,
                                                   .samples_per_round = SIZE_MAX,
                                                   .round = {},
                                                   .check = {},
                                                   .term = std::chrono::hours(1),
                                                   .lease = std::chrono::seconds(3)};

class TierRig {
 public:
  explicit TierRig(const TierRigOptions& options = {});

  // A rule file without `version` and `ports`. It waits for the tier.
  void load(const std::string& text);
  void commit(const Transaction& transaction);
  // These do not wait. A rule is in YAML, and has a name.
  void put(const std::string& stage, const std::string& rule);
  void remove(const std::string& stage, const std::string& name);
  void put_set(const std::string& name, const std::vector<sets::AnyRange>& ranges);

  void settle();
  // Has the flow table admit the flows that were sent since the last call.
  FlowReport learn();

  // "early" if XDP dropped the frame, "host" if it passed it, such as "flow pass" if the flow table
  // took it, and otherwise the worker's verdict. It expects the other policy to agree, also on the frame.
  std::string send(const Bytes& frame, PortIndex port = 0);
  // Whether the host would get the frame if the daemon were killed now. It spoils the counters.
  bool is_held_open(const Bytes& frame, PortIndex port = 0, OnExit choice = OnExit::Hold);
  std::string verdict_alone(const Bytes& frame, PortIndex port = 0);
  bool passes_early(const Bytes& frame, PortIndex port = 0);  // sends it
  bool drops_early(const Bytes& frame, PortIndex port = 0) const;
  void flood(const Bytes& frame, unsigned times) const;  // through the program alone
  void expect_equal_counters() const;

  // A tap on the policy that has the tier. Each sample becomes "STAGE/RULE SIZE", with " xdp" if it was taken
  // there.
  void open_tap(const TapSpec& spec);
  std::vector<std::string> take_samples();

  // "XDP", or why not.
  std::string where(const std::string& stage, const std::string& rule) const;

  Policy alone{{kModelPorts}};
  Policy policy{{kModelPorts}};
  HostFilter host{{}, kModelPorts};
  FlowMaps flow_maps;

  void pass_time(std::chrono::nanoseconds time) { nanoseconds_ += time.count(); }
  void end_flow_table() { flows_.reset(); }

 private:
  class Sink;

  std::string judge(Worker& worker, const Bytes& frame, PortIndex port);
  xdp_action run_program(Bytes& frame, PortIndex port) const;

  PlanMaps maps_;
  std::deque<XdpProgram> programs_;
  tier::Tier tier_;
  std::optional<flows::FlowTable> flows_;
  Worker lone_worker_{alone, 0};
  Worker worker_{policy, 0};
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  Bytes judged_;              // the last frame, as a worker left it
  uint64_t nanoseconds_ = 0;  // so that both policies' meters agree
  std::shared_ptr<Sink> sink_;
  std::unique_ptr<TapHandle> tap_;
};

class TierTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "loading an XDP program needs root";
    silence_bpf_libraries();
  }
};

// From `verdict` and `actions` in YAML flow style. It may go to the stage `target`.
Treatment treatment_of(const std::string& keys);

// A UDP datagram of either family.
Bytes datagram_from(const std::string& source, uint16_t src_port = 1024, uint16_t dst_port = 9);

}  // namespace weir::test
