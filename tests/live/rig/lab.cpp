#include "tests/live/rig/lab.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <linux/bpf.h>
#include <net/if.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstring>
#include <random>
#include <thread>

namespace weir::test {
namespace {

sockaddr_in endpoint(const Host& host, uint16_t port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  inet_pton(AF_INET, host.address.c_str(), &address.sin_addr);
  return address;
}

UniqueFd bound_socket(const Host& host, int type, uint16_t port) {
  UniqueFd socket = host.space.socket(AF_INET, type);
  const timeval patience{.tv_sec = kLongWait.count()};
  for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket.get(), SOL_SOCKET, way, &patience, sizeof patience);
  const sockaddr_in address = endpoint(host, port);
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    throw_errno("cannot bind");
  return socket;
}

std::unique_ptr<Host> make_host(unsigned number) {
  auto host = std::make_unique<Host>();
  host->address = fmt::format("192.0.2.{}", number);
  host->mac = 0x020000000000 + number;
  return host;
}

}  // namespace

std::string shipped_file(const std::string& name,
                         const std::vector<std::pair<std::string, std::string>>& changes) {
  std::string text = read_file(source_path("config/" + name));
  for (const auto& [from, to] : changes) text.replace(text.find(from), from.size(), to);
  return text;
}

void Lab::give_address(Host& host, const std::string& iface) {
  host.space.run(fmt::format("ip link set {} address 02:00:00:00:00:{:02x} up", iface, host.mac & 0xff));
  host.space.run(fmt::format("ip address add {}/24 dev {}", host.address, iface));
  host.sink = bound_socket(host, SOCK_DGRAM, kSinkPort);
}

void Lab::make_hosts() {
  left = make_host(1);
  right = make_host(2);
  middle = make_host(254);
}

void Lab::cable(const std::string& iface, const Host& to, const std::string& peer) {
  middle->space.run(fmt::format("ip link add {0} {2} type veth peer name {1} {2} netns {3}", iface, peer,
                                "numrxqueues 2 numtxqueues 2", to.space.path()));
}

void Lab::SetUp() {
  if (!Namespace::can_be_made()) GTEST_SKIP() << "live tests need root, to make network namespaces";
  make_hosts();
  for (const auto& [host, iface] : {std::pair(left.get(), "wan"), std::pair(right.get(), "lan")}) {
    cable(iface, *host, "eth0");
    give_address(*host, "eth0");
  }
  give_address(*middle, "wan");
  middle->space.run("ip link set lan up");
  // A link sends only once the kernel has noticed its carrier.
  for (const Host* host : {left.get(), middle.get(), right.get()}) {
    ASSERT_TRUE(
        eventually([&] { return host->space.run("ip link show").find("NO-CARRIER") == std::string::npos; }));
  }
}

void Lab::TearDown() {
  if (daemon && daemon->process().running()) expect_clean_exit(daemon->stop(SIGINT));
}

void Lab::expect_clean_exit(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr(", 0 in flight")) << "buffers have leaked";
}

Daemon& Lab::start(const std::string& rules, const DaemonOptions& options) {
  daemon = std::make_unique<Daemon>(middle->space, rules, options);
  daemon->wait_until_ready();
  daemon->wait_for_early_drop();
  return *daemon;
}

Outcome Lab::refusal(const std::string& rules, const DaemonOptions& options) {
  const std::string before = settings();
  Outcome outcome = Daemon(middle->space, rules, options).process().wait();
  EXPECT_EQ(settings(), before);
  return outcome;
}

Bytes Lab::datagram(const Host& to, uint16_t src_port, ByteView payload, std::vector<uint16_t> vlans) const {
  return ethernet(ipv4(udp(src_port, kSinkPort, payload), {.src = left->address, .dst = to.address}),
                  {.dst = to.mac, .src = left->mac, .vlans = std::move(vlans)});
}

Json Lab::stats_after(uint64_t packets) {
  const auto judged = [&] {
    const Json stats = daemon->stats();
    return stats.number("/packets") - stats.number("/host/packets");
  };
  EXPECT_TRUE(eventually([&] { return judged() >= packets; }))
      << judged() << " of " << packets << " packets came";
  return daemon->stats();
}

bool Lab::ping(const Host& from, const std::string& address) {
  return Process(from.space, split_words("ping -q -c 3 -i 0.02 -w 15 " + address)).wait().status == 0;
}

Lab::Connection Lab::connect_hosts(const Host& from, const Host& to, uint16_t port) {
  const UniqueFd listener = bound_socket(to, SOCK_STREAM, port);
  UniqueFd sender = bound_socket(from, SOCK_STREAM, 0);
  const sockaddr_in address = endpoint(to, port);
  if (listen(listener.get(), 1) != 0 ||
      connect(sender.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_errno("cannot connect");
  }
  return {std::move(sender), UniqueFd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC))};
}

void Lab::expect_to_carry(const Connection& connection, size_t size) {
  Bytes sent(size, '\0');
  std::mt19937 random(size);
  for (char& byte : sent) byte = static_cast<char>(random());
  const std::jthread sending([&] { send(connection.sender.get(), sent.data(), sent.size(), MSG_NOSIGNAL); });
  Bytes received(size, '\0');
  EXPECT_EQ(recv(connection.receiver.get(), received.data(), size, MSG_WAITALL), size);
  EXPECT_TRUE(received == sent);
}

void Lab::expect_transfer(const Host& from, const Host& to, uint16_t port, size_t size) {
  expect_to_carry(connect_hosts(from, to, port), size);
}

unsigned Lab::xdp_program_id(const std::string& iface) {
  const std::string details = link_details(iface);
  const std::string_view mark = "prog/xdp id ";
  const size_t at = details.find(mark);
  return at == std::string::npos ? 0 : std::stoul(details.substr(at + mark.size()));
}

UniqueFd Lab::attach_other_program(const std::string& iface) {
  const bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = XDP_PASS},
                           {.code = BPF_JMP | BPF_EXIT}};
  bpf_attr load;
  std::memset(&load, 0, sizeof load);
  load.prog_type = BPF_PROG_TYPE_XDP;
  load.insns = reinterpret_cast<uintptr_t>(code);
  load.insn_cnt = std::size(code);
  load.license = reinterpret_cast<uintptr_t>("");
  std::string_view("neighbour").copy(load.prog_name, sizeof load.prog_name);
  const UniqueFd program(static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load)));

  UniqueFd link;
  middle->space.enter([&] {
    bpf_attr attach;
    std::memset(&attach, 0, sizeof attach);
    attach.link_create.prog_fd = program.get();
    attach.link_create.target_ifindex = if_nametoindex(iface.c_str());
    attach.link_create.attach_type = BPF_XDP;
    link = UniqueFd(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &attach, sizeof attach)));
  });
  return link;
}

std::string Lab::settings() {
  return middle->space.run("ip -d link show") + middle->space.run("ethtool -k wan") +
         middle->space.run(
             "cat /sys/class/net/wan/napi_defer_hard_irqs /sys/class/net/wan/gro_flush_timeout");
}

}  // namespace weir::test
