// The agent's datagrams, as tshark reads them.
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <sstream>

#include "tests/modules/rig/rig.h"
#include "weir/config/config_printer.h"
#include "weir/modules/sflow/agent.h"

namespace weir::test {
namespace {

using Column = std::vector<std::string>;

// An agent for the ports wan and lan, whose collector is a socket of this test.
class SflowAgent : public testing::Test {
 protected:
  void SetUp() override {
    if (!is_installed("tshark")) GTEST_SKIP() << "tshark is not installed";
  }

  void start(const std::string& keys) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    ASSERT_EQ(bind(collector_.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(collector_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    rules.emplace(two_ports(fmt::format("export: {{sflow: {{collector: \"127.0.0.1:{}\", {}}}}}\n",
                                        ntohs(address.sin_port), keys) +
                            R"(stages:
- name: s
  rules:
  - {match: {src_ip: 192.0.2.1}, verdict: drop}
  - {match: {src_ip: 192.0.2.2}, actions: [{push_vlan: 5}], verdict: {forward: lan}})"));
    const sflow::Settings& settings = rules->policy.layout().settings.get<sflow::Settings>();
    agent.emplace(stream(), settings.collector.value(), settings, 2);
    stream().replay_reached({});
  }
  SampleStream& stream() { return rules->policy.part<SampleStream>(); }

  // At 64,000 packets a second by the stream's clock.
  void send(const std::vector<Bytes>& frames, unsigned packets) {
    Feeder feeder(rules->policy);
    for (unsigned n = 0; n < packets; ++n) {
      feeder.add(frames[n % frames.size()]);
      if (!feeder.is_full() && n + 1 != packets) continue;
      feeder.send();
      stream().replay_reached(std::chrono::milliseconds(n / kMaxBurst));
      collect();
    }
  }

  // Each field's values, over all the datagrams.
  std::map<std::string, Column> decode(const Column& fields) {
    agent->sender().flush();
    collect();
    Column command = {"tshark", "-nr", rules->scratch.write("sflow.pcap", pcap_file(datagrams_)), "-Tfields"};
    for (const std::string& field : fields) command.push_back("-e" + field);
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::map<std::string, Column> columns;
    std::istringstream lines(outcome.out);
    for (std::string line; std::getline(lines, line);) {
      std::istringstream cells(line);
      std::string cell;
      for (size_t field = 0; std::getline(cells, cell, '\t'); ++field) {
        std::istringstream values(cell);
        for (std::string value; std::getline(values, value, ',');) columns[fields.at(field)].push_back(value);
      }
    }
    return columns;
  }

  std::optional<InForce> rules;
  std::optional<sflow::Agent> agent;

 private:
  void collect() {
    char bytes[2000];
    for (ssize_t size = 0; (size = recv(collector_.get(), bytes, sizeof bytes, MSG_DONTWAIT)) > 0;) {
      EXPECT_LE(size, 1232);
      datagrams_.push_back(ethernet(ipv4(udp(1024, 6343, Bytes(bytes, size)), {.src = "10.0.0.1"})));
    }
  }

  UniqueFd collector_{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  std::vector<Bytes> datagrams_;
};

Column counting_to(size_t last) {
  Column numbers;
  while (numbers.size() < last) numbers.push_back(std::to_string(numbers.size() + 1));
  return numbers;
}

TEST_F(SflowAgent, SaysWhatCameInAndWhereItWent) {
  start("one_in: 1, agent: \"2001:db8::7\"");
  send({frame_from("192.0.2.1", 61), frame_from("192.0.2.2", 1500), frame_from("192.0.2.3", 100)}, 3);
  agent->poll({{{.link_up = true,
                 .rx = {10, 1000},
                 .tx = {3, 5'000'000'000},
                 .host = {1, 60},
                 .losses = {.ring_full = 7, .tx_full = 2}}}});
  auto found =
      decode({"sflow_245.agent.v6", "sflow.flow_sample.output_interface", "sflow_245.header.frame_length",
              "sflow_245.header.sampled_header_length", "sflow.flow_sample.input_interface",
              "sflow_245.ifindex", "sflow_245.ifinoct", "sflow_245.ifinpkt", "sflow_245.ifindisc",
              "sflow_245.ifoutoct", "sflow_245.ifoutdisc", "sflow_245.ifoper_status", "vlan.id"});
  EXPECT_THAT(found["sflow_245.agent.v6"], ElementsAre("2001:db8::7"));
  EXPECT_THAT(found["sflow.flow_sample.input_interface"], testing::Each("1000000"));
  EXPECT_THAT(found["sflow.flow_sample.output_interface"],
              ElementsAre("0x000f4241", "0x3fffffff", "0x40000102"));
  EXPECT_THAT(found["sflow_245.header.frame_length"], ElementsAre("1504", "104", "65"));
  EXPECT_THAT(found["sflow_245.header.sampled_header_length"], ElementsAre("128", "100", "61"));
  EXPECT_THAT(found["vlan.id"], testing::IsEmpty());
  for (const auto& [field, value] : std::map<std::string, std::string>{{"ifindex", "1000000"},
                                                                       {"ifinoct", "1104"},
                                                                       {"ifinpkt", "11"},
                                                                       {"ifindisc", "7"},
                                                                       {"ifoutoct", "5000000012"},
                                                                       {"ifoutdisc", "2"},
                                                                       {"ifoper_status", "1"}})
    EXPECT_THAT(found["sflow_245." + field], ElementsAre(value)) << field;
}

TEST_F(SflowAgent, HasItsRateSequencesAndPoolWhateverTheStreamsWeights) {
  constexpr unsigned kPackets = 120'000;
  start("one_in: 30");
  send({frame_from("192.0.2.1"), frame_from("192.0.2.2"), frame_from("192.0.2.2")}, kPackets);
  auto found = decode({"sflow_245.sequence_number", "sflow.flow_sample.sequence_number",
                       "sflow.flow_sample.sampling_rate", "sflow.flow_sample.sample_pool",
                       "sflow.flow_sample.dropped_packets", "sflow_245.agent", "ip.src"});
  const Column& rates = found["sflow.flow_sample.sampling_rate"];
  ASSERT_NEAR(static_cast<double>(rates.size()), kPackets / 30.0, 20);
  EXPECT_THAT(rates, testing::Each("30"));
  EXPECT_THAT(found["sflow_245.agent"], testing::Each("127.0.0.1"));
  EXPECT_THAT(found["sflow.flow_sample.dropped_packets"], testing::Each("0"));
  EXPECT_EQ(found["sflow_245.sequence_number"], counting_to(agent->sender().sent()));
  EXPECT_EQ(found["sflow.flow_sample.sequence_number"], counting_to(rates.size()));
  for (size_t n = 0; n < rates.size(); ++n)
    ASSERT_EQ((std::stoul(found["sflow.flow_sample.sample_pool"][n]) - 1) / 30, n);
  // Six standard deviations.
  EXPECT_NEAR(static_cast<double>(std::ranges::count(found["ip.src"], "192.0.2.1")), kPackets / 90.0, 180);
}

TEST_F(SflowAgent, ASampleThatStandsForMoreSaysSo) {
  start("one_in: 10");
  const Bytes frame = frame_from("192.0.2.1");
  StreamSample sample{.frame = {reinterpret_cast<const uint8_t*>(frame.data()), frame.size()},
                      .wire_length = 100,
                      .weight = 64};
  stream().offer(sample);
  stream().offer(sample);
  auto found = decode({"sflow.flow_sample.sampling_rate", "sflow.flow_sample.sample_pool"});
  EXPECT_THAT(found["sflow.flow_sample.sampling_rate"], ElementsAre("64", "64"));
  EXPECT_THAT(found["sflow.flow_sample.sample_pool"], ElementsAre("64", "128"));
}

TEST(SflowSettings, ReadBackTheSameOrAreRefused) {
  const auto with = [](const std::string& keys) { return two_ports("export: {sflow: {" + keys + "}}"); };
  for (const char* good : {"collector: 192.0.2.5", "collector: '2001:db8::5', one_in: 4k",
                           "collector: '[2001:db8::5]:99', interval: 1m, agent: 192.0.2.9"}) {
    const Config config = with(good);
    EXPECT_EQ(parse_config(print_config(config), "f").layout, config.layout) << good;
  }
  EXPECT_THAT(print_config(with("collector: 192.0.2.5")), HasSubstr("\"192.0.2.5:6343\", one_in: 1000"));
  for (const char* bad : {"", "collector: example.org", "collector: '192.0.2.5:0'",
                          "collector: '192.0.2.5:65536'", "collector: 0.0.0.0", "collector: '[192.0.2.5]:1'",
                          "collector: [a]", "collector: 192.0.2.5, one_in: 0",
                          "collector: 192.0.2.5, interval: 500ms", "collector: 192.0.2.5, agent: me"})
    EXPECT_THROW(with(bad), InputError) << bad;
}

}  // namespace
}  // namespace weir::test
