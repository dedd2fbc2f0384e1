// What the sample stream feeds in the real daemon: `weirctl drops`, and sFlow as nfdump collects it.
#include <fmt/core.h>

#include <csignal>
#include <fstream>

#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

// XDP drops port 1 and passes port 2. Workers drop port 3, and send port 4 across until XDP takes that flow.
constexpr const char* kSampledRules = R"(flow_offload: all
stages:
  - name: edge
    ports: [wan]
    rules:
      - {name: early, match: {src_port: 1}, verdict: drop}
      - {name: in, match: {src_port: 2}, verdict: pass}
      - {name: late, match: {src_port: 3}, actions: [{police: {pps: 1M}}], verdict: drop}
      - {name: across, match: {src_port: 4}, verdict: {forward: lan}}
)";

class Sampled : public Lab {
 protected:
  void start_with(const std::string& more, const DaemonOptions& options = {}) {
    start(kBothPorts + kSampledRules + more, options).wait_for_early_drop();
    judged_ = daemon->stats().number("/packets");
  }

  // In steps that a veth's ring can hold.
  void send(uint16_t src_port, unsigned packets) {
    const Wire wire(left->space, "eth0");
    const Bytes frame = datagram(src_port == 4 ? *right : *middle, src_port);
    for (unsigned n = 0; n < packets; ++n) {
      wire.send(frame);
      if (++judged_ % 200 == 0) stats_after(judged_);
    }
    stats_after(judged_);
  }

  Json drops(const std::string& options) {
    const Outcome outcome = daemon->weirctl(split_words("drops --json " + options));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Json(outcome.out);
  }

  ScratchDirectory files;

 private:
  uint64_t judged_ = 0;
};

TEST_F(Sampled, DropsNamesTheRuleInXdpAndInWorkersWithNoSetUp) {
  start_with("");
  send(1, 300);
  send(3, 2);
  send(2, 5);
  const Json early = drops("--src " + left->address + " --rule early --since 24h");
  EXPECT_EQ(early.number("/packets"), 300);
  EXPECT_EQ(early.string("/drops/0/dst_ip"), middle->address);
  EXPECT_TRUE(early.flag("/drops/0/xdp"));
  const Json all = drops("--dst 192.0.2.128/25");
  EXPECT_EQ(all.number("/packets"), 302);
  EXPECT_EQ(all.string("/rules/1/rule"), "late");
  EXPECT_EQ(daemon->weirctl({"drops", "--src", "2001:db8::/32"}).out, "no drops\n");
  for (const char* bad :
       {"--src=nowhere", "--dst=10.0.0.0/255.0.255.0", "--since=yesterday", "--rule=", "--rows=0"})
    EXPECT_EQ(daemon->weirctl({"drops", bad}).status, 2) << bad;
}

TEST_F(Sampled, DropsOutlastAStopUnderState) {
  const DaemonOptions options{.own = {"--state", files.path("state")}};
  start_with("", options);
  send(1, 3);
  expect_clean_exit(daemon->stop(SIGINT));
  start_with("", options);
  EXPECT_EQ(drops("--rule early").number("/packets"), 3);
}

TEST_F(Sampled, AFullDiskLosesHistoryAndNothingElse) {
  const std::string disk = files.path("disk");
  std::filesystem::create_directory(disk);
  start_with("", {.wrapper = {"unshare", "--mount", "sh", "-c",
                              R"(mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@")", disk},
                  .own = {"--state", disk + "/state"}});
  send(1, 1);
  EXPECT_EQ(drops("").number("/packets"), 1);
  const std::string filler = fmt::format("/proc/{}/root{}/filler", daemon->process().pid(), disk);
  std::ofstream(filler) << std::string(2 << 20, 'x');
  send(1, 7);
  const Json full = drops("");
  EXPECT_EQ(full.number("/packets"), 1);
  EXPECT_EQ(full.number("/lost_packets"), 7);
  EXPECT_THAT(daemon->weirctl({"status"}).out, HasSubstr("its disk is nearly full"));
  EXPECT_THAT(daemon->weirctl({"metrics"}).out, HasSubstr("\nweir_drop_history_lost_packets_total 7\n"));

  std::filesystem::remove(filler);
  send(1, 2);
  EXPECT_EQ(drops("").number("/packets"), 3);
  EXPECT_FALSE(daemon->stats().flag("/drop_history/failing"));
}

TEST_F(Sampled, NfdumpsTotalsAgreeWithWhatWasSent) {
  if (!is_installed("sfcapd") || !is_installed("nfdump")) GTEST_SKIP() << "nfdump is not installed";
  middle->space.run("ip link set lo up");
  std::filesystem::create_directory(files.path("flows"));
  Process collector(middle->space,
                    {"sfcapd", "-b", "127.0.0.1", "-p", "6343", "-B", "4000000", "-w", files.path("flows")});
  const auto socket_line = [&] { return middle->space.run("ss -Hnul sport 6343"); };
  ASSERT_TRUE(eventually([&] { return !socket_line().empty(); })) << collector.err();
  const std::string exporting = "export: {sflow: {collector: \"127.0.0.1:6343\", one_in: 10}}\n";
  start_with(exporting);
  constexpr unsigned kEach = 4000;
  for (const uint16_t port : {1, 2, 3, 4}) send(port, kEach);
  ASSERT_TRUE(eventually(
      [&] { return daemon->status().number("/sflow/flow_samples") >= 4 * kEach / 10 * 99 / 100; }));
  EXPECT_GE(daemon->stats().number("/xdp/packets"), kEach);
  EXPECT_EQ(daemon->status().number("/sflow/failed_datagrams"), 0);

  // A reload ends the session, and sends what is left.
  ASSERT_EQ(daemon->weirctl({"apply", daemon->write_rules(kBothPorts + kSampledRules)}).status, 0);
  ASSERT_TRUE(eventually([&] { return daemon->weirctl({"status"}).out.find("sFlow") == std::string::npos; }));
  ASSERT_TRUE(eventually([&] { return split_words(socket_line()).at(1) == "0"; }));
  collector.signal(SIGINT);
  collector.wait();
  const std::string index = split_words(middle->space.run("ip -o link show wan"))[0];
  for (const uint16_t port : {1, 2, 3, 4}) {
    const Outcome sum = run({"nfdump", "-R", files.path("flows"), "-qN", "-A", "srcport", "-o", "fmt:%pkt",
                             fmt::format("src port {} and in if {}", port, std::stoi(index))});
    EXPECT_NEAR(std::strtod(sum.out.c_str(), nullptr), kEach, kEach * 0.05) << port << sum.out << sum.err;
  }

  // Nobody listens on that port any more.
  ASSERT_EQ(daemon->weirctl({"apply", daemon->write_rules(kBothPorts + kSampledRules + exporting)}).status,
            0);
  EXPECT_TRUE(eventually([&] {
    send(1, 20);
    return daemon->process().err().find("sFlow does not reach 127.0.0.1:6343: Connection refused") !=
           std::string::npos;
  }));
}

}  // namespace
}  // namespace weir::test
