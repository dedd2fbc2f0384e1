// A bond as a port, and VLAN interfaces on top of one. `left` has the bond's other end.
#include <fmt/core.h>

#include <csignal>

#include "tests/guest/cards.h"

namespace weir::test {
namespace {

const std::string kBondRules = R"(version: 1
ports: [{name: wan, iface: wan}]
stages:
  - name: edge
    rules:
      - {name: closed, match: {ip_proto: udp, src_port: 1000-1999}, verdict: drop}
      - {name: bounce, match: {ip_proto: udp, src_port: 2000-2999}, actions: [swap_mac], verdict: tx}
      - {name: by-worker, match: {ip_proto: udp, src_port: 3000-3049}, actions: [{police: {pps: 10M}}], verdict: pass}
default: pass
)";

// Runs its checks on whatever kind of cable the base has.
template <class Base>
class BondOf : public Base {
 protected:
  using Base::daemon, Base::left, Base::middle;

  void SetUp() override {
    this->make_hosts();
    for (const char* number : {"0", "1"})
      this->cable(std::string("member") + number, *left, std::string("peer") + number);
  }

  void make_bond(const std::string& mode, std::initializer_list<unsigned> members = {0, 1}) {
    const std::string options = " type bond miimon 50 lacp_rate fast xmit_hash_policy layer3+4 mode " + mode;
    const std::string used = mode == "802.3ad" ? options : " type bond miimon 50 mode " + mode;
    middle->space.run("ip link add wan" + used);
    left->space.run("ip link add eth0" + used);
    this->give_address(*middle, "wan");
    this->give_address(*left, "eth0");
    for (const unsigned number : members) join(number);
  }
  void join(unsigned number) {
    middle->space.run(fmt::format("ip link set member{} master wan", number));
    left->space.run(fmt::format("ip link set peer{} master eth0", number));
  }
  std::string member(unsigned number, const std::string& key) {
    return fmt::format("/ports/0/members/{}/{}", number, key);
  }
  void wait_for_active(unsigned number) {
    ASSERT_TRUE(eventually([&] { return daemon->status().flag(member(number, "active")); }))
        << daemon->weirctl({"status"}).out;
  }

