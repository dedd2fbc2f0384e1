#include <fmt/core.h>

#include <map>
#include <random>
#include <set>
#include <thread>

#include "tests/modules/rig/rig.h"
#include "tests/support/input_error.h"
#include "weir/config/file_section.h"
#include "weir/config/rule_text.h"
#include "weir/config/yaml.h"
#include "weir/packet/checksum.h"
#include "weir/pipeline/module.h"
#include "weir/replay/counters.h"
#include "weir/replay/explain.h"

namespace weir::test {
namespace {

constexpr uint64_t kMillisecond = kSecond / 1000;
constexpr uint16_t kSyn = 0x02, kRst = 0x04, kAck = 0x10;

std::string challenging(const std::string& above = "0", const std::string& stage_keys = "") {
  return "stages: [{name: s, " + stage_keys +
         "rules: [{name: r, match: {tcp_flags: +syn-ack}, actions: [{challenge_syn: {above: " + above +
         "}}], verdict: next}]}]\n";
}

// One end of a connection, in either family.
struct Client {
  std::string address = "192.0.2.1";
  uint16_t port = 1024;
  std::vector<uint16_t> vlans;
  std::string server = address.find(':') == std::string::npos ? "198.51.100.1" : "2001:db8:c::1";

  bool is_ipv6() const { return address.find(':') != std::string::npos; }
  Bytes segment(uint16_t flags, uint32_t sequence) const {
    Layer layer = tcp(port, 80, flags);
    layer.bytes.replace(4, 4, big_endian(sequence, 4));
    return ethernet(is_ipv6() ? ipv6(layer, {.src = address, .dst = server})
                              : ipv4(layer, {.src = address, .dst = server}),
                    {.vlans = vlans});
  }
  Bytes syn(uint32_t sequence = 1000) const { return segment(kSyn, sequence); }
  Bytes reset(uint32_t sequence) const { return segment(kRst, sequence); }

  // Built the slow way, with the two numbers of `like`.
  Bytes expected_challenge(const Bytes& like) const {
    Layer layer = tcp(80, port, kSyn | kAck);
    layer.bytes.replace(4, 8, like.substr(like.size() - 16, 8));
    layer.bytes.replace(14, 2, big_endian(0xffff, 2));
    Layer packet = is_ipv6() ? ipv6(layer, {.src = server, .dst = address})
                             : ipv4(layer, {.src = server, .dst = address, .fragment = 0x4000});
    if (!is_ipv6()) {
      packet.bytes.replace(4, 2, big_endian(0, 2));
      seal_ipv4_header(reinterpret_cast<uint8_t*>(packet.bytes.data()));
    }
    return ethernet(packet, {.dst = 0x020000000001, .src = 0x020000000002, .vlans = vlans});
  }
};

uint32_t cookie_in(const Bytes& challenge) { return load_be32(challenge.data() + challenge.size() - 12); }

Client nth_client(unsigned n, bool ipv6 = false) {
  return {ipv6 ? fmt::format("2001:db8::{:x}:{:x}", n >> 16, n & 0xffff)
               : fmt::format("10.{}.{}.{}", n >> 16 & 0xff, n >> 8 & 0xff, n & 0xff)};
}

// One worker, with a clock of its own and a place for what it sends.
class Gate : public CopySink {
 public:
  explicit Gate(Policy& policy, unsigned worker = 0) : worker_(policy, worker) {}

  // Without `now`, by the machine's clock. Returns those that pass.
  PacketMask send_all(const std::vector<Bytes>& frames) {
    answers.clear();
    std::vector<Bytes> buffers;
    buffers.reserve(frames.size());
    const std::vector<uint64_t> arrivals(frames.size(), now.value_or(0));
    burst_->size = frames.size();
    burst_->nanoseconds = now ? arrivals.data() : nullptr;
    burst_->find_headroom = headroom_from_buffer;
    burst_->copies = this;
    for (unsigned i = 0; i < frames.size(); ++i) {
      Bytes& buffer = buffers.emplace_back(Bytes(kOfflineHeadroom, 0) + frames[i]);
      burst_->buffer[i] = buffer.data();
      burst_->set_frame(i, reinterpret_cast<uint8_t*>(buffer.data()) + kOfflineHeadroom, frames[i].size(),
                        frames[i].size());
    }
    worker_.process(*burst_);
    burst_->nanoseconds = nullptr;
    return burst_->all() & ~burst_->with_verdict(Verdict::Drop);
  }
  bool passes(const Bytes& frame) { return send_all({frame}) != 0; }
  uint32_t cookie_for(const Client& client) {
    EXPECT_FALSE(passes(client.syn(++sequence_)));
    return cookie_in(answers.at(0));
  }
  bool knows(const Client& client) { return passes(client.syn(++sequence_)); }
  void prove(const Client& client) { EXPECT_FALSE(passes(client.reset(cookie_for(client)))); }
  void wait(uint64_t nanoseconds) { now = now.value_or(0) + nanoseconds; }

