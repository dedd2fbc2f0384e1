// Every verdict on a real driver, with frames compared byte for byte and every packet accounted for.
#include <fmt/core.h>
#include <linux/if_xdp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>
#include <random>
#include <set>
#include <thread>

#include "tests/guest/cards.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

// A datagram's source port chooses its rule, and spreads it over the queues. `police` keeps a late one out of
// XDP.
enum Kind : uint16_t {
  kEarlyDrop = 10000,
  kLateDrop = 15000,
  kPass = 20000,
  kHost = 25000,
  kTx = 30000,
  kForward = 35000,
  kTag = 40000,
  kLatePass = 45000
};
constexpr unsigned kPortsOfKind = 5000;

const std::string kEveryVerdict = kBothPorts + R"(
host: [arp, nd, {ip_proto: udp, src_port: 25000-29999}]
stages:
  - name: edge
    rules:
      - {name: early, match: {ip_proto: udp, src_port: 10000-14999}, verdict: drop}
      - {name: late, match: {ip_proto: udp, src_port: 15000-19999}, actions: [{police: {pps: 10M}}], verdict: drop}
      - {name: pass, match: {ip_proto: udp, src_port: 20000-24999}, verdict: pass}
      - {name: tx, match: {ip_proto: udp, src_port: 30000-34999}, actions: [swap_mac], verdict: tx}
      - {name: forward, match: {ip_proto: udp, src_port: 35000-39999}, verdict: {forward: lan}}
      - {name: tag, match: {ip_proto: udp, src_port: 40000-44999}, actions: [{push_vlan: 200}], verdict: {forward: lan}}
      - {name: late-pass, match: {ip_proto: udp, src_port: 45000-49999}, actions: [{police: {pps: 10M}}], verdict: pass}
default: drop
)";

using Frames = std::multiset<Bytes>;

// For each AF_XDP socket of a process, how many buffers the kernel has yet to take from its fill ring.
// Linux 6.1 does not show them.
std::vector<uint32_t> untaken_buffers(int pid) {
  const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  std::vector<uint32_t> counts;
  for (const auto& file : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid))) {
    const UniqueFd socket(
        static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), std::stoi(file.path().filename()), 0)));
    xdp_mmap_offsets offsets{};
    socklen_t size = sizeof offsets;
    if (getsockopt(socket.get(), SOL_XDP, XDP_MMAP_OFFSETS, &offsets, &size) != 0) continue;
    void* const ring = mmap(nullptr, 4096, PROT_READ, MAP_SHARED, socket.get(), XDP_UMEM_PGOFF_FILL_RING);
    if (ring == MAP_FAILED) continue;
    const auto* const words = static_cast<const uint32_t*>(ring);
    counts.push_back(words[offsets.fr.producer / 4] - words[offsets.fr.consumer / 4]);
    munmap(ring, 4096);
  }
  return counts;
}

class Verdicts : public Cards {
 protected:
  void start_all(const std::string& more = "") {
    start(kEveryVerdict + more);
    wait_for_links();
    for (const char* place : {"/ports/0/mode", "/ports/1/mode"})
      ASSERT_EQ(daemon->status().string(place), GetParam().mode) << daemon->process().err();
    at_left.emplace(left->space, "eth0");
    at_right.emplace(right->space, "eth0");
  }

