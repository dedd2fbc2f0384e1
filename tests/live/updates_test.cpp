// Changing the rules under traffic.
#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <future>
#include <set>

#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

using Updates = Lab;

// Either policy forwards everything, and the second swaps the addresses. Any mixture of the two drops.
client::Batch policy_batch(bool second) {
  const client::Rule forward{.name = "end", .verdict = client::Verdict::Forward, .target = "lan"};
  const client::Rule drop{.name = "end", .verdict = client::Verdict::Drop};
  client::Batch batch;
  batch.put("fork", client::Rule{.name = "way",
                                 .verdict = client::Verdict::Goto,
                                 .target = second ? "b" : "a",
                                 .actions = second ? "[swap_mac]" : ""});
  batch.put("a", second ? drop : forward);
  batch.put("b", second ? forward : drop);
  return batch;
}

TEST_F(Updates, AStreamAcrossAThousandSwapsSeesNoMixtureAndLosesNothing) {
  start(kBothPorts +
        "stages: [{name: fork, type: flower}, {name: a, type: flower}, {name: b, type: flower}]\n"
        "default: drop\n");
  const client::Batch policies[] = {policy_batch(false), policy_batch(true)};
  ASSERT_TRUE(daemon->client().commit(policies[0]).ok());
  const Wire in(left->space, "eth0");
  const Wire out(right->space, "eth0");

  // Packets are on their way during every swap.
  constexpr unsigned kSwaps = 1000;
  constexpr unsigned kPerSwap = 20;
  constexpr unsigned kWindow = 200;
  std::set<Bytes> on_the_way;
  unsigned by_policy[2] = {};
  const auto take_one = [&] {
    const Bytes frame = out.receive().value_or(Bytes(12, '\0'));
    ++by_policy[frame.starts_with(big_endian(left->mac, 6)) ? 1 : 0];
    return on_the_way.erase(frame.substr(12)) == 1;
  };
  std::atomic<unsigned> swaps = 0;
  std::atomic<unsigned> sent = 0;
  auto swapping = std::async(std::launch::async, [&] {
    for (; swaps < kSwaps; ++swaps) {
      if (!eventually([&] { return sent >= swaps * kPerSwap; })) return false;
      if (!daemon->client().commit(policies[(swaps + 1) % 2]).ok()) return false;
    }
    return true;
  });
  while (swapping.wait_for(std::chrono::seconds(0)) != std::future_status::ready && sent < 2'000'000) {
    const Bytes frame = datagram(*right, sent % 50'000, std::to_string(sent));
    on_the_way.insert(frame.substr(12));
    in.send(frame);
    ++sent;
    ASSERT_TRUE(on_the_way.size() < kWindow || take_one());
  }
  EXPECT_TRUE(swapping.get());
  while (!on_the_way.empty()) ASSERT_TRUE(take_one());

  const Json stats = stats_after(sent);
  EXPECT_EQ(stats.number("/verdicts/forward/packets"), sent);
  EXPECT_EQ(stats.number("/verdicts/drop/packets"), 0);
  EXPECT_EQ(stats.number("/losses/total"), 0);
  EXPECT_GT(by_policy[0], 0);
  EXPECT_GT(by_policy[1], 0);
}

TEST_F(Updates, EveryPacketAfterAnAcknowledgementObeysIt) {
  start(kBothPorts + kBridge, {.spin = true});
  const Wire in(left->space, "eth0");
  const Wire out(right->space, "eth0");
  client::Batch add;
  add.add("edge",
          client::TextRule{.text = "{name: block, match: {ip_proto: udp, src_port: 7}, verdict: drop}"});
  client::Batch remove;
  remove.remove("edge", "block");

  constexpr unsigned kRounds = 150;
  for (unsigned round = 0; round < kRounds; ++round) {
    ASSERT_TRUE(daemon->client().commit(add).ok());
    in.send(datagram(*right, 7, "blocked"));
    ASSERT_EQ(stats_after(2 * round + 1).number("/verdicts/drop/packets"), round + 1);
    ASSERT_TRUE(daemon->client().commit(remove).ok());
    const Bytes allowed = datagram(*right, 7, std::to_string(round));
    in.send(allowed);
    ASSERT_EQ(out.receive(), allowed);
  }
}

TEST_F(Updates, AHundredReloadsChangeHostAndKeepTheProgram) {
  const auto rules = [](unsigned round) {
    return fmt::format(R"({0}host: [{{ip_proto: udp, src_port: {1}}}]
stages: [{{name: edge, type: flower, rules: [{{name: r{1}, match: {{ip_proto: udp}}, verdict: {{forward: lan}}}}]}}]
)",
                       kBothPorts, round);
  };
  start(rules(0));
  const unsigned program = xdp_program_id("wan");
  ASSERT_NE(program, 0);
  const Wire in(left->space, "eth0");
  const Wire at_middle(middle->space, "wan");
  const Wire at_right(right->space, "eth0");
  for (uint16_t round = 1; round <= 100; ++round) {
    const std::string file = daemon->write_rules(rules(round));
    if (round % 10 == 0) {
      ASSERT_EQ(daemon->weirctl({"apply", file}).status, 0);
    } else {
      daemon->process().signal(SIGHUP);
      ASSERT_TRUE(
          eventually([&] { return daemon->stats().string("/rules/0/name") == fmt::format("r{}", round); }));
    }
    in.send(datagram(*middle, round));
    in.send(datagram(*right, round - 1));
    ASSERT_EQ(at_middle.receive(), datagram(*middle, round));
    ASSERT_EQ(at_right.receive(), datagram(*right, round - 1));
  }
  // A program gets its id when it is loaded, and the counters belong to it.
  EXPECT_EQ(xdp_program_id("wan"), program);
  EXPECT_EQ(daemon->stats().number("/ports/0/host/packets"), 100);
  EXPECT_EQ(daemon->stats().number("/ports/0/unfiltered/packets"), 0);
}

}  // namespace
}  // namespace weir::test
