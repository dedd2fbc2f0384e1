// Ports that are DPDK devices.
#include <csignal>

#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

class Devices : public Lab {
 protected:
  std::string capture(const std::string& name, const std::vector<Bytes>& frames) const {
    return files.write(name, pcap_file(frames));
  }

  ScratchDirectory files;
};

TEST_F(Devices, ReadEveryQueueAndHaveNoHost) {
  const Bytes kept = datagram(*right, 1, "kept");
  const Bytes passed = datagram(*right, 2, "passed");
  const Bytes jumbo = datagram(*right, 1, Bytes(9000, 'x'));
  start(R"(version: 1
ports: [{name: in, device: net_pcap0}, {name: out, device: net_pcap1}]
host: [{ip_proto: udp}]
stages: [{name: edge, type: flower, rules: [{name: kept, match: {ip_proto: udp, src_port: 1}, verdict: {forward: out}}]}]
)",
        {.lcores = 3,
         .eal = {"--vdev=net_pcap0,rx_pcap=" + capture("0.pcap", {jumbo, passed, kept}) +
                     ",rx_pcap=" + capture("1.pcap", {kept, kept}),
                 "--vdev=net_pcap1,tx_pcap=" + files.path("out.pcap")}});
  EXPECT_THAT(daemon->process().err(), HasSubstr("`host` does not apply to a device"));
  ASSERT_TRUE(eventually([&] {
    const Json stats = daemon->stats();
    return stats.number("/ports/1/tx/packets") == 3 && stats.number("/losses/total") == 2;
  }));
  const Json stats = stats_after(5);
  EXPECT_EQ(stats.number("/ports/0/queues/0/rx/bytes"), jumbo.size() + passed.size() + kept.size());
  EXPECT_EQ(stats.number("/ports/0/queues/1/rx/bytes"), 2 * kept.size());
  EXPECT_EQ(stats.number("/ports/0/losses/pass_failed"), 1);
  EXPECT_EQ(stats.number("/ports/1/losses/tx_too_big"), 1);
  expect_clean_exit(daemon->stop(SIGINT));
  const std::string written = read_file(files.path("out.pcap"));
  EXPECT_EQ(written.size(), pcap_file({kept, kept, kept}).size());
  EXPECT_TRUE(written.ends_with(kept));
}

TEST_F(Devices, ALoopedCaptureLargerThanTheRingsRuns) {
  const std::string file = capture("loop.pcap", std::vector(30'000, datagram(*right, 1)));
  start("version: 1\nports: [{name: in, device: net_pcap0}]\ndefault: tx\n",
        {.eal = {"--vdev=net_pcap0,infinite_rx=1,rx_pcap=" + file}});
  EXPECT_GT(stats_after(200'000).number("/ports/0/tx/packets"), 100'000);
}

TEST_F(Devices, AHashingDeviceGetsAQueueForEachWorker) {
  start("version: 1\nports: [{name: in, device: net_null0}]\ndefault: drop\n",
        {.lcores = 3, .eal = {"--vdev=net_null0"}});
  EXPECT_EQ(daemon->status().size("/ports/0/queues"), 2);
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/ports/0/queues/1/rx/packets") > 0; }));
}

TEST_F(Devices, ShareBuffersWithAnInterface) {
  start(
      "version: 1\nports: [{name: wan, iface: wan}, {name: out, device: net_pcap0}]\ndefault: {forward: "
      "out}\n",
      {.eal = {"--vdev=net_pcap0,tx_pcap=" + files.path("out.pcap")}});
  const Bytes frame = datagram(*right, 1);
  Wire(left->space, "eth0").send(frame);
  stats_after(1);
  expect_clean_exit(daemon->stop(SIGINT));
  EXPECT_TRUE(read_file(files.path("out.pcap")).ends_with(frame));
}

}  // namespace
}  // namespace weir::test