  // Of all sizes that an Ethernet frame has.
  static Bytes payload(unsigned number) {
    Bytes bytes = "weir" + big_endian(number, 4);
    bytes.resize(number % 10 == 9 ? 1472 : 18 + number * 37 % 400, static_cast<char>(number));
    return bytes;
  }
  Bytes frame(Kind kind, unsigned number, std::vector<uint16_t> vlans = {}) const {
    const Host& to = kind == kForward || kind == kTag ? *right : *middle;
    return datagram(to, kind + number % kPortsOfKind, payload(number), std::move(vlans));
  }
  Frames send(Kind kind, unsigned count, const std::vector<uint16_t>& vlans = {}) const {
    Frames sent;
    for (unsigned number = 0; number < count; ++number)
      at_left->send(*sent.insert(frame(kind, number, vlans)));
    return sent;
  }
  static Frames receive(const Wire& wire, size_t count) {
    Frames arrived;
    while (const auto frame =
               wire.receive(arrived.size() < count ? kLongWait : std::chrono::milliseconds(100))) {
      if (frame->find("weir") != Bytes::npos) arrived.insert(*frame);
    }
    return arrived;
  }
  void expect_at_host(unsigned count) const {
    Frames expected;
    Frames arrived;
    for (unsigned number = 0; number < count; ++number) expected.insert(payload(number));
    while (is_readable(middle->sink.get(),
                       arrived.size() < count ? kLongWait : std::chrono::milliseconds(100))) {
      Bytes bytes(2000, 0);
      bytes.resize(recv(middle->sink.get(), bytes.data(), bytes.size(), 0));
      arrived.insert(bytes);
    }
    EXPECT_TRUE(arrived == expected) << arrived.size() << " of " << count << " arrived";
  }
  static uint64_t bytes_of(const Frames& frames) {
    uint64_t bytes = 0;
    for (const Bytes& frame : frames) bytes += frame.size();
    return bytes;
  }
  size_t card_ring() const {
    const std::string settings = middle->space.run("ethtool -g wan");
    return std::stoul(settings.substr(settings.find("RX:", settings.find("Current")) + 3));
  }
  uint64_t count(const std::string& place) { return daemon->stats().number(place); }
  uint64_t rule_count(const std::string& rule) {
    const Json stats = daemon->stats();
    return stats.number(stats.rule(rule) + "/packets");
  }
  void expect_count(const std::string& place, uint64_t expected) {
    EXPECT_TRUE(eventually([&] { return count(place) == expected; }))
        << place << " is " << count(place) << ", not " << expected;
  }

  void expect_every_verdict() {
    constexpr unsigned kEach = 100;
    const Json before = daemon->stats();
    for (const Kind kind : {kEarlyDrop, kLateDrop, kPass}) send(kind, kEach);
    expect_at_host(kEach);
    for (const Kind kind : {kLatePass, kHost}) {
      send(kind, kEach);
      expect_at_host(kEach);
    }

    Frames bounced;
    for (const Bytes& sent : send(kTx, kEach))
      bounced.insert(sent.substr(6, 6) + sent.substr(0, 6) + sent.substr(12));
    EXPECT_TRUE(receive(*at_left, kEach) == bounced);

    Frames forwarded = send(kForward, kEach);
    forwarded.merge(send(kForward, kEach, {100}));
    // A card takes no full-sized frame with two tags.
    forwarded.merge(send(kForward, 9, {100, 7}));
    send(kTag, kEach);
    for (unsigned number = 0; number < kEach; ++number) forwarded.insert(frame(kTag, number, {200}));
    const Frames arrived = receive(*at_right, forwarded.size());
    EXPECT_TRUE(arrived == forwarded) << arrived.size() << " of " << forwarded.size() << " arrived";

    const auto expect_growth = [&](const std::string& place, uint64_t growth) {
      expect_count(place, before.number(place) + growth);
    };
    for (const char* rule : {"early", "late", "pass", "late-pass", "tx", "tag"})
      expect_growth(before.rule(rule) + "/packets", kEach);
    expect_growth(before.rule("forward") + "/packets", 2 * kEach + 9);
    expect_growth("/xdp/packets", kEach);
    expect_growth("/xdp_passed/packets", kEach);
    expect_growth("/ports/0/tx/packets", kEach);
    expect_growth("/ports/0/tx/bytes", bytes_of(bounced));
    expect_growth("/ports/1/tx/packets", forwarded.size());
    expect_growth("/ports/1/tx/bytes", bytes_of(forwarded));
    expect_growth("/losses/total", 0);
  }

  void expect_filter_to_hold() {
    // The card loses frames while it takes its queues back from the sockets.
    ASSERT_TRUE(eventually([&] { return settings().find("weirpass") == std::string::npos; }));
    std::this_thread::sleep_for(std::chrono::seconds(3));
    for (const Kind kind : {kEarlyDrop, kLateDrop, kPass}) send(kind, 50);
    expect_at_host(50);
  }

  std::optional<Wire> at_left, at_right;
};

TEST_P(Verdicts, AllAreCarriedOutOnEachQueueAndAgainAfterAKill) {
  const ScratchDirectory files;
  const Outcome doctor =
      Process(middle->space, {build_path("bin/weir"), "doctor", files.write("rules.yaml", kEveryVerdict)})
          .wait();
  EXPECT_EQ(doctor.status, 0) << doctor.out;
  start_all();
  expect_every_verdict();
  for (unsigned queue = 0; queue < GetParam().queues; ++queue)
    EXPECT_GT(count(fmt::format("/ports/0/queues/{}/rx/packets", queue)), 0) << "queue " << queue;
  daemon->stop(SIGKILL);
  expect_filter_to_hold();
  start_all();
  expect_every_verdict();
}

