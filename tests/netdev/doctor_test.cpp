// The doctor's decisions, on made-up hosts.
#include <gmock/gmock.h>

#include "tests/support/process.h"
#include "weir/base/shell.h"
#include "weir/netdev/doctor/diagnosis.h"

namespace weir::doctor {
namespace {

// Two nodes of four CPUs, with a well set up card on the second.
struct Patient {
  explicit Patient(const char* driver) {
    for (unsigned cpu = 0; cpu < 8; ++cpu) host.cpu_nodes[cpu] = cpu < 4 ? 0 : 1;
    nic.driver = driver;
  }

  // Each finding that is not ok, as "LEVEL CHECK: COMMAND".
  std::string faults() {
    nic.kernel = host.kernel;
    std::string text;
    for (const Finding& each : diagnose(host, intent)) {
      if (each.level != Level::Ok)
        text += (each.level == Level::Fail ? "fail " : "warn ") + each.check + ": " + each.command;
    }
    return text;
  }

  HostFacts host{
      .kernel = {6, 1},
      .huge_pages = {{0, {}}, {1, {1024, 512}}},
      .isolated = {4, 5, 6, 7},
      .ports = {{.spec = {.name = "wan", .iface = "eth0"},
                 .nic = {.link = {.name = "eth0", .ethernet = true, .up = true, .carrier = true, .mtu = 1500},
                         .channels = {.combined = 4, .most_combined = 64},
                         .numa_node = 1},
                 .rss_queues = {0, 1, 2, 3}}}};
  Intent intent{.file = "my rules.yaml", .lcores = {0, 4, 5, 6, 7}};
  PortFacts& port = host.ports[0];
  NicFacts& nic = port.nic;
};

struct Illness {
  void (*cause)(Patient&);
  const char* faults;
};

void expect_faults(const char* driver, std::initializer_list<Illness> illnesses) {
  for (const Illness& illness : illnesses) {
    Patient patient(driver);
    illness.cause(patient);
    EXPECT_EQ(patient.faults(), illness.faults) << driver << ", row " << &illness - illnesses.begin();
  }
}

// clang-format off
TEST(Doctor, JudgesTheHost) {
  expect_faults("i40e", {
    {[](Patient&) {}, ""},
    {[](Patient& p) { p.intent.lcores = {}; }, ""},
    {[](Patient& p) { p.host.kernel = {6, 0}; }, "fail kernel: apt install linux-image-amd64"},
    {[](Patient& p) { p.host.trial = {70000, true}; }, ""},
    {[](Patient& p) { p.host.trial = {0, false, "refused"}; }, "fail verifier: "},
    {[](Patient& p) { p.host.trial = {70000, false, "no driver"}; }, "fail trial: "},
    {[](Patient& p) { p.host.trial = {70000}; }, "warn trial: "},
    {[](Patient& p) { p.nic.firmware_lldp = true; }, "warn lldp: ethtool --set-priv-flags eth0 disable-fw-lldp on"},
    {[](Patient& p) { p.nic.channels = {.receive_only = 33}; p.host.huge_pages[1] = {9000, 0}; }, "fail devices: "},
    {[](Patient& p) { p.host.af_xdp = false; }, "fail kernel: apt install linux-image-amd64"},
    {[](Patient& p) { p.host.root = false; p.host.missing_capabilities = "CAP_NET_RAW"; },
     "fail privileges: sudo weir -l 0,4-7 -- --config 'my rules.yaml'"},
    {[](Patient& p) { p.host.can_lock_memory = false; }, "fail locked-memory: prlimit --pid $$ --memlock=unlimited"},
    {[](Patient& p) { p.host.tun = false; }, "fail pass: modprobe tun"},
    {[](Patient& p) { p.host.missing_modules = {"cls_u32"}; }, "fail pass: apt install linux-image-amd64"},
    {[](Patient& p) { p.host.missing_group = "ops"; }, "fail group: groupadd --system ops"},
    {[](Patient& p) { p.host.place_for_pins = false; }, ""},
    {[](Patient& p) { p.host.huge_pages[1] = {}; p.host.transparent_huge_pages = true; }, ""},
    {[](Patient& p) { p.host.hugetlbfs = false; },
     "fail huge-pages: mkdir -p /dev/hugepages && mount -t hugetlbfs none /dev/hugepages"},
    {[](Patient& p) { p.host.isolated = {1, 4}; },
     "warn isolation: mkdir -p /etc/default/grub.d && echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX isolcpus=1,4-7\"' "
     "> /etc/default/grub.d/weir.cfg && update-grub"},
    {[](Patient& p) { p.host.isolated = {}; p.intent.run.idle = Idle::Sleep; }, ""},
    {[](Patient& p) { p.intent.lcores = {0, 5, 6, 7, 8}; }, "fail lcores: weir -l 0,4-7 -- --config 'my rules.yaml'"},
    {[](Patient& p) { p.intent.lcores = {0, 3, 4, 5, 6}; p.host.isolated.insert(3); },
     "warn numa: weir -l 0,4-7 -- --config 'my rules.yaml'"}});
}

TEST(Doctor, JudgesEitherCard) {
  for (const char* driver : {"i40e", "mlx5_core"}) expect_faults(driver, {
    {[](Patient& p) { p.port.spec.mode = XdpMode::ZeroCopy; p.port.xdp = XdpSupport(); }, ""},
    {[](Patient& p) { p.port.spec.mode = XdpMode::ZeroCopy; p.port.grants_zero_copy = false; }, "fail driver: "},
    {[](Patient& p) { p.nic.rx_ring = 4096; }, "warn ring: ethtool -G eth0 rx 1024"},
    {[](Patient& p) { p.port.master = {.name = "bond0", .kind = "bond"}; p.port.master_is_port = true; }, ""},
    {[](Patient& p) { p.port.absent = "no such interface"; }, "fail interface: "},
    {[](Patient& p) { p.nic.link.up = false; p.nic.link.name = "it's;$x"; }, R"(warn interface: ip link set dev 'it'\''s;$x' up)"},
    {[](Patient& p) { p.nic.channels.combined = 2; }, "warn channels: ethtool -L eth0 combined 4"},
    {[](Patient& p) { p.nic.channels.combined = 8; }, "warn channels: ethtool -L eth0 combined 4"},
    {[](Patient& p) { p.port.spec.queues = {0, 1, 2, 5}; }, "fail channels: ethtool -L eth0 combined 6"},
    {[](Patient& p) { p.port.spec.queues = {0, 1, 2, 3}; p.nic.channels.combined = 5; }, ""},
    {[](Patient& p) { p.port.spec.queues = {0, 1, 2, 3}; p.nic.channels.combined = 5; p.port.rss_queues.push_back(4); },
     "warn spread: ethtool -X eth0 equal 4"},
    {[](Patient& p) { p.port.spec.queues = {1, 2, 3, 4}; p.nic.channels.combined = 5; },
     "warn spread: ethtool -X eth0 weight 0 1 1 1 1"},
    {[](Patient& p) { p.nic.offloads = {{"rx-lro", true}, {"rx-gro", true}, {"rx-vlan-hw-parse", true}}; },
     "warn offloads: ethtool -K eth0 rx-lro off rx-vlan-hw-parse off"},
    {[](Patient& p) { p.nic.offloads = {{"rx-vlan-hw-parse", false}}; }, "fail offloads: "},
    {[](Patient& p) { p.port.master = {.name = "bond0", .kind = "bond"}; p.port.fellow_members = {"eth1"}; }, "warn bond: "},
    {[](Patient& p) { p.port.program = {7, "other", false, true}; }, "fail xdp-program: ip link set dev eth0 xdpgeneric off"},
    {[](Patient& p) { p.port.program = {7, "other"}; p.port.program_link = 3; }, "fail xdp-program: bpftool link detach id 3"},
    {[](Patient& p) { p.port.program = {7, "weir", true, true}; p.port.pinned = true; }, ""},
    {[](Patient& p) { p.port.program = {7, "weir", true, true}; p.port.pinned = true; p.port.spec.mode = XdpMode::Native; },
     "fail xdp-program: weir cleanup eth0"}});
}

TEST(Doctor, KnowsWhereDriversDiffer) {
  expect_faults("i40e", {
    {[](Patient& p) { p.nic.link.mtu = 3100; }, "fail mtu: ip link set dev eth0 mtu 3046"},
    {[](Patient& p) { p.nic.link.mtu = 9000; p.port.master = {.name = "bond0", .kind = "bond"}; },
     "fail mtu: ip link set dev bond0 mtu 3046"}});
  expect_faults("mlx5_core", {
    {[](Patient& p) { p.nic.link.mtu = 3046; }, ""},
    {[](Patient& p) { p.nic.link.mtu = 3100; }, "warn layout: ip link set dev eth0 mtu 3046"},
    {[](Patient& p) { p.nic.scattered_dma = true; },
     "warn layout: mkdir -p /etc/default/grub.d && echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX iommu=pt\"' "
     "> /etc/default/grub.d/weir-iommu.cfg && update-grub"},
    {[](Patient& p) { p.nic.link.mtu = 3100; p.port.spec.mode = XdpMode::Native; }, ""},
    {[](Patient& p) { p.nic.link.mtu = 9000; }, "fail mtu: ip link set dev eth0 mtu 3498"}});
  expect_faults("other", {
    {[](Patient&) {}, "warn driver: "},
    {[](Patient& p) { p.port.spec.mode = XdpMode::Native; }, "fail driver: "},
    {[](Patient& p) { p.nic.fixed_offloads = true; p.port.spec.mode = XdpMode::Native; }, "fail driver: "},
    {[](Patient& p) { p.port.xdp = {true, false}; }, ""},
    {[](Patient& p) { p.port.xdp = {true, false}; p.port.spec.mode = XdpMode::ZeroCopy; }, "fail driver: "},
    {[](Patient& p) { p.nic.link.kind = "bond"; p.port.spec.mode = XdpMode::Native; }, "fail driver: fail bond: "}});
}
// clang-format on

TEST(Doctor, AsksForJustEnoughHugePagesOnTheCardsNode) {
  for (const auto& [free, level] : {std::pair<size_t, std::string>(0, "warn"), {20, "fail"}}) {
    Patient patient("i40e");
    patient.host.huge_pages[1] = {free, 100};
    const std::string faults = patient.faults();
    ASSERT_THAT(
        faults,
        testing::MatchesRegex(
            level + " huge-pages: echo [0-9]+ > /sys/devices/system/node/node1/.*2048kB/nr_hugepages"));
    const size_t more = std::stoul(faults.substr(faults.find("echo") + 4)) - 100;
    patient.host.huge_pages[1].free_megabytes += 2 * (more - 1);
    EXPECT_NE(patient.faults(), "");
    patient.host.huge_pages[1].free_megabytes += 2;
    EXPECT_EQ(patient.faults(), "");
  }
}

TEST(Doctor, ReadsListsOfCpus) {
  EXPECT_EQ(print_cpus(parse_cpus("7,0-2,4,5").value_or(Cpus())), "0-2,4-5,7");
  for (const char* bad : {"", "1,", "2-1", "a", "0-99999999", "1--2"}) EXPECT_FALSE(parse_cpus(bad)) << bad;
}

TEST(Doctor, AShellReadsQuotedWordsBack) {
  for (const char* word : {"eth0", "", "a b", "it's", "$HOME;*", "~", "\\\n"})
    EXPECT_EQ(test::run({"sh", "-c", "printf '<%s>' " + shell_word(word)}).out,
              std::string("<") + word + ">");
}

}  // namespace
}  // namespace weir::doctor
