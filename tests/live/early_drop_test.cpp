// Drops in XDP, as an operator meets them.
#include <fmt/core.h>

#include <atomic>
#include <future>

#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

class EarlyDrop : public Lab {
 protected:
  void SetUp() override {
    Lab::SetUp();
    if (IsSkipped()) return;
    for (const int number : {10, 11, 12})
      left->space.run(fmt::format("ip address add 192.0.2.{}/24 dev eth0", number));
    wire.emplace(left->space, "eth0");
  }

  // `feed` is the text of the list `bad`, which the first rule drops.
  std::string listed(std::string_view feed, std::string_view keys = "",
                     std::string_view more_rules = "") const {
    return fmt::format(R"(version: 1
ports: [{{name: wan, iface: wan}}]
sets: {{bad: {{file: {}}}}}
stages:
  - name: edge
    rules: [{{name: listed, match: {{src_ip: {{set: bad}}}}, verdict: drop}}, {}]
{}
)",
                       files.write("feed.txt", feed), more_rules, keys);
  }

  // To the middle host's sink, from one of the left host's addresses.
  Bytes from(unsigned number, uint16_t src_port = 1024) const {
    return ethernet(ipv4(udp(src_port, kSinkPort, "weir"),
                         {.src = fmt::format("192.0.2.{}", number), .dst = middle->address}),
                    {.dst = middle->mac, .src = left->mac});
  }

  // In steps that a veth's ring can hold.
  Json send_flows(unsigned number, unsigned flows) {
    for (unsigned flow = 0; flow < flows; ++flow) {
      wire->send(from(number, 1024 + flow));
      if (++judged % 100 == 0) stats_after(judged);
    }
    return stats_after(judged);
  }

  ScratchDirectory files;
  std::optional<Wire> wire;
  uint64_t judged = 0;
};

TEST_F(EarlyDrop, ListedSourcesNeverReachTheSocketAndAreCountedExactly) {
  start(listed("192.0.2.11\n", "",
               "{name: limited, match: {src_ip: 192.0.2.12}, actions: [{police: {pps: 1}}], verdict: drop}"));
  const Json stats = send_flows(11, 2000);
  for (const std::string place : {"", "/xdp", "/verdicts/drop", "/stages/0", "/rules/0"}) {
    EXPECT_EQ(stats.number(place + "/packets"), 2000) << place;
    EXPECT_EQ(stats.number(place + "/bytes"), 2000 * from(11).size()) << place;
  }
  EXPECT_EQ(stats.number("/ports/0/rx/packets"), 0);
  EXPECT_EQ(send_flows(12, 10).number("/ports/0/rx/packets"), 10);
  EXPECT_FALSE(is_readable(middle->sink.get(), {}));

  EXPECT_THAT(daemon->weirctl({"rules"}).out,
              AllOf(HasSubstr("drop}  # in XDP\n"), HasSubstr("# not in XDP: its verdict or an action")));
  const Json rules(daemon->weirctl({"rules", "--json"}).out);
  EXPECT_TRUE(rules.flag("/rules/0/xdp/active"));
  EXPECT_EQ(rules.number("/rules/0/xdp/packets"), 2000);
  EXPECT_FALSE(rules.flag("/rules/1/xdp/active"));

  // Turned off, saved, turned on, and loaded from what was saved.
  const auto apply = [&](const std::string& text) {
    EXPECT_EQ(daemon->weirctl({"apply", daemon->write_rules(text)}).status, 0) << text;
    daemon->wait_for_early_drop();
    return send_flows(11, 100).number("/xdp/packets");
  };
  EXPECT_EQ(apply(listed("192.0.2.11\n", "early_drop: off")), 2000);
  const std::string saved = daemon->weirctl({"rules"}).out;
  EXPECT_THAT(saved, HasSubstr("# not in XDP: `early_drop` is off"));
  EXPECT_EQ(apply(listed("192.0.2.11\n")), 2100);
  EXPECT_EQ(apply(saved), 2100);
  EXPECT_EQ(daemon->stats().number("/rules/0/packets"), 2300);
}

TEST_F(EarlyDrop, AStageOfOneQueueDropsOnlyThere) {
  start(R"(version: 1
ports: [{name: wan, iface: wan}]
stages: [{name: edge, queues: [1], rules: [{match: {src_ip: 192.0.2.11}, verdict: drop}]}])");
  const Json stats = send_flows(11, 200);
  EXPECT_THAT(stats.number("/xdp/packets"), AllOf(testing::Gt(0), testing::Lt(200)));
  EXPECT_EQ(stats.number("/ports/0/queues/1/rx/packets"), 0);
  EXPECT_EQ(stats.number("/xdp_passed/packets"), 200 - stats.number("/xdp/packets"));
}