TEST_P(Verdicts, EachPacketOfABurstArrivesOrIsCountedAsLost) {
  constexpr unsigned kBurst = 8000;
  start_all();
  const Frames sent = send(kForward, kBurst);
  EXPECT_TRUE(eventually([&] { return count("/ports/1/tx/packets") + count("/losses/total") == kBurst; }))
      << daemon->weirctl({"stats"}).out;
  const Frames arrived = receive(*at_right, count("/ports/1/tx/packets"));
  EXPECT_EQ(arrived.size(), count("/ports/1/tx/packets"));
  EXPECT_EQ(bytes_of(arrived), count("/ports/1/tx/bytes"));
  EXPECT_GT(arrived.size(), 1000);
  EXPECT_TRUE(std::ranges::includes(sent, arrived));
  expect_every_verdict();
}

TEST_P(Verdicts, NothingCountsAsSentWithoutACarrier) {
  start_all();
  const uint64_t flaps = daemon->status().number("/ports/1/carrier_losses");
  set_cable(1, false);
  ASSERT_TRUE(eventually([&] { return !daemon->status().flag("/ports/1/link_up"); }));
  send(kForward, 50);
  expect_count("/ports/1/losses/tx_dropped", 50);
  EXPECT_EQ(count("/ports/1/tx/packets"), 0);
  EXPECT_EQ(daemon->status().number("/ports/1/carrier_losses"), flaps + 1);
  EXPECT_THAT(daemon->weirctl({"status"}).out, HasSubstr("DOWN"));
  EXPECT_THAT(daemon->process().err(), HasSubstr("(lan): the link is down"));
  set_cable(1, true);
  wait_for_links();
  expect_every_verdict();

  for (const char* state : {"down", "up"}) {
    for (const char* iface : {"wan", "lan"})
      middle->space.run(fmt::format("ip link set {} {}", iface, state));
  }
  wait_for_links();
  expect_every_verdict();
}

// As at boot, where weir comes ahead of the network.
TEST_P(Verdicts, StartsOnInterfacesThatAreDown) {
  for (const std::string iface : {"wan", "lan"}) middle->space.run("ip link set " + iface + " down");
  start(kEveryVerdict);
  for (const std::string iface : {"wan", "lan"}) middle->space.run("ip link set " + iface + " up");
  wait_for_links();
  at_left.emplace(left->space, "eth0");
  at_right.emplace(right->space, "eth0");
  expect_every_verdict();
}

TEST_P(Verdicts, HostTrafficGetsPastAWorkerThatTakesNothing) {
  start_all("on_exit: open\n");  // or XDP would soon stand in for the worker
  daemon->process().signal(SIGSTOP);
  send(kForward, 6000);
  send(kHost, 100);
  expect_at_host(100);
  daemon->process().signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return count("/ports/1/tx/packets") + count("/losses/total") == 6000; }))
      << daemon->weirctl({"stats"}).out;
  EXPECT_GT(count("/losses/total"), 0);
}

// The senders' offloads are on, as a neighbouring machine's are.
TEST_P(Verdicts, TcpWorksThroughPassAndForward) {
  start(kBothPorts + R"(
stages:
  - name: edge
    rules:
      - {match: {ip_proto: tcp, dst_port: 5004}, actions: [{police: {pps: 10M}}], verdict: pass}
      - {match: {dst_mac: 02:00:00:00:00:fe}, verdict: pass}
      - {match: {in_port: wan, eth_type: arp}, actions: [{mirror: lan}], verdict: pass}
      - {match: {in_port: wan, pkt_len: 0-1514}, verdict: {forward: lan}}
      - {match: {in_port: lan, pkt_len: 0-1514}, verdict: {forward: wan}}
default: drop)");
  wait_for_links();
  expect_transfer(*left, *middle, 5001, 2 << 20);
  expect_transfer(*left, *middle, 5004, 2 << 20);  // by way of a worker
  expect_transfer(*left, *right, 5002, 2 << 20);
  expect_transfer(*right, *left, 5003, 2 << 20);
  EXPECT_EQ(count("/default/packets"), 0);
  for (const Host* host : {left.get(), middle.get(), right.get()})
    EXPECT_THAT(host->space.run("nstat -asz TcpInCsumErrors"), testing::ContainsRegex("Errors +0 "));
}

