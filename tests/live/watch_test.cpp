// The real daemon as an operator keeps it: scraped, restarted, and left running.
#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <random>
#include <sstream>
#include <thread>

#include "tests/live/rig/lab.h"
#include "tests/support/scrape.h"
#include "weir/client/wire.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

std::string watched_rules(unsigned variant = 0) {
  return kBothPorts + fmt::format(R"(sets: {{banned: {{}}}}
stages:
  - name: edge
    type: flower
    rules:
      - {{name: banned, match: {{src_ip: {{set: banned}}}}, verdict: drop}}
      - {{name: early, match: {{ip_proto: udp, src_port: {}}}, verdict: drop}}
      - {{name: mine, match: {{dst_ip: 192.0.2.254}}, verdict: pass}}
      - {{name: limited, match: {{src_port: 3}}, actions: [{{police: {{pps: 100}}}}], verdict: {{forward: lan}}}}
default: {{forward: lan}}
)",
                                  1 + variant % 2);
}

class Watched : public Lab {
 protected:
  void start_watched() {
    middle->space.run("ip link set lo up");
    start(watched_rules(), {.own = {"--state", state_.path("state"), "--metrics", "9464"}});
  }
  std::string scrape() {
    return read_until_closed(
        send_to_loopback(middle->space.socket(AF_INET, SOCK_STREAM), 9464, "GET /metrics HTTP/1.1\r\n\r\n"));
  }

  ScratchDirectory state_;
};

TEST_F(Watched, ABanOutlastsAKillAndShowsInMetricsAndTelemetry) {
  start_watched();
  ASSERT_EQ(daemon->weirctl({"set", "add", "banned", left->address, "--ttl", "1h"}).status, 0);
  ASSERT_EQ(
      daemon->weirctl({"add", "edge", "{name: let, match: {src_port: 7}, verdict: {forward: lan}}"}).status,
      0);
  EXPECT_THAT(daemon->stop(SIGKILL).err,
              AllOf(HasSubstr("change: add edge/let (version "), HasSubstr(" 'weirctl')")));
  start_watched();
  const Wire in(left->space, "eth0");
  for (const uint16_t port : {7, 8, 9}) in.send(datagram(*right, port));
  stats_after(3);

  // These two are counted after the verdicts.
  std::string page;
  EXPECT_TRUE(eventually([&] {
    page = scrape();
    return series_value(page, R"(weir_port_tx_packets_total{port="lan"})") == 1 &&
           series_value(page, R"(weir_worker_busy_seconds_total{worker="0"})") > 0;
  })) << page;
  EXPECT_EQ(series_value(page, R"(weir_rule_packets_total{stage="edge",rule="banned"})"), 2);
  EXPECT_EQ(series_value(page, "weir_state_failing"), 0);
  EXPECT_EQ(series_value(page, "weir_xdp_flows"), 0);
  EXPECT_THAT(middle->space.run("ss -ltn"), HasSubstr("127.0.0.1:9464"));

  const UniqueFd telemetry = middle->space.socket(AF_UNIX, SOCK_SEQPACKET);
  const sockaddr_un address = wire::socket_address(daemon->runtime_path("dpdk/rte/dpdk_telemetry.v2"));
  ASSERT_EQ(connect(telemetry.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  const std::pair<std::string, std::string> cases[] = {{"", "max_output_len"},
                                                       {"/weir/stats", R"("verdicts_drop_packets":2,)"},
                                                       {"/weir/status", R"("state_aside":0)"},
                                                       {"/weir/ports", R"(["wan","lan"])"},
                                                       {"/weir/ports,lan", R"("tx_packets":1,)"},
                                                       {"/weir/stages,edge", R"("rules":5,)"},
                                                       {"/weir/rules,edge/let", R"({"packets":1,)"},
                                                       {"/weir/rules,nothing", "null"}};
  for (const auto& [question, part] : cases) {
    if (!question.empty()) send(telemetry.get(), question.data(), question.size(), MSG_NOSIGNAL);
    ASSERT_TRUE(is_readable(telemetry.get(), kLongWait));
    std::string answer(16384, '\0');
    answer.resize(std::max<ssize_t>(recv(telemetry.get(), answer.data(), answer.size(), 0), 0));
    EXPECT_THAT(answer, HasSubstr(part));
  }
}

TEST_F(Watched, EveryMetricHasASeries) {
  start(kBothPorts + R"(sets: {"a\"b": {}}
balancer: {flows: 64}
conntrack: {size: 64}
services: {"\\ {é}": {source: 192.0.2.254, backends: [192.0.2.1]}}
stages: [{name: "s\"", rules: [{match: {ct_state: new}, actions: [{police: {pps: 1}}], verdict: drop}]}]
)",
        {.own = {"--state", state_.path("state")}});
  ASSERT_EQ(daemon->weirctl({"apply", daemon->runtime_path("rules.yaml"), "--confirm-within", "1h"}).status,
            0);
  const std::string page = daemon->weirctl({"metrics"}).out;
  std::vector<std::string> empty;
  std::istringstream lines(page + "#");
  std::string family;
  for (std::string line; std::getline(lines, line);) {
    if (!family.empty() && !line.starts_with(family)) empty.push_back(family);
    family = line.starts_with("# TYPE ") ? split_words(line)[2] : "";
  }
  EXPECT_THAT(empty, testing::IsEmpty());
  if (!is_installed("promtool")) return;
  const Outcome checked = run({"promtool", "check", "metrics"}, page);
  EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
}

// The number that follows `key` and `skip` other numbers.
uint64_t number_behind(const std::string& text, const std::string& key, size_t from = 0, int skip = 0) {
  std::istringstream rest(text.substr(text.find(key, from) + key.size()));
  uint64_t number = 0;
  for (int i = 0; i <= skip; ++i) rest >> number;
  return number;
}

