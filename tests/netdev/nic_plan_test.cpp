#include "weir/netdev/nic_plan.h"

#include <gmock/gmock.h>
#include <linux/if_bonding.h>

#include "weir/base/error.h"

namespace weir {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::ThrowsMessage;

class PlanNic : public testing::Test {
 protected:
  NicPlan plan() const { return plan_nic(port, nic); }
  auto planning() const {
    return [this] { plan(); };
  }

  PortSpec port{.name = "wan", .iface = "eth0"};
  NicFacts nic{.link = {.name = "eth0", .ethernet = true, .up = true, .mtu = 1500},
               .driver = "ixgbe",
               .channels = {.combined = 4},
               .kernel = {6, 1}};
};

TEST_F(PlanNic, BindsEveryQueueByDefault) {
  EXPECT_THAT(plan().devices, ElementsAre(ElementsAre(0, 1, 2, 3)));
  EXPECT_THAT(plan().warnings, IsEmpty());
  nic.channels = {};
  EXPECT_THAT(plan().queues(), ElementsAre(0));
}

TEST_F(PlanNic, OnlyABondThatSpreadsByFlowHasItsMembersBound) {
  nic.link.kind = "bond";
  for (const uint8_t mode : {BOND_MODE_ACTIVEBACKUP, BOND_MODE_8023AD, BOND_MODE_ALB}) {
    nic.link.bond_mode = mode;
    EXPECT_EQ(can_bind_members(port, nic.link), mode != BOND_MODE_ALB);
  }
  EXPECT_EQ(plan().mode, XdpMode::Generic);
  EXPECT_TRUE(plan().merges_if_generic);
  port.mode = XdpMode::Native;
  EXPECT_THAT(planning(), ThrowsMessage<Error>(HasSubstr("balance-alb")));
}

TEST_F(PlanNic, VirtioWithFixedOffloadsGetsOnlyGenericMode) {
  EXPECT_FALSE(plan().merges_if_generic);
  nic.driver = "virtio_net";
  nic.fixed_offloads = true;
  EXPECT_EQ(plan().mode, XdpMode::Generic);
  EXPECT_TRUE(plan().merges_if_generic);
  port.mode = XdpMode::Native;
  EXPECT_THAT(planning(), ThrowsMessage<Error>(HasSubstr("hypervisor")));
}

TEST_F(PlanNic, KnowsFromWhichCpusADriverTakesRedirectedFrames) {
  for (const auto& [driver, cpus] : {std::pair("ixgbe", kAnyCpu), {"mlx5_core", 4}, {"i40e", 0}}) {
    nic.driver = driver;
    EXPECT_EQ(plan().redirect_cpus, cpus) << driver;
  }
}

TEST_F(PlanNic, GivesEachQueueOfAVethItsOwnDevice) {
  nic.channels = {.receive_only = 2};
  EXPECT_THAT(plan().devices, ElementsAre(ElementsAre(0), ElementsAre(1)));
}

TEST_F(PlanNic, PutsAtMostSixteenQueuesOnADevice) {
  nic.channels.combined = 40;
  EXPECT_THAT(plan().devices, ElementsAre(SizeIs(16), SizeIs(16), SizeIs(8)));
}

TEST_F(PlanNic, NamesTheQueuesThatGoUnfiltered) {
  nic.channels.combined = 8;
  port.queues = {1, 2, 4};
  EXPECT_THAT(plan().devices, ElementsAre(ElementsAre(1, 2), ElementsAre(4)));
  EXPECT_THAT(plan().warnings, ElementsAre(AllOf(HasSubstr("queues 0, 3, 5-7"), HasSubstr("unfiltered"))));
}

TEST_F(PlanNic, RefusesQueuesThatItCannotBind) {
  port.queues = {0, 4};
  EXPECT_THAT(planning(), ThrowsMessage<InputError>(HasSubstr("no queue 4; it has queues 0-3")));
  port.queues = {};
  nic.channels.combined = kMaxQueues + 1;
  EXPECT_THAT(planning(), ThrowsMessage<Error>(HasSubstr("ethtool -L eth0")));
}

TEST_F(PlanNic, RefusesWhatIsNotEthernet) {
  nic.link.ethernet = false;
  EXPECT_THAT(planning(), ThrowsMessage<InputError>(HasSubstr("not an Ethernet interface")));
}

TEST_F(PlanNic, WarnsOfAnInterfaceThatIsDown) {
  nic.link.up = false;
  EXPECT_THAT(plan().warnings, ElementsAre(HasSubstr("ip link set eth0 up")));
}

TEST_F(PlanNic, KnowsEachDriversMtuLimit) {
  const std::tuple<std::string, XdpMode, unsigned> limits[] = {{"veth", XdpMode::Auto, 3498},
                                                               {"i40e", XdpMode::Auto, 3046},
                                                               {"i40e", XdpMode::ZeroCopy, 3046},
                                                               {"i40e", XdpMode::Generic, 3498},
                                                               {"mlx5_core", XdpMode::ZeroCopy, 3498}};
  for (const auto& [driver, mode, limit] : limits) {
    SCOPED_TRACE(driver);
    nic.driver = driver;
    port.mode = mode;
    nic.link.mtu = limit;
    EXPECT_NO_THROW(plan());
    nic.link.mtu = limit + 1;
    EXPECT_THAT(planning(), ThrowsMessage<Error>(AllOf(HasSubstr("MTU is " + std::to_string(limit + 1)),
                                                       HasSubstr("mtu " + std::to_string(limit)))));
  }
}

TEST_F(PlanNic, WarnsThatI40eResets) {
  nic.driver = "i40e";
  EXPECT_THAT(plan().warnings, ElementsAre(HasSubstr("resets the port")));
  EXPECT_TRUE(plan().rx_dropped_is_loss);
}

TEST_F(PlanNic, ZeroCopyHasALowerMtuFromLinux612) {
  port.mode = XdpMode::ZeroCopy;
  nic.kernel = {6, 12};
  nic.link.mtu = 3430;
  EXPECT_NO_THROW(plan());
  ++nic.link.mtu;
  EXPECT_THAT(planning(), ThrowsMessage<Error>(HasSubstr("mtu 3430")));
}

TEST_F(PlanNic, WarnsOfFirmwareThatEatsLldp) {
  nic.firmware_lldp = true;
  EXPECT_THAT(plan().warnings, Contains(HasSubstr("eth0 disable-fw-lldp on")));
}

TEST_F(PlanNic, StopsOnlyTheOffloadsThatAlterFrames) {
  nic.offloads = {{"rx-checksum", true}, {"rx-vlan-hw-parse", true},  {"rx-lro", true},
                  {"rx-gro", true},      {"tx-vlan-hw-insert", true}, {"rx-gro-hw", true}};
  EXPECT_THAT(plan().offloads_to_stop, ElementsAre("rx-vlan-hw-parse", "rx-lro", "rx-gro-hw"));
}

TEST_F(PlanNic, RefusesADriverThatAlwaysStripsTags) {
  nic.offloads = {{"rx-vlan-hw-parse", false}};
  EXPECT_THAT(planning(), ThrowsMessage<Error>(HasSubstr("strips VLAN tags")));
}

}  // namespace
}  // namespace weir