TEST_P(Verdicts, TcpOfThisHostIsTrackedInXdpAndOutlastsAKill) {
  start(R"(version: 1
ports: [{name: wan, iface: wan}]
host: [arp]
stages: [{name: edge, rules: [{match: {ct_state: established}, verdict: pass}]}]
default: drop)");
  wait_for_links(1);
  const Connection connection = connect_hosts(*middle, *left, 5001);
  expect_to_carry(connection, 1 << 20);
  EXPECT_GT(count("/xdp_passed/packets"), 0);
  const Wire wire(left->space, "eth0");
  wire.send(frame(kPass, 0));
  expect_count("/default/packets", 1);
  EXPECT_EQ(count("/ports/0/rx/packets"), 0);

  daemon->stop(SIGKILL);
  expect_to_carry(connection, 1 << 20);
  expect_transfer(*middle, *left, 5002, 100'000);
  wire.send(frame(kPass, 1));
  expect_at_host(0);
  EXPECT_EQ(Process(middle->space, {build_path("bin/weir"), "cleanup"}).wait().status, 0);
}

// Both ends are behind the one peer card, and weir is the router between them.
TEST_P(Verdicts, TcpWorksThroughTx) {
  const Host other{.address = "192.0.2.3"};
  left->space.run("ip link add other link eth0 address 02:00:00:00:00:03 netns " + other.space.path() +
                  " type macvlan");
  other.space.run("ip link set other up");
  other.space.run("ip address add 192.0.2.3/24 dev other");
  other.space.run("ip neighbour add 192.0.2.1 lladdr 02:00:00:00:00:fe dev other");
  left->space.run("ip neighbour add 192.0.2.3 lladdr 02:00:00:00:00:fe dev eth0");
  start(kBothPorts + R"(
stages:
  - name: edge
    rules:
      - {match: {dst_ip: 192.0.2.1}, actions: [{set: {src_mac: 02:00:00:00:00:fe, dst_mac: 02:00:00:00:00:01}}], verdict: tx}
      - {match: {dst_ip: 192.0.2.3}, actions: [{set: {src_mac: 02:00:00:00:00:fe, dst_mac: 02:00:00:00:00:03}}], verdict: tx}
default: drop)");
  wait_for_links();
  expect_transfer(*left, other, 5001, 2 << 20);
  EXPECT_GT(count("/ports/0/tx/bytes"), 2 << 20);
}

INSTANTIATE_TEST_SUITE_P(Virtio, Verdicts, testing::Values(kVirtio, kFixedVirtio));
INSTANTIATE_TEST_SUITE_P(ZeroCopy, Verdicts, testing::Values(kZeroCopyVirtio, kIgb));

class Buffers : public Verdicts {
 protected:
  void expect_full_frames_to_cross(unsigned mtu, unsigned count) {
    constexpr unsigned kAtOnce = 200;  // that a card's ring holds
    std::mt19937 random(mtu);
    Bytes noise(mtu + count, 0);
    std::ranges::generate(noise, [&] { return static_cast<char>(random()); });
    // One flow, and so one queue. Nothing on the way reads the checksum.
    const Bytes headers = datagram(*right, kForward, Bytes(mtu - 28, 0), {100}).substr(0, 46) + "weir";
    for (unsigned first = 0; first < count; first += kAtOnce) {
      Frames sent;
      for (unsigned number = first; number < first + kAtOnce; ++number)
        at_left->send(*sent.insert(headers + noise.substr(number, mtu - 32)));
      ASSERT_TRUE(receive(*at_right, kAtOnce) == sent) << "from frame " << first << " at an MTU of " << mtu;
    }
    expect_count("/losses/total", 0);
    // The kernel takes a buffer that it finds fault with, and tells nobody.
    EXPECT_THAT(
        untaken_buffers(daemon->process().pid()),
        AllOf(testing::SizeIs(2 * GetParam().queues), testing::Each(testing::Ge(2048 - card_ring()))));
  }

  size_t transparent_megabytes() {
    const std::string memory = read_file(fmt::format("/proc/{}/smaps_rollup", daemon->process().pid()));
    return std::stoul(memory.substr(memory.find(':', memory.find("AnonHugePages")) + 1)) >> 10;
  }

  void set_mtu(unsigned mtu) {
    for (const auto& [host, iface] :
         {std::pair(left.get(), "eth0"), {right.get(), "eth0"}, {middle.get(), "lan"}, {middle.get(), "wan"}})
      host->space.run(fmt::format("ip link set {} mtu {}", iface, mtu));
  }
};

TEST_P(Buffers, EachOneTakesAFullFrameOnSmallPages) {
  set_mtu(2022);
  ASSERT_EQ(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);  // weir inherits it
  start_all("flow_offload: false\n");
  prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
  EXPECT_EQ(transparent_megabytes(), 0);
  expect_full_frames_to_cross(2022, 200);
}

TEST_P(Buffers, EachOneTakesAFullFrameAlsoOnceTheMtuHasOutgrownThem) {
  set_mtu(2022);
  start_all("flow_offload: false\n");
  EXPECT_GE(transparent_megabytes(), 4 * 8192 * 2624 >> 20);
  expect_full_frames_to_cross(2022, 2200);  // more than the queue was lent

  set_mtu(3000);
  ASSERT_TRUE(eventually([&] {
    const std::string log = daemon->process().err();
    return log.find("weir: running", log.find("needs larger buffers; restarting")) != std::string::npos;
  })) << daemon->process().err();
  daemon->wait_until_ready();
  wait_for_links();
  EXPECT_EQ(daemon->status().string("/ports/0/mode"), "zero-copy");
  expect_full_frames_to_cross(3000, 200);
}

INSTANTIATE_TEST_SUITE_P(ZeroCopy, Buffers, testing::Values(kZeroCopyVirtio, kIgb));

class ZeroCopyCard : public Verdicts {};

TEST_P(ZeroCopyCard, ALargeRingIsLoweredWhileWeirRuns) {
  middle->space.run("ethtool -G wan rx 4096");
  start_all();
  EXPECT_EQ(card_ring(), 1024);
  expect_every_verdict();
  expect_clean_exit(daemon->stop(SIGINT));
  EXPECT_EQ(card_ring(), 4096);
  middle->space.run("ethtool -G wan rx 256");
}

INSTANTIATE_TEST_SUITE_P(ZeroCopy, ZeroCopyCard, testing::Values(kIgb));

class HubCard : public Verdicts {};

TEST_P(HubCard, AStuckQueueIsReportedAndHoldsUpNothingElse) {
  constexpr unsigned kTooMany = 4000;
  start_all();
  right->space.run("ip link set eth0 down");
  for (unsigned sent = 0; sent < kTooMany; sent += 500) {
    send(kForward, 500);
    ASSERT_TRUE(eventually([&] { return rule_count("forward") == sent + 500; }));
  }
  ASSERT_TRUE(eventually([&] { return daemon->status().flag("/ports/1/queues/0/stuck"); }));
  const Outcome status = daemon->weirctl({"status"});
  EXPECT_EQ(status.status, 1);
  EXPECT_THAT(status.out, HasSubstr("queue 0 is stuck"));
  EXPECT_THAT(daemon->process().err(), HasSubstr("queue 0 is stuck"));
  EXPECT_EQ(daemon->status().number("/ports/1/tx_stalls"), 1);
  const uint64_t waiting = daemon->status().number("/ports/1/queues/0/tx_waiting");
  EXPECT_EQ(count("/ports/1/tx/packets") + count("/ports/1/losses/tx_full") + waiting, kTooMany);
  send(kLatePass, 100);
  expect_at_host(100);

  right->space.run("ip link set eth0 up");
  EXPECT_TRUE(eventually([&] { return daemon->weirctl({"status"}).status == 0; }));
  expect_count("/ports/1/tx/packets", kTooMany - count("/ports/1/losses/tx_full"));
}

TEST_P(HubCard, OnlyZeroCopyPadsShortFrames) {
  start_all();
  const Bytes frame = datagram(*right, kForward).substr(0, 46);
  at_left->send(frame);
  EXPECT_EQ(at_right->receive(), frame + Bytes(GetParam().mode == "zero-copy" ? 14 : 0, 0));
}

INSTANTIATE_TEST_SUITE_P(Virtio, HubCard, testing::Values(Card{kHubVirtio, "native", 1}));
INSTANTIATE_TEST_SUITE_P(ZeroCopy, HubCard, testing::Values(Card{kHubVirtio, "zero-copy", 1}));

}  // namespace
}  // namespace weir::test