  void send_copies(const Burst& burst, PacketMask packets, PortIndex /*port*/) noexcept override {
    for (const unsigned i : Bits(packets))
      answers[i].assign(reinterpret_cast<const char*>(burst.data[i]), burst.length[i]);
  }

  std::optional<uint64_t> now = 0;
  std::map<unsigned, Bytes> answers;  // to the last burst, by packet

 private:
  Worker worker_;
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  uint32_t sequence_ = 0;
};

class Challenge : public testing::Test {
 protected:
  void load(const std::string& text, unsigned workers = 1) {
    gate.reset();
    rules = std::make_unique<InForce>(two_ports(text), workers);
    gate = std::make_unique<Gate>(rules->policy);
  }
  void SetUp() override { load(challenging()); }

  uint64_t count(std::string_view event) const {
    const YamlDocument stats(counters_json(rules->policy));
    return std::stoull(std::string(stats.root().find("challenge")->find(event)->text()));
  }

  std::unique_ptr<InForce> rules;
  std::unique_ptr<Gate> gate;
};

TEST_F(Challenge, AnswersInsidePppoeButNotBehindLabels) {
  for (const Client& client : {nth_client(1), nth_client(2, true)}) {
    const auto packet_of = [&](const Bytes& frame) {
      return Layer{client.is_ipv6() ? 0x86ddU : 0x0800U, frame.substr(14)};
    };
    const Layer syn = client.is_ipv6()
                          ? ipv6(tcp(client.port, 80, kSyn, "data"), {client.address, client.server})
                          : ipv4(tcp(client.port, 80, kSyn, "data"), {client.address, client.server});
    EXPECT_FALSE(gate->passes(ethernet(mpls(16, syn))));
    EXPECT_TRUE(gate->answers.empty());
    EXPECT_FALSE(gate->passes(ethernet(pppoe(9, syn), {.vlans = {5, 6}})));
    const Bytes answer = gate->answers.at(0);
    EXPECT_EQ(answer, ethernet(pppoe(9, packet_of(client.expected_challenge(answer))),
                               {0x020000000001, 0x020000000002, {5, 6}}));
    gate->passes(ethernet(pppoe(9, packet_of(client.reset(cookie_in(answer))))));
    EXPECT_TRUE(gate->knows(client));
  }
}

TEST_F(Challenge, MixedBurstsAreAnsweredAndProvenAsEachPacketWouldBe) {
  gate->now.reset();
  std::mt19937 random(1);
  for (unsigned round = 0; round < 20; ++round) {
    std::vector<Client> clients;
    std::vector<Bytes> frames;
    std::vector<uint32_t> sequences;
    PacketMask syns = 0;
    for (unsigned i = 0; i < kMaxBurst; ++i) {
      Client& client = clients.emplace_back(nth_client(round * kMaxBurst + i, random() % 2 == 0));
      client.port = random();
      client.vlans.resize(random() % 3, 100 + i);
      syns |= PacketMask{random() % 4 != 0} << i;
      frames.push_back(client.segment((syns >> i & 1) != 0 ? kSyn : kAck, sequences.emplace_back(random())));
    }
    ASSERT_EQ(gate->send_all(frames), ~syns);
    ASSERT_EQ(gate->answers.size(), std::popcount(syns));

    std::vector<Bytes> replies = frames;
    PacketMask honest = 0;
    for (const auto& [i, answer] : gate->answers) {
      ASSERT_EQ(answer, clients[i].expected_challenge(answer));
      ASSERT_LE(answer.size(), frames[i].size());
      ASSERT_GE(static_cast<int32_t>(sequences[i] - cookie_in(answer)), 0) << "it must lie behind the window";
      const bool right = random() % 2 == 0;
      honest |= PacketMask{right} << i;
      replies[i] = clients[i].reset(cookie_in(answer) ^ (right ? 0 : 1U << random() % 31));
    }
    ASSERT_EQ(gate->send_all(replies), ~honest);
    for (const unsigned i : Bits(syns)) frames[i] = clients[i].syn(sequences[i] + 1);
    ASSERT_EQ(gate->send_all(frames), ~syns | honest);
  }
  EXPECT_EQ(count("answered"), count("proven"));
  EXPECT_EQ(rules->dropped_for(DropCause::CookieReset), count("answered"));
  EXPECT_EQ(rules->dropped_for(DropCause::Challenged), count("sent"));
}

TEST_F(Challenge, ACookieFitsOnlyItsAddressesAndPorts) {
  for (const Client& client : {Client(), Client{"2001:db8::1"}}) {
    const uint32_t cookie = gate->cookie_for(client);
    std::vector<Client> others = {{client.address, 1025}};
    const auto strangers = client.is_ipv6() ? std::vector<std::string>{"2001:db9::1", "2001:db8:1::1",
                                                                       "2001:db8::1:0:1", "2001:db8::2"}
                                            : std::vector<std::string>{"192.0.2.2"};
    for (const std::string& address : strangers) others.push_back({address});
    for (const char* server : {"2001:db9:c::1", "2001:db8:d::1", "2001:db8:c::1:0:1", "2001:db8:c::2"})
      others.push_back({client.address, 1024, {}, client.is_ipv6() ? server : "198.51.100.2"});
    for (const Client& other : others) {
      EXPECT_TRUE(gate->passes(other.reset(cookie))) << other.address << ' ' << other.server;
      EXPECT_FALSE(gate->knows(other));
    }
    EXPECT_TRUE(gate->passes(client.segment(kAck, cookie)));
    EXPECT_FALSE(gate->knows(client));

    EXPECT_FALSE(gate->passes(client.segment(kRst | kAck, cookie)));
    EXPECT_TRUE(gate->knows(others.front()));
    EXPECT_TRUE(gate->knows(others.back()));
    for (const std::string& address : strangers) EXPECT_FALSE(gate->knows({address}));
  }
}

TEST_F(Challenge, CookiesAreSecretAndRotateAndProofsEnd) {
  std::set<uint32_t> cookies;
  for (int run = 0; run < 3; ++run) {
    load(challenging() + "challenge: {remember: 1m}");
    cookies.insert(gate->cookie_for({}) & INT32_MAX);
  }
  EXPECT_EQ(cookies.size(), 3);

  for (unsigned n = 0; n < 30; ++n) {
    gate->wait(1700 * kMillisecond);
    const uint32_t cookie = gate->cookie_for(nth_client(n));
    const bool in_time = n % 2 == 0;
    gate->wait(in_time ? 10 * kSecond : 20 * kSecond);
    gate->passes(nth_client(n).reset(cookie));
    EXPECT_EQ(gate->knows(nth_client(n)), in_time) << n;
  }

  gate->prove({});
  gate->wait(58 * kSecond);
  EXPECT_TRUE(gate->knows({}));
  gate->wait(3 * kSecond);
  EXPECT_FALSE(gate->knows({}));
}

TEST_F(Challenge, StartsAboveItsRateAndStopsAgain) {
  load(challenging("100"));
  unsigned next = 0;
  const auto passing = [&](unsigned syns, uint64_t gap) {
    unsigned passed = 0;
    for (unsigned n = 0; n < syns; ++n, gate->wait(gap)) passed += gate->knows(nth_client(next++)) ? 1 : 0;
    return passed;
  };
  EXPECT_EQ(passing(500, 10 * kMillisecond), 500);
  gate->wait(kSecond);
  EXPECT_EQ(passing(100, 0), 100);
  gate->wait(1550 * kMillisecond);
  EXPECT_EQ(passing(3000, kMillisecond), 100);
  gate->wait(kSecond);
  EXPECT_EQ(passing(1, 0), 0);
  gate->wait(2 * kSecond);
  EXPECT_EQ(passing(50, 0), 50);
  gate->wait(kSecond);
  EXPECT_EQ(passing(600, 8 * kMillisecond), 100);
}

TEST_F(Challenge, ARepeatCountsAfterAboutASecond) {
  const std::pair<uint64_t, bool> waits[] = {{10, false},  {600, false}, {950, true},  {1050, true},
                                             {2000, true}, {3050, true}, {3600, false}};
  unsigned n = 0;
  for (const auto& [wait, counts] : waits) {
    for (int phase = 0; phase < 10; ++phase, gate->wait(13 * kMillisecond)) {
      const Client client = nth_client(++n, phase % 2 == 0);
      EXPECT_FALSE(gate->passes(client.syn()));
      gate->wait(wait * kMillisecond);
      EXPECT_FALSE(gate->passes(client.syn(1001))) << "another SYN";
      EXPECT_EQ(gate->passes(client.syn()), counts) << wait;
      EXPECT_EQ(gate->knows({client.address, 2000}), counts) << wait;
    }
  }
  for (int again = 0; again < 50; ++again, gate->wait(100 * kMillisecond))
    EXPECT_FALSE(gate->passes(Client().syn()));
}

TEST_F(Challenge, AFloodThatRepeatsItselfGetsOnlyTheBudget) {
  for (const uint64_t budget : {0, 20}) {
    load(challenging() + fmt::format("challenge: {{repeats: {}}}", budget));
    uint64_t passed = 0;
    for (unsigned n = 0; n < 2500; ++n, gate->wait(2 * kMillisecond))
      passed += gate->passes(nth_client(n % 500).syn()) ? 1 : 0;
    EXPECT_NEAR(passed, 5 * budget, budget != 0 ? 2 : 0);
    // Nor does it free the addresses that got in.
    for (unsigned n = 0; n < 500; ++n)
      EXPECT_LE(passed += gate->knows(nth_client(n)) ? 1 : 0, 5 * budget + 2);
    EXPECT_EQ(count("repeated"), passed);
  }
}

TEST_F(Challenge, IsLimitedForEachSourceAndInAll) {
  for (int n = 0; n < 1000; ++n, gate->wait(2 * kMillisecond)) gate->knows({});
  EXPECT_NEAR(count("sent"), 300, 1);
  EXPECT_EQ(count("sent") + count("limited"), 1000);
  gate->prove(nth_client(1));
  EXPECT_TRUE(gate->knows(nth_client(1)));

  load(challenging() + "challenge: {pps: 10}");
  gate->now.reset();
  std::vector<Bytes> frames;
  frames.reserve(kMaxBurst);
  for (unsigned n = 0; n < kMaxBurst; ++n) frames.push_back(nth_client(n).syn());
  EXPECT_EQ(gate->send_all(frames), 0);
  EXPECT_EQ(gate->answers.size(), 10);
}

TEST_F(Challenge, ForgedSourcesTakeNoRoomAndRealOnesDisplaceTheOldest) {
  load(challenging() + "challenge: {sources: 4, per_source: 1M}");
  for (unsigned n = 0; n < 4; ++n, gate->wait(kSecond)) gate->prove(nth_client(n));
  for (unsigned n = 100; n < 2100; ++n, gate->wait(kMillisecond)) ASSERT_FALSE(gate->knows(nth_client(n)));
  for (unsigned n = 0; n < 4; ++n) EXPECT_TRUE(gate->knows(nth_client(n)));
  gate->prove(nth_client(4));
  for (unsigned n = 0; n < 5; ++n) EXPECT_EQ(gate->knows(nth_client(n)), n != 0);
}

TEST_F(Challenge, AnswersNobodyWhoIsNotOneHost) {
  for (const Bytes& frame :
       {Client{"224.0.0.1"}.syn(), Client{"127.0.0.1"}.syn(), Client{"0.0.0.0"}.syn(), Client{"::"}.syn(),
        Client{"ff02::1"}.syn(), Client{"192.0.2.1", 1, {}, "255.255.255.255"}.syn(),
        ethernet(ipv4(tcp(1, 80)), {.dst = 0xffffffffffff}), Client().segment(kSyn | kRst, 1)}) {
    EXPECT_FALSE(gate->passes(frame));
    EXPECT_THAT(gate->answers, testing::IsEmpty());
  }
  EXPECT_EQ(count("unanswerable"), 8);
}

TEST_F(Challenge, IsSmallerThanASynWithOptionsAndLeavesOtherPacketsAlone) {
  load("stages: [{name: s, rules: [{actions: [{challenge_syn: {above: 0}}], verdict: next}]}]");
  EXPECT_EQ(gate->send_all({ethernet(ipv4(tcp(1024, 80, kSyn | 0xc1, "data"), {.options = Bytes(8, 1)})),
                            ethernet(ipv6(extension(60, tcp(1024, 80)), {.dst = "2001:db8:c::1"})),
                            ethernet(ipv4(udp(1, 2))), ethernet(arp(1)), Client().segment(kSyn | kAck, 1),
                            ethernet(ipv4(tcp(1, 2), {.fragment = 185}))}),
            0b111100);
  ASSERT_EQ(gate->answers.size(), 2);
  EXPECT_EQ(gate->answers[0], Client().expected_challenge(gate->answers[0]));
  EXPECT_EQ(gate->answers[1], Client{"2001:db8::1"}.expected_challenge(gate->answers[1]));
}

TEST_F(Challenge, GoesByThePacketAsItCameAndMakesNoConnection) {
  load(R"(
flow_cache: on
stages:
  - {name: resets, rules: [{name: all, match: {tcp_flags: +rst}, verdict: drop}]}
  - name: rewrite
    rules: [{actions: [pop_vlan, swap_mac, {dnat: {ip: 10.0.0.2, port: 8080}}, {snat: 10.0.0.1}], verdict: next}]
  - {name: s, rules: [{actions: [{push_vlan: 7}, {challenge_syn: {above: 0}}], verdict: {forward: lan}}]}
)");
  for (unsigned n = 0; n < 3; ++n) {
    Client client = nth_client(n + 100);
    client.vlans = {100};
    const uint32_t cookie = gate->cookie_for(client);
    EXPECT_EQ(gate->answers[0], client.expected_challenge(gate->answers[0]));
    EXPECT_THAT(counters_json(rules->policy), HasSubstr(fmt::format(R"("created":{},)", n)));
    gate->passes(client.reset(cookie + 1));  // now the cache knows where such resets go
    gate->passes(client.reset(cookie));
    EXPECT_TRUE(gate->knows(client));
  }
  EXPECT_EQ(rules->rule("resets", "all").traffic.packets, 3);
}

TEST_F(Challenge, ASynOutOfATunnelGetsInOnlyByARepeat) {
  load(R"(
stages:
  - {name: unwrap, rules: [{match: {ip_proto: ipip}, actions: [{pop_tunnel: ipip}], verdict: next}]}
  - {name: s, rules: [{actions: [{challenge_syn: {above: 0}}], verdict: tx}]}
)");
  const auto wrapped = [](const std::string& source) {
    return ethernet(ipv4({4, ipv4(tcp(1, 80), {.src = source}).bytes}));
  };
  gate->prove({});  // the tunnel's end
  EXPECT_FALSE(gate->passes(wrapped("10.0.0.1")));
  EXPECT_THAT(gate->answers, testing::IsEmpty());
  gate->wait(kSecond);
  EXPECT_EQ(gate->send_all({wrapped("10.0.0.1"), wrapped("10.0.0.2")}), 0b01);
}

TEST_F(Challenge, WorkersShareTheirProofs) {
  constexpr unsigned kWorkers = 3;
  constexpr unsigned kEach = 200;
  load(challenging(), kWorkers);
  std::vector<Bytes> resets;
  resets.reserve(size_t{kWorkers} * kEach);
  for (unsigned n = 0; n < kWorkers * kEach; ++n)
    resets.push_back(nth_client(n).reset(gate->cookie_for(nth_client(n))));
  {
    std::vector<std::jthread> threads;
    threads.reserve(kWorkers);
    for (unsigned worker = 0; worker < kWorkers; ++worker) {
      threads.emplace_back([&, worker] {
        Gate own(rules->policy, worker);
        for (unsigned n = worker * kEach; n < (worker + 1) * kEach; ++n) own.passes(resets[n]);
      });
    }
  }
  for (unsigned n = 0; n < kWorkers * kEach; ++n) EXPECT_TRUE(gate->knows(nth_client(n)));
}

TEST_F(Challenge, ProofsOutlastARuleThatComesAndGoes) {
  gate->prove({});
  const Config with = two_ports(challenging());
  const RuleSpec rule = with.rules[0][0];
  const Change remove[] = {{Change::Kind::Delete, "s", rule}};
  ASSERT_THAT(rules->policy.commit({.changes = remove}), testing::IsEmpty());
  rules->policy.maintain();
  EXPECT_TRUE(gate->knows(nth_client(1)));
  const Change add[] = {{Change::Kind::Add, "s", rule}};
  ASSERT_THAT(rules->policy.commit({.changes = add}), testing::IsEmpty());
  EXPECT_FALSE(gate->knows(nth_client(1)));
  EXPECT_TRUE(gate->knows({}));
}

TEST_F(Challenge, AMonitorOnlyCounts) {
  load(challenging("0", "mode: monitor, "));
  EXPECT_THAT(rules->replay({Client().syn()}),
              ElementsAre(HasSubstr(R"("would":"drop","cause":"challenged")")));
  EXPECT_THAT(rules->replayed("pass.pcap"), ElementsAre(Client().syn()));
  EXPECT_THAT(rules->replayed("tx.pcap"), ElementsAre());
  EXPECT_EQ(rules->rule("s", "r").policed.value_or(Traffic()).packets, 1);
}

TEST_F(Challenge, AReplayCanAnswerTheChallengesOfAnother) {
  const Client client;
  rules->replay({client.syn()});
  const Bytes challenge = rules->replayed("tx.pcap").at(0);
  InForce again(two_ports(challenging()));
  EXPECT_THAT(again.replay({client.syn(), client.reset(cookie_in(challenge)), client.syn()}, kMillisecond),
              ElementsAre(HasSubstr(R"("rule":"r","cause":"challenged","answered":true)"),
                          HasSubstr(R"("rule":null,"cause":"cookie_reset")"), HasSubstr(R"("pass")")));
  EXPECT_THAT(again.replayed("tx.pcap"), ElementsAre(challenge));
  EXPECT_THAT(again.replayed("pass.pcap"), ElementsAre(client.syn()));
}

TEST_F(Challenge, IsPrintedAndExplained) {
  EXPECT_EQ(print_action(acting("{challenge_syn: {above: 10k}}").rules[0][0].treatment->actions[0]),
            "{challenge_syn: {above: 10000}}");
  const Config config =
      two_ports("challenge: {pps: 1k, per_source: 2, repeats: 0, sources: 8, remember: 1h}");
  const FileSection& section = *std::ranges::find(modules(), "challenge", &Module::name)->sections[0];
  EXPECT_EQ(section.print(config),
            "challenge: {pps: 1000, per_source: 2, repeats: 0, sources: 8, remember: 3600s}\n");
  EXPECT_EQ(section.print(rules->config), "");
  EXPECT_THAT(explain(rules->policy, "f", {}, {.frame = Client().syn()}, ExplainFormat::Text),
              HasSubstr("its source is taken to be proven"));
  EXPECT_EQ(count("sent"), 0);
}

TEST_F(Challenge, BadArgumentsAreExplained) {
  const std::pair<std::string, std::string> actions[] = {
      {"challenge_syn", "needs a rate"},
      {"{challenge_syn: 5}", "needs a rate"},
      {"{challenge_syn: {}}", "needs a rate"},
      {"{challenge_syn: {above: -1}}", "above is '-1'"},
      {"{challenge_syn: {abve: 1}}", "unknown key 'abve'"}};
  for (const auto& each : actions)
    EXPECT_THAT(input_error([&] { acting(each.first); }), HasSubstr(each.second));
  const std::pair<std::string, std::string> sections[] = {{"{pps: 0}", "pps is '0'"},
                                                          {"{sources: 1G}", "sources is '1G'"},
                                                          {"{remember: 2d}", "from 5s to 1d"},
                                                          {"{remember: soon}", "soon"}};
  for (const auto& each : sections)
    EXPECT_THAT(input_error([&] { two_ports("challenge: " + each.first); }), HasSubstr(each.second));
}

}  // namespace
}  // namespace weir::test