  // A hundred flows each are dropped, passed and bounced.
  void expect_filtering() {
    ASSERT_TRUE(this->ping(*left, middle->address)) << daemon->weirctl({"status"}).out;
    const Wire wire(left->space, "eth0");
    const uint64_t sent_before = daemon->stats().number("/ports/0/tx/packets");
    for (uint16_t flow = 0; flow < 100; ++flow) {
      wire.send(this->datagram(*middle, 1000 + flow, "forbidden"));
      wire.send(this->datagram(*middle, 2000 + flow, "bounced"));
      wire.send(this->datagram(*middle, 3000 + flow, "passed"));
    }
    for (unsigned passed = 0; passed < 100; ++passed) {
      char payload[16];
      ASSERT_TRUE(is_readable(middle->sink.get(), kLongWait)) << passed;
      ASSERT_EQ(recv(middle->sink.get(), payload, sizeof payload, 0), 6);
    }
    for (unsigned bounced = 0; bounced < 100;) {
      const auto frame = wire.receive();
      ASSERT_TRUE(frame) << bounced;
      bounced += frame->find("bounced") != Bytes::npos ? 1 : 0;
    }
    EXPECT_FALSE(is_readable(middle->sink.get(), std::chrono::milliseconds(100)));
    EXPECT_TRUE(
        eventually([&] { return daemon->stats().number("/ports/0/tx/packets") == sent_before + 100; }));
  }
};

class Bond : public BondOf<Lab> {};

TEST_F(Bond, LacpUsesBothMembersAndSurvivesTheLossOfOne) {
  make_bond("802.3ad");
  start(kBondRules + "host: [arp]\n");
  for (const unsigned number : {0, 1}) {
    wait_for_active(number);
    EXPECT_EQ(daemon->status().string(member(number, "mode")), "native");
  }
  ASSERT_TRUE(
      eventually([&] { return left->space.run("ip -d link show").find("BACKUP") == std::string::npos; }));
  expect_filtering();
  for (const unsigned number : {0, 1}) EXPECT_GT(daemon->status().number(member(number, "rx/packets")), 20);
  expect_transfer(*left, *middle, 5001, 1 << 20);

  left->space.run("ip link set peer0 down");
  ASSERT_TRUE(eventually([&] { return !daemon->status().flag(member(0, "link_up")); }));
  expect_filtering();
  middle->space.run("ip link delete member0");
  expect_filtering();
  EXPECT_EQ(daemon->weirctl({"status"}).status, 0);
}

TEST_F(Bond, LacpGoesOnUnderADefaultOfDropAndForwardedFlowsAreSpread) {
  make_bond("802.3ad");
  Lab::cable("lan", *right, "eth0");
  give_address(*right, "eth0");
  middle->space.run("ip link set lan up");
  start(kBothPorts +
        "stages: [{name: s, rules: [{match: {in_port: lan}, verdict: {forward: wan}}]}]\ndefault: drop");
  for (const unsigned number : {0, 1}) wait_for_active(number);
  const uint64_t lacp = daemon->stats().number("/host/packets");
  EXPECT_TRUE(eventually([&] { return daemon->stats().number("/host/packets") >= lacp + 4; }));
  const Wire wire(right->space, "eth0");
  for (uint16_t flow = 0; flow < 100; ++flow) {
    wire.send(ethernet(ipv4(udp(flow + 1, kSinkPort), {.src = right->address, .dst = left->address}),
                       {.dst = left->mac, .src = right->mac}));
  }
  ASSERT_TRUE(eventually([&] { return daemon->stats().number("/ports/0/tx/packets") == 100; }));
  for (const unsigned number : {0, 1}) EXPECT_GT(daemon->status().number(member(number, "tx/packets")), 20);
}

TEST_F(Bond, ActiveBackupIgnoresTheBackupUntilItTakesOver) {
  make_bond("active-backup");
  start(kBondRules);
  wait_for_active(0);
  expect_filtering();
  const Json before = daemon->stats();
  for (const uint16_t dropped_bounced_or_passed : {1000, 2000, 4000})
    Wire(left->space, "peer1").send(datagram(*middle, dropped_bounced_or_passed));
  EXPECT_TRUE(eventually([&] {
    return daemon->stats().number("/ports/0/standby/packets") >=
           before.number("/ports/0/standby/packets") + 3;
  }));
  const std::string closed = before.rule("closed") + "/packets";
  EXPECT_EQ(daemon->stats().number(closed), before.number(closed));
  EXPECT_EQ(daemon->status().number(member(1, "tx/packets")), 0);

  left->space.run("ip link set peer0 down");
  wait_for_active(1);
  expect_filtering();
  EXPECT_EQ(daemon->status().number(member(1, "tx/packets")), 100);
}

TEST_F(Bond, AMemberThatJoinsLaterIsFilteredToo) {
  make_bond("active-backup", {0});
  start(kBondRules);
  join(1);
  ASSERT_TRUE(eventually([&] { return daemon->status().size("/ports/0/members") == 2; }));
  middle->space.run("ip link delete member0");
  wait_for_active(0);
  EXPECT_EQ(daemon->status().string(member(0, "iface")), "member1");
  expect_filtering();
  expect_transfer(*left, *middle, 5001, 1 << 20);
}

TEST_F(Bond, AnotherModeGetsGenericXdp) {
  make_bond("balance-tlb", {0});
  start(kBondRules);
  EXPECT_EQ(daemon->status().string("/ports/0/mode"), "generic");
  expect_filtering();
  expect_transfer(*left, *middle, 5001, 1 << 20);
}

class CardBond : public BondOf<Cards> {};

TEST_P(CardBond, FailsOver) {
  make_bond("active-backup");
  start(kBondRules);
  EXPECT_EQ(daemon->status().string("/ports/0/mode"), GetParam().mode);
  for (const unsigned number : {0, 1})
    ASSERT_TRUE(eventually([&] { return daemon->status().flag(member(number, "link_up")); }));
  for (const unsigned number : {0, 1}) {
    if (number == 1) set_cable(0, false);
    if (number == 0) middle->space.run("ip link set wan type bond active_slave member0");
    left->space.run(fmt::format("ip link set eth0 type bond active_slave peer{}", number));
    wait_for_active(number);
    expect_filtering();
  }
  set_cable(0, true);
}

INSTANTIATE_TEST_SUITE_P(Virtio, CardBond, testing::Values(kVirtio));
INSTANTIATE_TEST_SUITE_P(ZeroCopy, CardBond, testing::Values(kIgb));

class Vlan : public Cards {
 protected:
  void SetUp() override {
    Cards::SetUp();
    for (const auto& [host, iface] : {std::pair(left.get(), "eth0"), std::pair(middle.get(), "wan")}) {
      host->space.run(fmt::format("ip address flush dev {}", iface));
      host->space.run(fmt::format("ip link add tagged link {} up type vlan id 100", iface));
      host->space.run(fmt::format("ip address add {}/24 dev tagged", host->address));
    }
  }
  void expect_filtering() {
    wait_for_links(1);
    expect_transfer(*left, *middle, 5001, 1 << 20);
    const Wire wire(left->space, "eth0");
    wire.send(datagram(*middle, 1000, "forbidden", {100}));
    wire.send(datagram(*middle, 3000, "passed", {100}));
    char payload[16];
    ASSERT_TRUE(is_readable(middle->sink.get(), kLongWait));
    EXPECT_EQ(recv(middle->sink.get(), payload, sizeof payload, 0), 6);
    EXPECT_TRUE(eventually([&] { return daemon->stats().number("/rules/0/packets") == 1; }));
  }
};

TEST_P(Vlan, AnInterfaceOnTopOfAPortGetsWhatIsPassed) {
  start(kBondRules);
  expect_filtering();
}

TEST_P(Vlan, AnInterfaceCanBeAPortItself) {
  start("version: 1\nports: [{name: wan, iface: tagged}]\n" + kBondRules.substr(kBondRules.find("stages")));
  expect_filtering();
}

INSTANTIATE_TEST_SUITE_P(Virtio, Vlan, testing::Values(kVirtio));
INSTANTIATE_TEST_SUITE_P(ZeroCopy, Vlan, testing::Values(kIgb));

}  // namespace
}  // namespace weir::test