// By the kernel's own count: those read from the sink, and those for which it had no room.
uint64_t datagrams_at(const Host& host) {
  for (char byte = 0; recv(host.sink.get(), &byte, 1, MSG_DONTWAIT) >= 0;) continue;
  const std::string counters = host.space.run("cat /proc/net/snmp");
  const size_t values = counters.rfind("\nUdp:");
  return number_behind(counters, "Udp:", values) + number_behind(counters, "Udp:", values, 2);
}

using Soak = Watched;

// WEIR_SOAK_SECONDS=600 makes it the full run; start the test program itself, since ctest would time it out.
TEST_F(Soak, MemoryStaysFlatAndEveryPacketIsAccountedFor) {
  const char* const chosen = std::getenv("WEIR_SOAK_SECONDS");
  const std::chrono::seconds length(std::clamp(chosen != nullptr ? std::atoi(chosen) : 3, 1, 86400));
  middle->space.run("ip link set lan mtu 1400");  // so that some packets are lost
  start_watched();

  std::atomic<uint64_t> offered = 0;
  std::jthread traffic([&](const std::stop_token& stop) {
    std::vector<Bytes> frames = {datagram(*right, 9, std::string(1450, 'x'))};
    frames[0][20] = 0x40;  // DF, or weir would cut it
    for (uint16_t port = 1; port < 200; ++port)
      frames.push_back(datagram(port % 3 == 1 ? *middle : *right, port < 100 ? port % 6 : port));
    const Wire in(left->space, "eth0");
    const uint64_t most = 50'000 * (length.count() + 60);
    while (!stop.stop_requested() && offered < most) {
      for (int i = 0; i < 50; ++i, ++offered) in.send(frames[offered % frames.size()]);
      std::this_thread::sleep_for(1ms);
    }
  });

  std::mt19937 random(1);
  uint64_t names = 0;
  const auto change_things = [&](unsigned round) {
    client::Client& client = daemon->client();
    for (int turn = 0; turn < 5; ++turn) {
      client::Batch batch;
      client::Match match;
      for (int i = 0; i < 100; ++i, ++names) {
        match.clear().equals(Field::IpProto, 17).equals(Field::SrcPort, 100 + random() % 5000);
        batch.add("edge",
                  {.name = std::to_string(names), .match = match.bytes(), .ttl = i % 2 == 0 ? 0ms : 50ms});
        if (names >= 1000) batch.remove_if_exists("edge", std::to_string(names - 1000));
      }
      ASSERT_TRUE(client.commit(batch).ok());
    }
    client.command("set",
                   {{"op", "add"}, {"name", "banned"}, {"addresses", left->address}, {"ttl_ms", "10"}});
    ASSERT_EQ(daemon->weirctl({"apply", daemon->write_rules(watched_rules(round))}).status, 0);
    ASSERT_EQ(daemon->weirctl({"capture", "--one-in", "10", "--for", "50ms"}).status, 0);
    ASSERT_THAT(scrape(), HasSubstr("200 OK"));
    client.command("top", {{"rules", "20"}});
    // Now and then, time for the drops and the busy flows to move into XDP.
    std::this_thread::sleep_for(round % 8 == 7 ? 500ms : 0ms);
  };
  const std::string process = fmt::format("/proc/{}/", daemon->process().pid());
  std::vector<uint64_t> kilobytes;
  std::vector<ptrdiff_t> descriptors;
  for (const auto end = std::chrono::steady_clock::now() + length;
       kilobytes.size() < 12 || std::chrono::steady_clock::now() < end;) {
    ASSERT_NO_FATAL_FAILURE(change_things(kilobytes.size()));
    kilobytes.push_back(number_behind(read_file(process + "status"), "RssAnon:"));
    descriptors.push_back(std::distance(std::filesystem::directory_iterator(process + "fd"), {}));
  }
  traffic = {};

  // The first quarter warms up.
  const auto growth = [](auto samples) {
    const auto median_of_quarter = [&](ptrdiff_t quarter) {
      const ptrdiff_t size = std::ssize(samples) / 4;
      std::sort(samples.begin() + quarter * size, samples.begin() + (quarter + 1) * size);
      return static_cast<int64_t>(samples[quarter * size + size / 2]);
    };
    return median_of_quarter(3) - median_of_quarter(1);
  };
  EXPECT_LE(growth(kilobytes), 4096);
  EXPECT_LE(growth(descriptors), 4);

  // What was passed and sent is counted by the hosts that got it.
  uint64_t dropped = 0, passed = 0, sent = 0, lost = 0;
  EXPECT_TRUE(eventually([&] {
    const Json stats = daemon->stats();
    dropped = stats.number("/verdicts/drop/packets");
    lost = stats.number("/losses/total");
    passed = datagrams_at(*middle);
    sent = datagrams_at(*right);
    return offered == dropped + passed + sent + lost;
  }));
  fmt::print(
      "{} rounds: {} received = {} dropped + {} passed + {} sent + {} lost; memory {} kB, grew {} kB\n",
      kilobytes.size(), offered.load(), dropped, passed, sent, lost, kilobytes.back(), growth(kilobytes));
  const Json stats = daemon->stats();
  EXPECT_EQ(stats.number("/packets") + stats.number("/losses/nic") + stats.number("/losses/ring_full") +
                stats.number("/losses/no_buffer"),
            offered);
  EXPECT_EQ(stats.number("/verdicts/pass/packets") - stats.number("/losses/pass_failed"), passed);
  EXPECT_EQ(stats.number("/ports/1/tx/packets"), sent);
  EXPECT_GT(std::min({dropped, passed, sent, lost}), 0U);
}

}  // namespace
}  // namespace weir::test