TEST_F(EarlyDrop, AConnectionSurvivesAFloodAndAHundredReloads) {
  // Each reload changes the list and a rule, and every tenth `default` too.
  const auto rules = [&](unsigned round) {
    return listed(fmt::format("192.0.2.11\n198.51.100.{}\n", round),
                  fmt::format("host: [arp, {{ip_proto: tcp, dst_port: 22}}]\ndefault: {}",
                              round / 10 % 2 == 0 ? "drop" : "pass"),
                  fmt::format("{{name: r{0}, match: {{dst_port: {0}}}, verdict: drop}}", 100 + round));
  };
  start(rules(0));
  const unsigned program = xdp_program_id("wan");
  ASSERT_NE(program, 0);
  const Connection connection = connect_hosts(*left, *middle, 22);

  std::atomic<bool> done = false;
  auto flood = std::async(std::launch::async, [&] {
    uint64_t sent = 0;
    for (const Bytes frame = from(11); !done && sent < 5'000'000; ++sent) wire->send(frame);
    return sent;
  });
  for (unsigned round = 1; round <= 100 && !HasFailure(); ++round) {
    EXPECT_EQ(daemon->weirctl({"apply", daemon->write_rules(rules(round))}).status, 0);
    expect_to_carry(connection, 20'000);
    EXPECT_EQ(xdp_program_id("wan"), program);
  }
  done = true;
  const uint64_t sent = flood.get();

  // What XDP leaves to a worker may find its ring full.
  EXPECT_TRUE(eventually([&] {
    const Json stats = daemon->stats();
    return stats.number("/rules/0/packets") + stats.number("/losses/total") == sent;
  })) << sent
      << " were sent\n"
      << daemon->weirctl({"stats"}).out;
  EXPECT_GT(daemon->stats().number("/xdp/packets"), sent / 2);
  EXPECT_FALSE(is_readable(middle->sink.get(), {}));
}

TEST_F(EarlyDrop, CaptureAndTalkersSeeIt) {
  start(listed("192.0.2.11\n"));
  const auto watch = [&](const std::string& command) {
    Process watcher(middle->space, daemon->weirctl_words(split_words(command)));
    EXPECT_TRUE(eventually([&] {
      wire->send(from(11));
      return !watcher.running();
    }));
    return watcher.wait();
  };
  const Outcome capture = watch("capture --rule listed --count 5");
  EXPECT_THAT(capture.err, HasSubstr("5 packets captured, 0 samples lost"));
  EXPECT_THAT(capture.out,
              AllOf(HasSubstr(from(11)), HasSubstr("verdict=drop stage=edge rule=listed tier=xdp")));
  EXPECT_EQ(Json(watch("talkers --json --for 500ms").out).string("/sources/0/value"), "192.0.2.11");
  EXPECT_EQ(daemon->stats().number("/ports/0/rx/packets"), 0);
}

TEST_F(EarlyDrop, AListDoesNotLockOutHost) {
  start(listed("192.0.2.0/24\n", "host: [arp, {src_ip: 192.0.2.10}]"));
  EXPECT_THAT(daemon->process().err(),
              AllOf(HasSubstr("192.0.2.0/24"), HasSubstr("overlaps src_ip 192.0.2.10 in `host`")));
  EXPECT_EQ(send_flows(11, 1).number("/xdp/packets"), 1);
  EXPECT_FALSE(is_readable(middle->sink.get(), {}));
  wire->send(from(10));
  EXPECT_TRUE(is_readable(middle->sink.get(), kLongWait));
  EXPECT_EQ(daemon->stats().number("/rules/0/packets"), 1);
}

TEST_F(EarlyDrop, DefaultDropNeedsHostForArpAndNeighbourDiscovery) {
  const std::string rules = R"(version: 1
ports: [{name: wan, iface: wan}]
stages: [{name: edge, rules: [{match: {ip_proto: tcp, dst_port: 22}, verdict: pass},
                              {match: {ip_proto: icmpv6, icmp_type: echo-request}, verdict: pass}]}]
default: drop
)";
  start(rules);
  EXPECT_THAT(daemon->process().err(), HasSubstr("`host: [arp, nd]`"));
  wire->send(ethernet(arp(1, left->address, middle->address), {.dst = 0xffffffffffff, .src = left->mac}));
  EXPECT_EQ(stats_after(1).number("/xdp/packets"), 1);
  EXPECT_EQ(wire->receive({}), std::nullopt);

  const Outcome applied = daemon->weirctl({"apply", daemon->write_rules(rules + "host: [arp, nd]\n")});
  EXPECT_THAT(applied.err, Not(HasSubstr("unreachable")));
  daemon->wait_for_early_drop();
  expect_transfer(*left, *middle, 22, 100'000);
  for (const auto& [host, iface, address] :
       {std::tuple(left.get(), "eth0", 1), std::tuple(middle.get(), "wan", 254)}) {
    host->space.set_sysctl(fmt::format("net/ipv6/conf/{}/disable_ipv6", iface), "0");
    host->space.run(fmt::format("ip address add 2001:db8::{}/64 dev {} nodad", address, iface));
  }
  EXPECT_TRUE(ping(*left, "2001:db8::254"));
}

}  // namespace
}  // namespace weir::test
